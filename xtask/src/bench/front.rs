//! The terminal UI on a pseudo-terminal: its first frame, the echo of a key, and its idle cost.

mod web;

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dashr_testbed::{descendants, say, script};

use super::agents::{NO_COMPACTION, long_session};
use super::{Benchmark, Figure, Setup, median};
use crate::terminal::Terminal;

pub const ALL: &[Benchmark] = &[
    ("terminal start", start),
    ("terminal echo", echo),
    ("terminal flood", flood),
    ("terminal attach", attach),
    ("terminal idle", idle),
    ("web open", web::open),
    ("web watchers", web::watchers),
];

const EDITOR: &str = "Ask anything";
const STATUS: &str = "compat/mock";

fn start(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, mut frames, mut sessions) = (setup.bed(), Vec::new(), Vec::new());
    for _ in 0..setup.size(21) {
        let mut terminal = Terminal::open(&bed, &[])?;
        frames.push(terminal.wait_for(EDITOR)? - terminal.started);
        sessions.push(terminal.wait_for(STATUS)? - terminal.started);
    }
    Ok(vec![
        Figure::time("terminal: first frame", median(frames)).at_most(50.0),
        Figure::time("terminal: session ready", median(sessions)),
    ])
}

fn echo(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, events) = (setup.bed(), setup.size(10_000));
    let session = long_session(&bed, events)?;
    let paragraph =
        "Some **bold** words and `code`, which go on for a while.\n\n- an item\n- another\n\n";
    let reply = say(paragraph.repeat(20_000) + "Finis.").paced(Duration::from_millis(1));
    bed.model.play(script([reply]));
    let mut terminal = Terminal::spawn(&bed, &[&["--resume", &session], NO_COMPACTION].concat())?;
    let resumed = terminal.wait_for(STATUS)? - terminal.started;
    terminal.write("Speak.\r")?;
    terminal.wait_for("another")?;
    let mut figures = echoes(&mut terminal, &format!("while streaming, {events} events"))?;
    terminal.wait_for("another").context("the reply had stopped streaming")?;
    figures.push(Figure::time(format!("terminal: resuming {events} events"), resumed));
    Ok(figures)
}

fn flood(setup: &Setup) -> Result<Vec<Figure>> {
    let bed = setup.bed();
    // 100 MB again and again, so that it outlasts the keys.
    let command = "while :; do seq -f 'line %90.0f' 1000000; done";
    bed.model.play(script([dashr_testbed::cell(&format!("await bash(\"{command}\")"))]));
    let mut terminal = Terminal::open(&bed, &[])?;
    terminal.wait_for(STATUS)?;
    terminal.write("Go.\r")?;
    terminal.wait_for("┊ line")?;
    let figures = echoes(&mut terminal, "while a command floods")?;
    terminal.wait_for("┊ line").context("the command had stopped printing")?;
    Ok(figures)
}

fn echoes(terminal: &mut Terminal, when: &str) -> Result<Vec<Figure>> {
    let mut delays = Vec::new();
    // Each is a character that nothing else on the screen has.
    for character in ('\u{4e00}'..).take(200).map(String::from) {
        terminal.drain(Duration::from_millis(20))?;
        let pressed = Instant::now();
        terminal.write(&character)?;
        delays.push(terminal.wait_for(&character)? - pressed);
    }
    delays.sort();
    let name = |which| format!("terminal: echo of a key {when}, {which}");
    Ok(vec![
        Figure::time(name("median"), median(delays.clone())).at_most(16.0),
        Figure::time(name("p99"), delays[delays.len() * 99 / 100]).at_most(16.0),
    ])
}

fn attach(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, events) = (setup.bed(), setup.size(10_000));
    let session = long_session(&bed, events)?;
    let detach = ["run", "--detach", "--resume", &session, "Speak."];
    bed.model.play(script([say("Finis.")]));
    bed.dashr(&[&detach[..], NO_COMPACTION].concat()).exits(0);
    bed.dashr(&["wait", &session]).exits(0);
    let mut times = Vec::new();
    for _ in 0..setup.size(21) {
        let mut terminal = Terminal::spawn(&bed, &["attach", &session])?;
        times.push(terminal.wait_for("Finis.")? - terminal.started);
    }
    let name = format!("terminal: attaching to {events} events, until the last is shown");
    Ok(vec![Figure::time(name, median(times)).at_most(100.0)])
}

fn idle(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, seconds) = (setup.bed(), setup.size(10));
    bed.model.play(script([dashr_testbed::cell("kept = 1"), say("Finis.")]));
    let mut terminal = Terminal::open(&bed, &[])?;
    terminal.wait_for(STATUS)?;
    terminal.write("Go.\r")?;
    terminal.wait_for("Finis.")?;
    // The kernel's snapshot follows a cell within two seconds.
    terminal.drain(Duration::from_secs(4))?;
    let session =
        bed.live().first().and_then(|it| it["pid"].as_u64()).context("no session")? as u32;
    let (own, kernel) = ([terminal.child.id(), session], descendants(session));
    let sum = |pids: &[u32]| pids.iter().copied().map(cpu_time).sum::<Duration>();
    let spent = || (sum(&own), sum(&kernel));
    let before = spent();
    ensure!(!before.0.is_zero(), "this kernel does not report CPU time in schedstat");
    let written = terminal.drain(Duration::from_secs(seconds as u64))?;
    let after = spent();
    let rate = |time: Duration| time.as_secs_f64() * 1e3 / seconds as f64;
    Ok(vec![
        Figure::new("terminal: CPU when idle", rate(after.0.saturating_sub(before.0)), "ms/s")
            .at_most(0.1),
        Figure::new(
            "terminal: CPU of its idle kernel",
            rate(after.1.saturating_sub(before.1)),
            "ms/s",
        ),
        Figure::new("terminal: output when idle", written as f64, "bytes"),
    ])
}

/// The time that a process's living threads have run for.
fn cpu_time(pid: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let nanoseconds = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    Duration::from_nanos(threads.filter_map(nanoseconds).sum())
}
