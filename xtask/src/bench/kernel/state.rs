//! What it costs to keep large variables saved.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use dashr_testbed::{Bed, DONE, Reply, cell, eventually, say, script};
use parking_lot::Mutex;

use super::SETTLE;
use crate::bench::{Figure, Setup};

const FRAMES: [&str; 3] = ["a", "b", "c"];
const COLUMNS: usize = 10;

/// Three cells each set one value in each of three dataframes, and each is saved by itself.
pub fn small_change(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, rows) = (setup.bed(), setup.size(8_000_000));
    let python =
        format!("--set=ipython.environment={}", bed.python_with("pandas pyarrow").display());
    let (pid, written) = (Arc::new(Mutex::new(0)), Arc::new(Mutex::new(Vec::new())));
    let measured = |reply: Reply| {
        let (pid, written) = (pid.clone(), written.clone());
        at_rest(&bed, move || {
            written.lock().push(bytes_written(*pid.lock()));
            reply.clone()
        })
    };
    let make =
        FRAMES.map(|it| format!("{it} = pandas.DataFrame(numpy.random.rand({rows}, {COLUMNS}))"));
    let mut replies = vec![cell(&format!("import numpy, pandas\n{}", make.join("\n")))];
    for round in 0..3 {
        let changes = FRAMES.map(|it| format!("{it}.iloc[{}, {round}] = -1", rows / 4 * round));
        replies.push(measured(cell(&changes.join("\n"))));
    }
    replies.push(measured(say(DONE)));
    let flags = [&python, "--set=ipython.max_variable_bytes=1000000000000"];
    let running = bed.start(script(replies), &flags);
    *pid.lock() = running.pid();
    running.wait_for_ever().exits(0);
    let count = cell("sum(int((it.values < 0).sum()) for it in (a, b, c))");
    let resumed = bed.start(script([count, say(DONE)]), &[&flags[..], &["--continue"]].concat());
    let found = resumed.wait_for_ever().exits(0).results();
    ensure!(found == ["9"], "the changes were not saved: {found:?}");
    let (size, written) = ((FRAMES.len() * rows * COLUMNS * 8) as f64, written.lock());
    let name = format!("written for nine changed values, of {:.0} MB of dataframes", size / 1e6);
    Ok(vec![Figure::new(name, (written[3] - written[0]) / size * 100.0, "%").at_most(2.0)])
}

/// The processor time of the writers, which the kernel counts as its children's.
pub fn idle_cells(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, count) = (setup.bed(), setup.size(2_000_000));
    let time = "import os; sum(os.times()[2:4])";
    let make = cell(&format!(
        "rows = [{{'id': n, 'name': str(n), 'depth': n / 7}} for n in range({count})]"
    ));
    let rest = [time, "1", "size = len(rows)", "await bash('true')", "import json", time];
    let replies = rest.map(|it| at_rest(&bed, move || cell(it)));
    let replies = [make].into_iter().chain(replies).chain([say(DONE)]);
    let flags = ["--set=ipython.max_variable_bytes=1000000000000"];
    let results = bed.start(script(replies), &flags).wait_for_ever().exits(0).results();
    let seconds = |index: usize| results[index].parse::<f64>().context(results[index].clone());
    let (first, idle) = (seconds(1)?, seconds(6)? - seconds(1)?);
    let found = bed.cells(&["len(rows) == size"], &["--continue"]);
    ensure!(found == ["True"], "the variables were not saved: {found:?}");
    Ok(vec![
        Figure::new(format!("CPU to save {count} dicts"), first, "s"),
        Figure::new(
            "CPU to save after four idle cells, of four such saves",
            idle / (4.0 * first) * 100.0,
            "%",
        )
        .at_most(10.0),
    ])
}

/// Holds a reply back until the snapshot has every cell, and its writer has been collected.
fn at_rest(bed: &Bed, reply: impl Fn() -> Reply + Send + Sync + 'static) -> Reply {
    let sessions = bed.home.join("sessions");
    Reply::from_fn(move |request| {
        let unsaved = sessions.join(request.session()).join("kernel-unsaved.json");
        eventually("a snapshot", || !unsaved.exists());
        std::thread::sleep(SETTLE);
        reply()
    })
}

/// All that a process has written, to files and sockets.
fn bytes_written(pid: u32) -> f64 {
    let counts = std::fs::read_to_string(format!("/proc/{pid}/io")).unwrap_or_default();
    counts.lines().find_map(|it| it.strip_prefix("wchar: ")?.parse().ok()).unwrap_or(f64::NAN)
}
