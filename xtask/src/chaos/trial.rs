//! One trial: a run, its fault, a resumed run, and the audits after each.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use dashr_testbed::{Bed, DONE, Value};
use fastrand::Rng;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::fault::Fault;
use super::workload::{RECOVERED_MARK, Workload};
use super::{audit, background, saved_state};

pub const PROMPT: &str = "Count the herons.";
const RESUMED_MARK: &str = "mark-of-the-resumed-run";
const PATIENCE: Duration = Duration::from_secs(180);
/// A write past the limit is cut short and then fails, as on a full disk.
const WITH_FILE_LIMIT: &str = r#"trap '' XFSZ; ulimit -S -f "$0"; exec "$@""#;

pub fn run(binary: &Path, seed: u64) -> Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    let _sweep = audit::Sweep;
    let (bed, fault, mut random) = (Bed::new(binary), Fault::of(seed), Rng::with_seed(seed));
    if let Some(trial) = saved_state::trial(fault) {
        trial(&bed, &mut random)?;
        return audit::no_process_is_left();
    }
    let uses_kernel = fault.needs_kernel() || random.u8(..3) == 0;
    let workload = Arc::new(Workload::new(uses_kernel, fault == Fault::CutStream, &mut random));
    let preset = ["--preset", if uses_kernel { "rlm" } else { "standard" }];

    let suffer = if fault.needs_background() { background::suffer } else { suffer };
    let ended = suffer(&bed, fault, &workload, &preset, &mut random)?;
    let stderr = String::from_utf8_lossy(&ended.stderr);
    let mut judge = || {
        let code = ended.status.code();
        ensure!(fault.exit_codes().contains(&code), "the launcher ended with {}", ended.status);
        ensure!(code != Some(1) || stderr.contains("error"), "it failed and did not say why");
        audit::no_process_is_left()?;
        let mut acknowledged = audit::acknowledged(&ended.stdout)?;
        if code == Some(0) {
            let is_recovered = audit::marks(&bed).iter().any(|mark| mark == RECOVERED_MARK);
            ensure!(is_recovered, "the last call, which came after the fault, did not run");
        }
        acknowledged.extend(resume(&bed, fault, &workload, &preset, &acknowledged, &mut random)?);
        audit::no_process_is_left()?;
        audit::logs_hold(&bed, &acknowledged)?;
        audit::nothing_ran_twice_or_unlogged(&bed)
    };
    judge().with_context(|| format!("with {}; the first run said:\n{stderr}", preset[1]))
}

fn suffer(
    bed: &Bed,
    fault: Fault,
    workload: &Arc<Workload>,
    preset: &[&str],
    random: &mut Rng,
) -> Result<Output> {
    let mut command = bed.run_command(preset);
    let mut prompt = PROMPT.to_owned();
    command.arg("--json");
    if fault == Fault::FullDisk {
        let kibibytes = if random.u8(..8) == 0 { 0 } else { random.usize(1..40) };
        command = limited(bed, &command, kibibytes);
        // This moves the limit to any byte of a line.
        prompt += &" !".repeat(random.usize(..512));
    }
    workload.has_struck.store(!fault.is_timed(), Ordering::SeqCst);
    bed.model.play(workload.scenario(fault == Fault::FullDisk));
    let child = command.arg(prompt).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let launcher = child.id();
    let running = thread::spawn(|| child.wait_with_output());
    if fault.is_timed() {
        bide(bed, &running, workload, random)?;
        wait(&running, "a process to strike", || {
            let victim = fault.victim(launcher, random);
            victim.is_some_and(|(pid, signal)| kill(Pid::from_raw(pid as i32), signal).is_ok())
        })?;
        // A launcher that was told to stop must do so without the model's help.
        let goes_on = fault.exit_codes() == [Some(0)];
        workload.has_struck.store(goes_on, Ordering::SeqCst);
    }
    wait(&running, "the launcher's end", || false)?;
    Ok(running.join().ok().context("the launcher's output was lost")??)
}

/// Waits for some moment of the run.
pub fn bide<T>(
    bed: &Bed,
    running: &JoinHandle<T>,
    workload: &Workload,
    random: &mut Rng,
) -> Result<()> {
    let requests = random.usize(..=workload.steps.len());
    wait(running, "a request", || bed.model.requests().len() >= requests)?;
    // From 50 microseconds to 0.4 s: within one write, or within a kernel's start.
    thread::sleep(Duration::from_micros(50).mul_f64(2_f64.powf(13.0 * random.f64())));
    Ok(())
}

/// Waits for a condition, or for the launcher to end.
pub fn wait<T>(
    running: &JoinHandle<T>,
    what: &str,
    mut is_met: impl FnMut() -> bool,
) -> Result<()> {
    let started = Instant::now();
    while !running.is_finished() && !is_met() {
        if started.elapsed() > PATIENCE {
            bail!("waited {} s for {what}", PATIENCE.as_secs());
        }
        thread::sleep(
            (started.elapsed() / 20).clamp(Duration::from_micros(200), Duration::from_millis(50)),
        );
    }
    Ok(())
}

fn limited(bed: &Bed, command: &Command, kibibytes: usize) -> Command {
    let mut limited = bed.program("bash");
    limited.args(["-c", WITH_FILE_LIMIT, &kibibytes.to_string()]);
    limited.arg(command.get_program()).args(command.get_args());
    limited
}

/// Goes on with the session, and returns the events of that run.
fn resume(
    bed: &Bed,
    fault: Fault,
    workload: &Workload,
    preset: &[&str],
    acknowledged: &[Value],
    random: &mut Rng,
) -> Result<Vec<Value>> {
    let listed = bed.dashr(&["session", "list", "--json"]).exits(0).json();
    let mut flags = vec!["--json"];
    match listed[0]["id"].as_str() {
        Some(id) => flags.extend(["--resume", id]),
        // The fault came before there was a session, and must not have spoiled the home folder.
        None if acknowledged.is_empty() => flags.extend(preset),
        None => bail!("the session is not listed"),
    }
    if let (Fault::TornTail, Some(id)) = (fault, listed[0]["id"].as_str()) {
        tear(&bed.session_dir(id).join("session.jsonl"), random)?;
    }
    // The model's server fails this run if a provider would refuse any request so far.
    let run = bed.start_with("Go on.", workload.resumption(RESUMED_MARK), &flags).wait().exits(0);
    ensure!(run.events().last().is_some_and(|it| it["text"] == DONE), "no answer: {}", run.stdout);
    ensure!(
        audit::marks(bed).iter().any(|it| it == RESUMED_MARK),
        "after resuming: {:?}",
        run.results()
    );

    let first = run.steps()[0].conversation();
    let told = acknowledged.iter().filter(|event| event["session"] == run.session());
    for text in told.filter_map(|event| event["message"]["content"][0]["text"].as_str()) {
        ensure!(first.contains(text.trim()), "the resumed request lacks {text:?}");
    }
    audit::acknowledged(run.stdout.as_bytes())
}

/// Appends what a power cut leaves: the start of a line, or a block that was never filled.
fn tear(log: &Path, random: &mut Rng) -> Result<()> {
    let text = std::fs::read(log)?;
    let line = text.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    let tail = match random.u8(..4) {
        0 => vec![0; random.usize(1..4096)],
        _ => line[..random.usize(..line.len().max(1))].to_vec(),
    };
    Ok(std::fs::File::options().append(true).open(log)?.write_all(&tail)?)
}
