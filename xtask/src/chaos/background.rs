//! The first run of a trial whose session is in the background, with a terminal attached.

use std::process::{Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;

use anyhow::{Context, Result};
use dashr_testbed::{Bed, Signal};
use fastrand::Rng;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::fault::Fault;
use super::trial::{PROMPT, bide, wait};
use super::workload::Workload;
use crate::terminal::Terminal;

/// Gives what `dashr wait` did, with the events that were logged before the fault as its output.
pub fn suffer(
    bed: &Bed,
    fault: Fault,
    workload: &Arc<Workload>,
    preset: &[&str],
    random: &mut Rng,
) -> Result<Output> {
    let flags = [&["--detach"], preset].concat();
    let started = bed.start_with(PROMPT, workload.scenario(false), &flags).wait().exits(0);
    let id = started.stdout.trim();
    let session = bed.live().first().and_then(|it| it["pid"].as_u64()).context("it is not live")?;
    let waiter = bed.command(&["wait", id]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let waiting = thread::spawn(|| waiter.wait_with_output());
    let mut terminal = Terminal::spawn(bed, &["attach", id])?;
    terminal.wait_for("compat/mock")?;

    bide(bed, &waiting, workload, random)?;
    let log = bed.read(bed.session_dir(id).join("session.jsonl"));
    let client = Pid::from_raw(terminal.child.id() as i32);
    match (fault, random.bool()) {
        (Fault::Detach, true) => terminal.write("/detach\r")?,
        (Fault::Detach, false) => kill(client, Signal::SIGHUP)?,
        (Fault::DeadClient, true) => kill(client, Signal::SIGKILL)?,
        (Fault::DeadClient, false) => kill(client, Signal::SIGSTOP)?,
        _ => kill(Pid::from_raw(session as i32), Signal::SIGKILL)?,
    }
    workload.has_struck.store(fault != Fault::KillSession, Ordering::SeqCst);
    wait(&waiting, "the answer", || false)?;
    bed.dashr(&["stop", id]).exits(0);

    let waited = waiting.join().ok().context("the output of `wait` was lost")??;
    let events = log.split_inclusive('\n').skip(1);
    let with_session = |line: &str| line.replacen('{', &format!("{{\"session\":\"{id}\","), 1);
    Ok(Output { stdout: events.map(with_session).collect::<String>().into(), ..waited })
}
