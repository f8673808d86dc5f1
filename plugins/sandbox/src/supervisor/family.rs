//! All that a command has started, and how to end it.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::system::ALL_CHILDREN;
use crate::listing::Listing;
use crate::plan::Program;
use crate::processes::descendants;

/// How long processes get to remove their lock files after SIGTERM.
const GRACE: Duration = Duration::from_millis(500);
/// How long to keep trying when a process will not die, such as one that `sudo` started.
const PERSISTENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(2);

pub enum Family<'a> {
    /// Everything below this process, which adopts its orphans.
    Adopted,
    /// Whatever [`Listing::kept_by`] finds.
    Marked { keeper: Pid, mark: &'a str },
}

impl<'a> Family<'a> {
    pub fn of(program: &'a Program, keeper: Pid) -> Self {
        program.mark.as_ref().map_or(Self::Adopted, |mark| Self::Marked { keeper, mark })
    }

    /// Kills and reaps all of it, however fast it forks.
    pub fn kill(&self) {
        let deadline = Instant::now() + PERSISTENCE;
        while self.lives() && Instant::now() < deadline {
            self.signal(Signal::SIGKILL);
            std::thread::sleep(PAUSE);
        }
    }

    /// Asks it to end before killing it.
    pub fn terminate(&self) {
        self.signal(Signal::SIGTERM);
        let deadline = Instant::now() + GRACE;
        while self.lives() && Instant::now() < deadline {
            std::thread::sleep(PAUSE);
        }
        self.kill();
    }

    pub fn lives(&self) -> bool {
        let has_children = reap(|_| ());
        if matches!(self, Self::Adopted) { has_children } else { !self.members().is_empty() }
    }

    fn signal(&self, signal: Signal) {
        for pid in self.members() {
            // It may have ended by itself meanwhile.
            let _ = kill(pid, signal);
        }
    }

    fn members(&self) -> Vec<Pid> {
        match self {
            Self::Adopted => descendants(Pid::this()),
            Self::Marked { keeper, mark } => Listing::take().kept_by(*keeper, mark),
        }
    }
}

/// Waits until everything below this process has ended by itself.
pub fn outlive_descendants() {
    while waitpid(None, Some(ALL_CHILDREN)) != Err(nix::Error::ECHILD) {}
}

/// Collects the children that have ended or stopped, and says whether any is left.
pub fn reap(mut changed: impl FnMut(WaitStatus)) -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED | ALL_CHILDREN)) {
            Ok(WaitStatus::StillAlive) => return true,
            Ok(status) => changed(status),
            Err(nix::Error::ECHILD) => return false,
            Err(_) => {}
        }
    }
}
