//! Checkpoints, confined commands and the file tools.

use std::time::Duration;

use anyhow::{Result, ensure};
use dashr_testbed::{Reply, Run, call, json};

use super::{Benchmark, Figure, Setup, configure, gaps, median, memory};

pub const ALL: &[Benchmark] = &[("checkpoint", checkpoint), ("command", command), ("flood", flood)];

const FLAT: [&str; 2] = ["--preset", "standard"];

fn bash(command: &str) -> Reply {
    call("bash", json!({ "command": command }))
}

/// The model answers at once, so the first tool waits for all of the turn's checkpoint.
fn checkpoint(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, files) = (setup.bed(), setup.size(10_000));
    for number in 0..files {
        let source: String =
            (0..100).map(|line| format!("value_{line} = {}\n", number * line)).collect();
        bed.write(format!("package_{}/module_{number}.py", number / 50), source);
    }
    configure(
        &bed,
        "standard",
        "checkpoints",
        json!({ "max_files": files, "max_bytes": u32::MAX }),
    );
    let turn = |flags: &[&str]| bed.run([call("job_list", json!({}))], flags);
    let wait = |run: &Run| run.steps()[1].arrived - run.steps()[0].arrived;
    std::thread::sleep(Duration::from_millis(100));
    let first = turn(&[]);
    let resume = ["--resume", first.session()];
    let unchanged = median((0..5).map(|_| wait(&turn(&resume))));
    let changed = median((0..5).map(|round| {
        bed.write("package_0/module_0.py", format!("round = {round}\n"));
        wait(&turn(&resume))
    }));
    let search = bed.run([call("grep", json!({ "pattern": "^round" }))], &resume);
    ensure!(search.results()[0].contains("round = 4"), "grep found {:?}", search.results());
    std::fs::remove_dir_all(bed.work.join("package_0"))?;
    let diff = bed.dashr(&["run", "--continue", "/diff"]).exits(0);
    let lost = format!("{} files have changed", files.min(50));
    ensure!((diff.stdout + &diff.stderr).contains(&lost), "the checkpoint lacks files");
    Ok(vec![
        Figure::time(format!("first checkpoint of {files} files"), wait(&first)),
        Figure::time(format!("checkpoint of {files} unchanged files"), unchanged).at_most(100.0),
        Figure::time(format!("checkpoint of {files} files, one changed"), changed),
        Figure::time(format!("checkpoint and grep of {files} files"), wait(&search)),
    ])
}

fn command(setup: &Setup) -> Result<Vec<Figure>> {
    let bed = setup.bed();
    bed.write("small.txt", "seven herons\n");
    let run = bed.run((0..setup.size(40)).map(|_| bash("cat small.txt")), &FLAT);
    ensure!(run.results().iter().all(|it| it.contains("seven herons")), "a command failed");
    Ok(vec![Figure::time("a step with `cat` in the sandbox", median(gaps(&run.steps())))])
}

fn flood(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, megabytes) = (setup.bed(), setup.size(200));
    let flood = bash(&format!("yes 0123456789 | head -c {megabytes}000000; echo; echo last words"));
    let replies = [bash("true"), flood, bash("touch done; sleep 600")];
    let mut running = bed.start(dashr_testbed::script(replies), &FLAT);
    running.until("the flood's end", |_| bed.exists("done"));
    let (peak, requests) = (memory(running.pid(), "VmHWM"), running.requests());
    ensure!(requests[2].last().contains("last words"), "the tail was lost");
    let taken = requests[2].arrived - requests[1].arrived;
    Ok(vec![
        Figure::time(format!("a command prints {megabytes} MB"), taken),
        Figure::new("launcher memory after that", peak, "MB"),
    ])
}
