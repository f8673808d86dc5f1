//! A kernel on a real Jupyter Server, on loopback.

use anyhow::{Context, Result, ensure};
use dashr_testbed::{Jupyter, cell, json};

use super::{Benchmark, Figure, Setup, gaps, median};

pub const ALL: &[Benchmark] = &[("remote-cell", cells), ("remote-tool-call", tool_calls)];

fn cells(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, count) = (setup.bed(), setup.size(100).max(10));
    let server = Jupyter::server(&bed, "server", &[]);
    let preset = Jupyter::preset(&bed, json!({ "url": server.url(), "token": Jupyter::TOKEN }));
    let replies = (0..=count).map(|n| cell(&format!("x = {n}\nprint(x)\nx + 1")));
    let run = bed.run(replies, &["--preset", &preset]);
    let last = format!("{count}\n{}", count + 1);
    ensure!(run.results().last() == Some(&last), "the cells did not run");
    let steps = run.steps();
    let each = median(gaps(&steps).into_iter().skip(1));
    Ok(vec![
        Figure::time("a step with a remote cell that prints, on loopback", each).at_most(30.0),
        Figure::time("start to the first remote cell's result", steps[1].arrived - run.started),
    ])
}

fn tool_calls(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, count, megabytes) = (setup.bed(), setup.size(300), 10);
    let server = Jupyter::server(&bed, "server", &[]);
    let preset = Jupyter::preset(&bed, json!({ "url": server.url(), "token": Jupyter::TOKEN }));
    bed.write("large.txt", format!("{}\n", "x".repeat(99)).repeat(megabytes * 10_000));
    let timed = |work: String| {
        cell(&format!(
            "import time\nbegan = time.perf_counter()\n{work}\ntime.perf_counter() - began"
        ))
    };
    let replies = [
        format!("for _ in range({count}): await job_list()"),
        format!("assert len((await read('large.txt'))['text']) == {megabytes} * 10**6"),
    ];
    let results = bed.run(replies.map(timed), &["--preset", &preset]).results();
    let seconds = |index: usize| results[index].parse::<f64>().context(results[index].clone());
    Ok(vec![
        Figure::new("a tool call from a remote cell", seconds(0)? * 1e3 / count as f64, "ms"),
        Figure::new("reading 10 MB into a remote cell", seconds(1)? * 1e3, "ms"),
    ])
}
