//! Eight isolated forks, against eight git worktrees that each load the data again.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use dashr_testbed::{
    Bed, DONE, Reply, Request, Running, cell, descendants, eventually, say, script,
};

use crate::bench::{Figure, Setup, memory};

const FORKS: usize = 8;
const FIRST_RESULT: &str = "open('result.txt', 'w').write('x'); data[0].count()";

pub fn isolated_forks(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, rows, files) = (setup.bed(), setup.size(12_500_000), setup.size(10_000));
    let python = bed.python_with("pandas pyarrow");
    for number in 0..files {
        bed.write(format!("src/{}/{number}.py", number / 50), format!("# {number}\n").repeat(300));
    }
    let data = bed.root.join("data.parquet");
    let make = format!(
        "import numpy, pandas; pandas.DataFrame(numpy.random.rand({rows}, 10)).to_parquet({data:?})"
    );
    bed.spawn(bed.program(&python).args(["-c", &make])).wait_for_ever().exits(0);
    let commit = "git init -q; git add -A; git -c gc.auto=0 -c user.name=T -c user.email=t@example.invalid commit -qm Start";
    bed.spawn(bed.program("sh").args(["-ec", commit])).wait_for_ever().exits(0);
    let load = format!("import pandas; data = pandas.read_parquet({data:?})");
    let environment = format!("--set=ipython.environment={}", python.display());
    let flags = [&environment, "--set=ipython.max_variable_bytes=1000000000000"];

    let (time, megabytes) = forks(&bed, &load, rows, &flags)?;
    let (mut their_time, mut their_megabytes) = (Duration::ZERO, 0.0);
    // As many at once as there are cores, which is the quickest, and spares the machine's memory.
    let (all, cores): (Vec<_>, _) =
        ((0..FORKS).collect(), std::thread::available_parallelism()?.get());
    for batch in all.chunks(cores) {
        let (time, megabytes) = worktrees(&bed, batch, &load, rows, &flags)?;
        (their_time, their_megabytes) = (their_time + time, their_megabytes + megabytes);
    }
    let job = format!("{} MB and {files} files", rows * 80 / 1_000_000);
    Ok(vec![
        Figure::time(format!("eight isolated forks over {job} give a result"), time),
        Figure::new("that, of the time of eight worktrees", time.div_duration_f64(their_time), "x")
            .at_most(0.2),
        Figure::new(
            "their memory with the parent's, of the worktrees'",
            megabytes / their_megabytes,
            "x",
        )
        .at_most(0.25),
    ])
}

fn forks(bed: &Bed, load: &str, rows: usize, flags: &[&str]) -> Result<(Duration, f64)> {
    let start = cell(&format!(
        "await asyncio.gather(*[rlm('fork', 'Count.', isolate=True, run_in_background=False) for _ in range({FORKS})])"
    ));
    let sessions = bed.home.join("sessions");
    let once_saved = Reply::from_fn(move |request| {
        eventually("a snapshot", || {
            !sessions.join(request.session()).join("kernel-unsaved.json").exists()
        });
        start.clone()
    });
    let root = script([cell(load), once_saved]);
    let scenario = move |request: &Request| match request.session().contains('.') {
        false => root(request),
        true if has_result(request, rows) => say(DONE).hanging(),
        true => cell(FIRST_RESULT),
    };
    let mut running = bed.start(Arc::new(scenario), flags);
    let ended = results(&mut running, FORKS, rows);
    let began = running.requests()[1].answered.get().copied().unwrap_or(running.started);
    ensure!(!bed.exists("result.txt"), "a fork wrote the parent's workspace");
    Ok((ended - began, memory_below(&running)))
}

fn worktrees(
    bed: &Bed,
    numbers: &[usize],
    load: &str,
    rows: usize,
    flags: &[&str],
) -> Result<(Duration, f64)> {
    let work = cell(&format!("{load}\n{FIRST_RESULT}"));
    let reply =
        move |it: &Request| if has_result(it, rows) { say(DONE).hanging() } else { work.clone() };
    bed.model.play(Arc::new(reply));
    let start = |number: &usize| {
        let mut command = bed.program("sh");
        command.args(["-ec", r#"git worktree add -q --detach "$0"; cd "$0"; exec "$@""#]);
        command.arg(Path::new("..").join(format!("tree{number}"))).arg(&bed.binary).arg("run");
        bed.spawn(command.args(bed.model_flags()).args(flags).arg("Count."))
    };
    let (began, mut all) = (Instant::now(), numbers.iter().map(start).collect::<Vec<_>>());
    ensure!(!all.is_empty(), "no worktree was started");
    let ended = results(&mut all[0], numbers.len(), rows);
    Ok((ended - began, all.iter().map(memory_below).sum()))
}

fn has_result(request: &Request, rows: usize) -> bool {
    request.results().iter().any(|it| it.contains(&rows.to_string()))
}

/// When the last of so many first results reached the model.
fn results(running: &mut Running, count: usize, rows: usize) -> Instant {
    let mut times = Vec::new();
    running.until("the first results", |it| {
        times =
            it.requests().iter().filter(|it| has_result(it, rows)).map(|it| it.arrived).collect();
        times.len() >= count
    });
    times.into_iter().max().unwrap_or_else(Instant::now)
}

fn memory_below(running: &Running) -> f64 {
    descendants(running.pid())
        .into_iter()
        .chain([running.pid()])
        .map(|pid| memory(pid, "Pss"))
        .sum()
}
