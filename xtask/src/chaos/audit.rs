//! What must hold after any fault.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dashr_testbed::{Bed, Value, descendants};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::fault::name;
use super::workload::{CUT_MARK, MARKS_FILE};

const PATIENCE: Duration = Duration::from_secs(20);

/// Ends whatever a failed trial has left below this process.
pub struct Sweep;

impl Drop for Sweep {
    fn drop(&mut self) {
        for pid in descendants(std::process::id()) {
            let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
        }
    }
}

pub fn no_process_is_left() -> Result<()> {
    let started = Instant::now();
    loop {
        let left = descendants(std::process::id());
        if left.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = left.into_iter().map(name).collect();
        ensure!(started.elapsed() < PATIENCE, "these outlived the launcher: {names:?}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The log events that `--json` printed whole.
pub fn acknowledged(stdout: &[u8]) -> Result<Vec<Value>> {
    let lines = stdout.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
    let events: Vec<Value> = lines.map(serde_json::from_slice).collect::<Result<_, _>>()?;
    Ok(events.into_iter().filter(|event| event["seq"].is_u64()).collect())
}

/// Each acknowledged event is in its session's log, at its place and unchanged.
pub fn logs_hold(bed: &Bed, acknowledged: &[Value]) -> Result<()> {
    let logs = logs(bed)?;
    for event in acknowledged {
        let mut event = event.clone();
        let session = event.as_object_mut().and_then(|it| it.remove("session")).unwrap_or_default();
        let log = logs.get(session.as_str().unwrap_or_default());
        let logged = log.and_then(|log| log.get(event["seq"].as_u64()? as usize));
        ensure!(logged == Some(&event), "the log of {session} has {logged:?} in place of {event}");
    }
    Ok(())
}

pub fn nothing_ran_twice_or_unlogged(bed: &Bed) -> Result<()> {
    let logs = logs(bed)?;
    let messages: String = logs.values().flatten().map(|it| it["message"].to_string()).collect();
    let mut seen = HashSet::new();
    for mark in marks(bed) {
        ensure!(mark != CUT_MARK, "a call from a cut response ran");
        ensure!(messages.contains(&mark), "the call of {mark} ran, and no log has it");
        ensure!(seen.insert(mark.clone()), "the call of {mark} ran twice");
    }
    Ok(())
}

/// The marks of the calls that have run.
pub fn marks(bed: &Bed) -> Vec<String> {
    let text = std::fs::read_to_string(bed.work.join(MARKS_FILE)).unwrap_or_default();
    text.lines().map(String::from).collect()
}

/// The events of every session, by its id. A child that was not resumed may keep a torn tail.
fn logs(bed: &Bed) -> Result<HashMap<String, Vec<Value>>> {
    let (mut logs, mut folders) = (HashMap::new(), vec![bed.home.join("sessions")]);
    while let Some(folder) = folders.pop() {
        let entries = folder.read_dir()?.flatten().map(|entry| entry.path());
        folders.extend(entries.filter(|path| path.is_dir()));
        let Ok(bytes) = std::fs::read(folder.join("session.jsonl")) else { continue };
        let lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|it| it.ends_with(b"\n"));
        let parsed: Result<Vec<Value>, _> = lines.map(serde_json::from_slice).collect();
        let parsed = parsed.with_context(|| format!("a line in {}", folder.display()))?;
        let Some((header, events)) = parsed.split_first() else { continue };
        let is_in_order = events.iter().enumerate().all(|(seq, event)| event["seq"] == seq);
        ensure!(is_in_order, "the log in {} skips or repeats a seq", folder.display());
        logs.insert(header["id"].as_str().unwrap_or_default().to_owned(), events.to_vec());
    }
    Ok(logs)
}
