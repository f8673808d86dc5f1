//! Starts the command, adopts its orphans, and ends them all when their time has come.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, exit};
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{self, Pid};

use super::{CANNOT_RUN, Report, confine, exit_after, fork, release, wait_for};
use crate::plan::{self, Plan};
use crate::processes::descendants;

/// How long processes get to remove their lock files after SIGTERM.
const GRACE: Duration = Duration::from_millis(500);
/// How long to keep trying when a process will not die, such as one that `sudo` started.
const PERSISTENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(2);
const NOT_FOUND: i32 = 127;

pub fn run(plan: &Plan, mut link: UnixStream, inherited: &[RawFd]) -> io::Result<()> {
    let Some(lifeline) = plan.lifeline.open() else {
        Report { code: CANNOT_RUN as u8, signal: 0, has_leftovers: false }.send(&mut link);
        return Err(io::Error::other("the launcher is gone, or /proc does not show it"));
    };
    // Under this name it survives `pkill -9 dashr`, and can clean up after that.
    prctl::set_name(c"sandbox-keeper")?;
    unistd::setsid()?;
    prctl::set_child_subreaper(true)?;
    let Some(command) = fork()? else { exit_after(become_command(plan)) };
    // The link stays open to the end, as the stand-in takes its closing for our death.
    let watched = release(inherited).and_then(|()| watch(plan, command, &mut link, &lifeline));
    kill_descendants();
    if let (Ok(Ending::LauncherDied), Some(scratch)) = (&watched, &plan.scratch) {
        let _ = std::fs::remove_dir_all(scratch);
    }
    watched.map(drop)
}

/// Kills and reaps everything below this process, however fast it forks.
pub fn kill_descendants() {
    let deadline = Instant::now() + PERSISTENCE;
    while reap(|_| ()) && Instant::now() < deadline {
        signal_descendants(Signal::SIGKILL);
        std::thread::sleep(PAUSE);
    }
}

enum Ending {
    Ordinary,
    LauncherDied,
}

impl Ending {
    /// A launcher that lives cuts a line with a byte.
    fn of(cut: PollFlags) -> Self {
        if cut.contains(PollFlags::POLLIN) { Self::Ordinary } else { Self::LauncherDied }
    }
}

fn watch(plan: &Plan, command: Pid, link: &mut UnixStream, lifeline: &File) -> io::Result<Ending> {
    let deaths = SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC)?;
    let leftovers = plan.leftovers.open();
    let mut link = Some(link);
    loop {
        // While the command runs it answers to its stand-in, and afterwards to the policy.
        let Some(owner) = link.as_ref().map(AsFd::as_fd).or(leftovers.as_ref().map(AsFd::as_fd))
        else {
            return Ok(Ending::Ordinary);
        };
        match wait_for([lifeline.as_fd(), deaths.as_fd(), owner].map(Some))? {
            [Some(cut), ..] => return Ok(Ending::of(cut)),
            // A dying launcher's pipes close one by one, in any order.
            [_, _, Some(cut)] if link.is_none() => return Ok(Ending::of(cut)),
            [_, _, Some(_)] => {
                if let Some(link) = &mut link
                    && link.read_exact(&mut [0]).is_ok()
                {
                    terminate_descendants();
                    Report::killed(Signal::SIGTERM).send(link);
                }
                return Ok(Ending::Ordinary);
            }
            _ => deaths.read_signal()?,
        };
        let mut ended = None;
        let has_leftovers = reap(|status| match status {
            WaitStatus::Exited(pid, code) if pid == command => ended = Some((code as u8, 0)),
            WaitStatus::Signaled(pid, signal, _) if pid == command => {
                ended = Some((0, signal as u8));
            }
            _ => {}
        });
        if let Some((code, signal)) = ended
            && let Some(link) = link.take()
        {
            Report { code, signal, has_leftovers }.send(link);
        }
        if !has_leftovers {
            return Ok(Ending::Ordinary);
        }
    }
}

fn become_command(plan: &Plan) -> io::Result<()> {
    unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    // The keeper has one thread, so this fires only if both supervisors are killed.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    SigSet::empty().thread_set_mask()?;
    plan.rules.as_ref().map(confine::apply).transpose()?;
    let error = Command::new(&plan.program).args(&plan.args).env_remove(plan::VARIABLE).exec();
    writeln!(io::stderr(), "dashr: cannot run {}: {error}", plan.program)?;
    exit(if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN })
}

fn terminate_descendants() {
    signal_descendants(Signal::SIGTERM);
    let deadline = Instant::now() + GRACE;
    while reap(|_| ()) && Instant::now() < deadline {
        std::thread::sleep(PAUSE);
    }
    kill_descendants();
}

fn signal_descendants(signal: Signal) {
    for pid in descendants(Pid::this()) {
        // It may have ended by itself meanwhile.
        let _ = kill(pid, signal);
    }
}

/// Collects the children that have ended, and says whether any is left.
fn reap(mut ended: impl FnMut(WaitStatus)) -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::__WALL)) {
            Ok(WaitStatus::StillAlive) => return true,
            Ok(status) => ended(status),
            Err(nix::Error::ECHILD) => return false,
            Err(_) => {}
        }
    }
}
