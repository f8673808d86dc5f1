//! The processes that stand between the launcher and a command.
//!
//! ```text
//! unconfined:  launcher -> wrapper -> keeper -> command
//!
//! confined:    launcher -> wrapper ···········┐
//!              launcher -> server -> spawner -> keeper -> command
//! ```
//!
//! The *wrapper* is the process that the launcher started, and it exits as the command does. The
//! *keeper* looks after the command's whole family, so nothing escapes by `setsid` or a double fork.
//!
//! Landlock lets a process signal or inspect only those that inherited the same rules. So on Linux
//! all confined commands descend from one *spawner*. The *server* above it is not confined: it holds
//! the private view, and ends everything when the launcher does. Elsewhere every command goes the
//! first way, and is confined as it starts.

#[cfg(not(target_os = "linux"))]
mod elsewhere;
mod family;
mod keeper;
#[cfg(target_os = "linux")]
mod linux;
mod wrapper;

/// What differs between systems.
pub mod system {
    #[cfg(not(target_os = "linux"))]
    pub use super::elsewhere::*;
    #[cfg(target_os = "linux")]
    pub use super::linux::*;
}

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::process::exit;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{self, ForkResult, Pid};

use crate::plan::{self, Lifetime};

/// What shells exit with when a command cannot be run.
const CANNOT_RUN: i32 = 126;
/// The signals that ask a process to stop.
const STOPS: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];

pub fn run() -> ! {
    exit_after(follow_plan())
}

fn follow_plan() -> io::Result<()> {
    let plan = std::env::var(plan::VARIABLE).map_err(io::Error::other)?;
    // Ctrl-C is the launcher's to handle. This fails only outside the launcher's group already.
    let _ = unistd::setsid();
    (SigSet::from_iter(STOPS) | Signal::SIGCHLD).thread_block()?;
    system::follow(serde_json::from_str(&plan)?)
}

fn exit_after(outcome: io::Result<()>) -> ! {
    let Err(error) = outcome else { exit(0) };
    complain(&error);
    exit(CANNOT_RUN)
}

fn complain(error: &io::Error) {
    let _ = writeln!(io::stderr(), "{}{error}", plan::COMPLAINT);
}

/// A temporary folder, by way of its open parent, which no view can hide.
struct Temporary {
    parent: File,
    name: String,
}

impl Lifetime {
    fn open(&self) -> io::Result<(File, Option<Temporary>)> {
        let gone = || io::Error::other("the launcher is gone, or /proc does not show it");
        let temporary = self.temporary.as_ref().and_then(|folder| {
            let parent = File::open(folder.parent()?).ok()?;
            Some(Temporary { parent, name: folder.file_name()?.to_owned() })
        });
        Ok((self.stop.open().ok_or_else(gone)?, temporary))
    }
}

impl Temporary {
    fn remove(self) {
        if unistd::fchdir(self.parent).is_ok() {
            let _ = std::fs::remove_dir_all(self.name);
        }
    }
}

/// The child's id in the parent, and nothing in the child.
#[allow(unsafe_code)]
fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: a supervisor runs before any thread starts, so the child can do all that we can.
    Ok(match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// A socket that gets a byte for each of these signals. This process must not fork afterwards.
fn catch(signals: &[Signal]) -> io::Result<UnixStream> {
    let (caught, sender) = UnixStream::pair()?;
    for signal in signals {
        signal_hook::low_level::pipe::register(*signal as i32, sender.try_clone()?)?;
        SigSet::from(*signal).thread_unblock()?;
    }
    Ok(caught)
}

/// Waits until one of the descriptors is readable or closed, and says which are.
fn wait_for<const N: usize>(fds: [Option<BorrowedFd>; N]) -> io::Result<[bool; N]> {
    let mut polled: Vec<_> =
        fds.iter().flatten().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
    while let Err(error) = poll(&mut polled, PollTimeout::NONE) {
        if error != nix::Error::EINTR {
            return Err(error.into());
        }
    }
    let mut events = polled.iter().map(PollFd::revents);
    Ok(fds.map(|fd| fd.and_then(|_| events.next()?).is_some_and(|flags| !flags.is_empty())))
}

/// Lets go of what belongs to the command, so that its pipes close when it closes them.
fn release_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    unistd::dup2_stdin(&null)?;
    unistd::dup2_stdout(&null)?;
    unistd::dup2_stderr(&null)?;
    std::env::set_current_dir("/")
}
