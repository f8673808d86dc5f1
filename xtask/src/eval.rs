//! `cargo xtask eval`: how well a real model does with each preset. It is never run in CI.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use dashr_testbed::Bed;
use dashr_testbed::eval::{TASKS, Trial};

use crate::project;

#[derive(clap::Args)]
pub struct Args {
    /// The model, as PROVIDER/MODEL. Its key must be in the environment
    #[arg(long)]
    model: String,
    /// The presets to compare
    #[arg(long, value_delimiter = ',', default_value = "rlm,standard")]
    presets: Vec<String>,
    /// Only these tasks
    #[arg(long, value_delimiter = ',')]
    tasks: Vec<String>,
    /// The most steps of one task
    #[arg(long, default_value_t = 20)]
    max_steps: u32,
    /// A file to give the model as the user's own AGENTS.md
    #[arg(long, value_name = "FILE")]
    instructions: Option<PathBuf>,
    /// Use this binary, instead of building one
    #[arg(long, value_name = "PATH")]
    dashr: Option<PathBuf>,
    /// Where to keep each task's events [default: target/eval]
    #[arg(long, value_name = "DIR")]
    transcripts: Option<PathBuf>,
    /// More flags for `dashr run`, such as --base-url
    #[arg(last = true)]
    flags: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let names = TASKS.map(|task| task.name);
    for wanted in &args.tasks {
        ensure!(
            names.contains(&wanted.as_str()),
            "there is no task `{wanted}`; the tasks are {}",
            names.join(", ")
        );
    }
    let binary =
        args.dashr.map_or_else(|| project::build(false), |path| Ok(path.canonicalize()?))?;
    let instructions =
        args.instructions.map(std::fs::read).transpose().context("--instructions")?;
    let transcripts = args.transcripts.unwrap_or(project::target().join("eval"));
    std::fs::create_dir_all(&transcripts)?;
    let flags = [
        vec!["--model".into(), args.model, "--max-steps".into(), args.max_steps.to_string()],
        args.flags,
    ]
    .concat();

    println!(
        "| preset | task | solved | steps | tokens | cost | direct calls to masked tools | invented functions |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for preset in &args.presets {
        let (mut totals, mut cost) = ([0; 5], Some(0.0));
        let tasks: Vec<_> = TASKS
            .iter()
            .filter(|task| args.tasks.is_empty() || args.tasks.contains(&task.name.into()))
            .collect();
        for task in &tasks {
            let mut bed = Bed::new(&binary);
            bed.env.extend(std::env::vars().filter(|(name, _)| name.ends_with("_API_KEY")));
            if let Some(text) = &instructions {
                bed.write(bed.home.join("AGENTS.md"), text);
            }
            let score = task.attempt(&Trial { bed: &bed, preset, flags: &flags });
            std::fs::write(
                transcripts.join(format!("{}-{}.jsonl", preset.replace('/', "_"), task.name)),
                &score.transcript,
            )?;
            let row = [
                score.solved.into(),
                score.steps,
                score.tokens as usize,
                score.masked_calls,
                score.invented,
            ];
            totals.iter_mut().zip(row).for_each(|(total, count)| *total += count);
            cost = cost.zip(score.cost).map(|(total, own)| total + own);
            print_row(preset, task.name, if score.solved { "yes" } else { "no" }, score.cost, row);
        }
        print_row(preset, "**all**", &format!("{} of {}", totals[0], tasks.len()), cost, totals);
    }
    Ok(())
}

fn print_row(
    preset: &str,
    task: &str,
    solved: &str,
    cost: Option<f64>,
    [_, steps, tokens, masked, invented]: [usize; 5],
) {
    let cost = cost.map_or("unknown".into(), |dollars| format!("${dollars:.4}"));
    println!(
        "| {preset} | {task} | {solved} | {steps} | {tokens} | {cost} | {masked} | {invented} |"
    );
}
