//! The kernel: cells, tool calls from them, snapshots and replacement.

mod forks;
mod state;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use dashr_testbed::{Reply, cell, json};

use super::{Benchmark, Figure, Setup, configure, gaps, median};

pub const ALL: &[Benchmark] = &[
    ("kernel-start", start),
    ("kernel-tool-call", tool_call),
    ("kernel-snapshot", snapshot),
    ("kernel-replace", replace),
    ("kernel-small-change", state::small_change),
    ("kernel-idle-cells", state::idle_cells),
    ("kernel-isolated-forks", forks::isolated_forks),
];

/// Longer than the least time between two snapshots, so that the next cell's end starts one.
const SETTLE: Duration = Duration::from_millis(700);

/// With a model that answers at once, the first cell waits for all of the kernel's start.
fn start(setup: &Setup) -> Result<Vec<Figure>> {
    let bed = setup.bed();
    let mut first_results = Vec::new();
    for _ in 0..setup.size(9) {
        let run = bed.run([cell("6 * 7")], &[]);
        ensure!(run.results() == ["42"], "the cell did not run");
        first_results.push(run.steps()[1].arrived - run.started);
    }
    Ok(vec![Figure::time("start to the first cell's result", median(first_results))])
}

fn tool_call(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, count) = (setup.bed(), setup.size(2000));
    bed.write("a.txt", "one line\n");
    let timed = |calls: &str| {
        cell(&format!(
            "import time\nbegan = time.perf_counter()\n{calls}\n\
             (time.perf_counter() - began) * 1000 / {count}"
        ))
    };
    let kinds = [
        ("a tool call from a cell, logged (`job_list`)", "for _ in range(N): await job_list()"),
        ("the same, reading a small file", "for _ in range(N): await read('a.txt')"),
        ("the same, under `gather`", "await asyncio.gather(*[read('a.txt') for _ in range(N)])"),
    ];
    let run = bed.run(kinds.map(|(_, calls)| timed(&calls.replace('N', &count.to_string()))), &[]);
    let logged = bed.log(run.session()).iter().filter(|it| it["type"] == "tool/nested").count();
    ensure!(logged == kinds.len() * count, "{logged} calls were logged");
    let figure = |((name, _), result): (&(&str, _), String)| {
        Ok(Figure::new(*name, result.parse().context(result)?, "ms").at_most(0.15))
    };
    kinds.iter().zip(run.results()).map(figure).collect()
}

/// Each round changes the data, so that all of it is written again, and at once runs a cell.
fn snapshot(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, megabytes, rounds) = (setup.bed(), setup.size(500), 5);
    configure(&bed, "rlm", "ipython", json!({ "max_variable_bytes": 2_000_000 * megabytes }));
    let mut replies = vec![cell(&format!("data = bytearray(b'x') * {megabytes} * 10**6"))];
    for round in 0..rounds {
        let change = cell(&format!("data[0] = {round}; round_{round} = True"));
        let previous = if round == 0 { "data".into() } else { format!("round_{}", round - 1) };
        replies.extend([once_saved(&bed, &previous, change), cell("data[0]")]);
    }
    let run = bed.run(replies, &[]);
    let resumed = bed.cells(&["len(data), data[0]"], &["--continue"]);
    ensure!(resumed == [format!("({megabytes}000000, {})", rounds - 1)], "{resumed:?}");
    let next_cells = gaps(&run.steps()).into_iter().skip(2).step_by(2);
    let name = format!("a step that follows the start of a {megabytes} MB snapshot");
    Ok(vec![Figure::time(name, median(next_cells)).at_most(50.0)])
}

fn replace(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, rounds) = (setup.bed(), setup.size(9));
    let mut replies =
        vec![cell("import os; rows = list(range(1000))\ndef total(): return sum(rows)")];
    for _ in 0..rounds {
        replies.extend([once_saved(&bed, "rows", cell("os._exit(1)")), cell("total()")]);
    }
    let run = bed.run(replies, &[]);
    ensure!(run.results().iter().filter(|it| *it == "499500").count() == rounds, "not restored");
    let gaps = gaps(&run.steps());
    let recoveries = gaps[1..].chunks(2).map(|crash_and_next| crash_and_next.iter().sum());
    Ok(vec![Figure::time("a dead kernel's replacement answers", median(recoveries)).at_most(500.0)])
}

/// Holds a reply back until the snapshot names a variable, and has come to rest.
fn once_saved(bed: &dashr_testbed::Bed, name: &str, reply: Reply) -> Reply {
    let (sessions, name) = (bed.home.join("sessions"), format!(r#""name":"{name}""#));
    Reply::from_fn(move |request| {
        let path = sessions.join(request.session()).join("kernel/manifest.json");
        let is_saved = || std::fs::read_to_string(&path).is_ok_and(|it| it.contains(&name));
        dashr_testbed::eventually("a snapshot", is_saved);
        std::thread::sleep(SETTLE);
        reply.clone()
    })
}
