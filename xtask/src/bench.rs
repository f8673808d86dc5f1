//! `cargo xtask bench`: a release build against an instant model on loopback.

mod agents;
mod distro;
mod front;
mod import;
mod kernel;
mod models;
mod peers;
mod remote;
mod sandbox;
mod sidecar;
mod state;
mod workbench;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use dashr_testbed::{Bed, Request};
use serde::Serialize;

use crate::project;

#[derive(clap::Args)]
pub struct Args {
    /// Only the benchmarks whose names hold one of these
    filters: Vec<String>,
    /// Measure this binary, instead of building one
    #[arg(long, value_name = "PATH")]
    dashr: Option<PathBuf>,
    /// Multiply the size of each job
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Also write the figures here, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    peers: peers::Args,
}

/// A name, and the function that measures it. It must check that the work was really done.
pub type Benchmark = (&'static str, fn(&Setup) -> Result<Vec<Figure>>);

/// What every benchmark is given.
pub struct Setup {
    pub binary: PathBuf,
    scale: f64,
}

/// One measurement.
#[derive(Serialize)]
pub struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
    budget: Option<f64>,
    higher_is_better: bool,
}

pub fn run(args: Args) -> Result<()> {
    let binary =
        args.dashr.map_or_else(|| project::build(true), |path| Ok(path.canonicalize()?))?;
    let setup = Setup { binary, scale: args.scale };
    if args.peers.peers {
        return peers::run(&args.peers, &setup, args.json.as_deref());
    }
    setup.bed().dashr(&["setup"]).exits(0);
    let all = [
        agents::ALL,
        kernel::ALL,
        remote::ALL,
        models::ALL,
        sandbox::ALL,
        state::ALL,
        distro::ALL,
        sidecar::ALL,
        workbench::ALL,
        front::ALL,
        import::ALL,
    ]
    .concat();
    let is_wanted =
        |name: &str| args.filters.is_empty() || args.filters.iter().any(|it| name.contains(it));
    println!("| figure | measured | budget | ratio |\n|---|---|---|---|");
    let mut figures = Vec::new();
    for (name, measure) in all.into_iter().filter(|(name, _)| is_wanted(name)) {
        for figure in measure(&setup).with_context(|| format!("the benchmark `{name}`"))? {
            println!("{}", figure.row());
            figures.push(figure);
        }
    }
    if let Some(path) = args.json {
        std::fs::write(path, serde_json::to_string_pretty(&figures)?)?;
    }
    Ok(())
}

impl Setup {
    /// A scratch machine whose model answers at once.
    pub fn bed(&self) -> Bed {
        let bed = Bed::new(&self.binary);
        bed.model.be_instant();
        bed
    }

    /// A job's size under `--scale`.
    pub fn size(&self, normal: usize) -> usize {
        ((normal as f64 * self.scale) as usize).max(1)
    }
}

impl Figure {
    pub fn new(name: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self { name: name.into(), value, unit, budget: None, higher_is_better: false }
    }

    /// A time, in milliseconds.
    pub fn time(name: impl Into<String>, time: Duration) -> Self {
        Self::new(name, time.as_secs_f64() * 1e3, "ms")
    }

    /// Sets the most that it should be, in its own unit.
    pub fn at_most(self, budget: f64) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Sets the least that it should be, in its own unit.
    pub fn at_least(self, goal: f64) -> Self {
        Self { budget: Some(goal), higher_is_better: true, ..self }
    }

    fn row(&self) -> String {
        let Self { name, value, unit, .. } = self;
        let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 3.0) as usize;
        let verdict = self.budget.map_or("| ".into(), |budget| {
            let is_missed = if self.higher_is_better { *value < budget } else { *value > budget };
            format!(
                "{budget} {unit} | {:.2}{}",
                value / budget,
                if is_missed { " **missed**" } else { "" }
            )
        });
        format!("| {name} | {value:.decimals$} {unit} | {verdict} |")
    }
}

/// Sets a row's config in the default preset, such as a limit that `--scale` would pass.
pub fn configure(bed: &Bed, base: &str, row: &str, config: serde_json::Value) {
    let preset =
        serde_json::json!({ "extends": base, "plugins": [{ "id": row, "config": config }] });
    bed.write(bed.home.join("presets/default.yml"), preset.to_string());
}

/// The middle sample.
pub fn median<T: Copy + Default + PartialOrd>(samples: impl IntoIterator<Item = T>) -> T {
    let mut samples: Vec<T> = samples.into_iter().collect();
    samples.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    samples.get(samples.len() / 2).copied().unwrap_or_default()
}

/// Our own time in each step: from the model's last write to the whole of the next request.
pub fn gaps(steps: &[&Request]) -> Vec<Duration> {
    steps.windows(2).filter_map(|pair| Some(pair[1].arrived - *pair[0].answered.get()?)).collect()
}

/// A field of `/proc/PID/status` or `/proc/PID/smaps_rollup`, such as `VmHWM` or `Pss`, in MB.
pub fn memory(pid: u32, field: &str) -> f64 {
    let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let text = read(if field.starts_with("Vm") { "status" } else { "smaps_rollup" });
    let kilobytes = |line: &str| {
        line.strip_prefix(field)?.strip_prefix(':')?.split_whitespace().next()?.parse::<f64>().ok()
    };
    text.lines().find_map(kilobytes).unwrap_or_default() * 1024.0 / 1e6
}
