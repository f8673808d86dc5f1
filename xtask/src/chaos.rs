//! `cargo xtask chaos`: seeded faults against the real binary.
//!
//! Each trial runs in a process of its own, which adopts orphans. Whatever is still below that
//! process after the launcher has gone is a leak, and is the trial's own to end.

mod audit;
mod background;
mod fault;
mod saved_state;
mod trial;
mod workload;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use dashr_testbed::Bed;
use parking_lot::Mutex;

use self::fault::Fault;
use crate::project;

#[derive(clap::Args)]
pub struct Args {
    /// How many trials to run
    #[arg(long, default_value_t = 45)]
    count: u64,
    /// The first trial's seed. The others follow it, and a seed fixes the fault and the workload
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many trials run at once
    #[arg(long, default_value_t = 4)]
    jobs: usize,
    /// Test this binary, instead of building one
    #[arg(long, value_name = "PATH")]
    dashr: Option<PathBuf>,
    /// Run the one trial in this process
    #[arg(long, hide = true)]
    trial: bool,
}

#[derive(Default)]
struct Tally {
    passed: u64,
    failed: u64,
}

pub fn run(args: Args) -> Result<()> {
    let binary =
        args.dashr.map_or_else(|| project::build(true), |path| Ok(path.canonicalize()?))?;
    if args.trial {
        return trial::run(&binary, args.seed);
    }
    Bed::new(&binary).dashr(&["setup"]).exits(0);
    let (started, next) = (Instant::now(), AtomicU64::new(0));
    let tallies = Mutex::new(BTreeMap::<Fault, Tally>::new());
    let work = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in numbers.take_while(|it| *it < args.count).map(|it| args.seed.wrapping_add(it)) {
            let (fault, outcome) = (Fault::of(seed), spawn_trial(&binary, seed));
            let mut tallies = tallies.lock();
            let tally = tallies.entry(fault).or_default();
            match outcome {
                Ok(()) => tally.passed += 1,
                Err(error) => {
                    tally.failed += 1;
                    eprintln!("FAILED: --seed {seed} --count 1 ({})\n{error}", fault.name());
                }
            }
        }
    };
    std::thread::scope(|scope| (0..args.jobs.max(1)).for_each(|_| drop(scope.spawn(work))));

    let tallies = tallies.into_inner();
    println!("| fault | passed | failed |\n|---|---|---|");
    for (fault, Tally { passed, failed }) in &tallies {
        println!("| {} | {passed} | {failed} |", fault.name());
    }
    let failed: u64 = tallies.values().map(|tally| tally.failed).sum();
    let seconds = started.elapsed().as_secs();
    println!("{} trials from seed {} in {seconds} s: {failed} failed", args.count, args.seed);
    ensure!(failed == 0, "chaos found a fault; a failure that depends on timing may need repeats");
    Ok(())
}

fn spawn_trial(binary: &Path, seed: u64) -> Result<()> {
    let mut trial = Command::new(std::env::current_exe()?);
    trial.args(["chaos", "--trial", "--seed", &seed.to_string(), "--dashr"]).arg(binary);
    let ended = trial.output()?;
    ensure!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    Ok(())
}
