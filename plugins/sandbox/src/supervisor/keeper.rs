//! Starts one command, adopts its orphans, and ends them all when their time has come.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, exit};
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{self, Pid};
use serde::{Deserialize, Serialize};

use super::view::copy;
use super::{CANNOT_RUN, confine, exit_after, fork, release_streams, wait_for};
use crate::plan::{self, Lifetime, Program};
use crate::processes::{descendants, parent};
use crate::stop_pipe;

/// How long processes get to remove their lock files after SIGTERM.
const GRACE: Duration = Duration::from_millis(500);
/// How long to keep trying when a process will not die, such as one that `sudo` started.
const PERSISTENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(2);
const NOT_FOUND: i32 = 127;

pub struct Keeper {
    /// To the wrapper. A byte asks for an orderly stop, and its closing for a quick one.
    pub link: UnixStream,
    /// The stop pipe of what the command leaves behind. Without one, nothing may stay.
    pub leftovers: Option<File>,
    /// Absent below the server, which watches the launcher for all.
    pub lifetime: Option<Lifetime>,
    /// Those of [`Program::namespaces`].
    pub namespaces: Vec<OwnedFd>,
}

/// What a command would inherit from its wrapper, if it descended from it.
#[derive(Serialize, Deserialize)]
pub struct Surroundings {
    pub env: Vec<(OsString, OsString)>,
    pub cwd: PathBuf,
}

/// The keeper's one message to the wrapper.
#[derive(Clone, Copy)]
pub struct Report {
    /// The command's exit code, if no signal ended it.
    pub code: u8,
    pub signal: u8,
    pub has_leftovers: bool,
}

impl Report {
    pub fn killed(signal: Signal) -> Self {
        Self { code: 0, signal: signal as u8, has_leftovers: false }
    }

    pub fn receive(link: &mut UnixStream) -> io::Result<Self> {
        let mut bytes = [0; 3];
        link.read_exact(&mut bytes)?;
        Ok(Self { code: bytes[0], signal: bytes[1], has_leftovers: bytes[2] != 0 })
    }

    fn send(self, mut link: &UnixStream) {
        // A wrapper that is gone needs no report.
        let _ = link.write_all(&[self.code, self.signal, self.has_leftovers.into()]);
    }
}

impl Keeper {
    pub fn run(self, program: &Program, surroundings: Option<Surroundings>) -> io::Result<()> {
        let start = || {
            let opened = self.lifetime.as_ref().map(Lifetime::open).transpose()?;
            // Under this name it survives `pkill -9 dashr`, and can clean up after that.
            prctl::set_name(c"sandbox-keeper")?;
            unistd::setsid()?;
            prctl::set_child_subreaper(true)?;
            let Some(command) = fork()? else {
                exit_after(
                    copy::enter(&self.namespaces)
                        .and_then(|()| become_command(program, surroundings)),
                )
            };
            io::Result::Ok((opened.unzip(), command))
        };
        let ((stop, temporary), command) = start().inspect_err(|_| {
            Report { code: CANNOT_RUN as u8, signal: 0, has_leftovers: false }.send(&self.link);
        })?;
        // The link stays open to the end, as the wrapper takes its closing for our death.
        let watched = release_streams().and_then(|()| self.watch(command, stop.as_ref()));
        if self.is_released() {
            if !program.may_stay && parent(command) == Some(Pid::this()) {
                kill(command, Signal::SIGKILL)?;
            }
            Report { has_leftovers: true, ..Report::killed(Signal::SIGTERM) }.send(&self.link);
            drop(stop);
            outlive_descendants();
            return Ok(());
        }
        kill_descendants();
        // A launcher that lives writes to a pipe before it closes it.
        let has_died = watched?.is_some_and(|flags| !flags.contains(PollFlags::POLLIN));
        if let Some(temporary) = temporary.flatten().filter(|_| has_died) {
            temporary.remove();
        }
        Ok(())
    }

    fn is_released(&self) -> bool {
        self.leftovers.as_ref().is_some_and(stop_pipe::is_released)
    }

    /// Returns when nothing below may stay: with what happened to a stop pipe, if that is why.
    fn watch(&self, command: Pid, stop: Option<&File>) -> io::Result<Option<PollFlags>> {
        let deaths = SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC)?;
        let mut link = Some(&self.link);
        loop {
            // While the command runs it answers to its wrapper, and afterwards to the policy.
            let owner = link.map(AsFd::as_fd).or(self.leftovers.as_ref().map(AsFd::as_fd));
            if owner.is_none() {
                return Ok(None);
            }
            match (wait_for([stop.map(AsFd::as_fd), Some(deaths.as_fd()), owner])?, link) {
                // A dying launcher's pipes close one by one, in any order.
                ([Some(flags), ..], _) | ([_, _, Some(flags)], None) => return Ok(Some(flags)),
                ([_, _, Some(_)], Some(mut link)) => {
                    if link.read_exact(&mut [0]).is_ok() && !self.is_released() {
                        terminate_descendants();
                        Report::killed(Signal::SIGTERM).send(link);
                    }
                    return Ok(None);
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
                return Ok(None);
            }
        }
    }
}

fn become_command(program: &Program, surroundings: Option<Surroundings>) -> io::Result<()> {
    unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    // The keeper has one thread, so this fires only if it is killed.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    SigSet::empty().thread_set_mask()?;
    confine::apply(&program.rules)?;
    let mut command = Command::new(&program.name);
    if let Some(Surroundings { env, cwd }) = surroundings {
        command.env_clear().envs(env).current_dir(cwd);
    } else if let Some(cwd) = &program.cwd {
        command.current_dir(cwd);
    }
    let error = command.args(&program.args).env_remove(plan::VARIABLE).exec();
    writeln!(io::stderr(), "dashr: cannot run {}: {error}", program.name)?;
    exit(if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN })
}

/// Kills and reaps everything below this process, however fast it forks.
pub fn kill_descendants() {
    let deadline = Instant::now() + PERSISTENCE;
    while reap(|_| ()) && Instant::now() < deadline {
        signal_descendants(Signal::SIGKILL);
        std::thread::sleep(PAUSE);
    }
}

/// Waits until everything below this process has ended by itself.
pub fn outlive_descendants() {
    while waitpid(None, Some(WaitPidFlag::__WALL)) != Err(nix::Error::ECHILD) {}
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

/// Collects the children that have ended or stopped, and says whether any is left.
pub fn reap(mut changed: impl FnMut(WaitStatus)) -> bool {
    let flags = WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED | WaitPidFlag::__WALL;
    loop {
        match waitpid(None, Some(flags)) {
            Ok(WaitStatus::StillAlive) => return true,
            Ok(status) => changed(status),
            Err(nix::Error::ECHILD) => return false,
            Err(_) => {}
        }
    }
}
