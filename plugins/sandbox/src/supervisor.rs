//! The two processes that stand between the launcher and a command.
//!
//! ```text
//! launcher -> stand-in -> keeper -> command -> ...
//! ```
//!
//! The *stand-in* is the process that the launcher started, and it exits as the command does. The
//! *keeper* adopts every orphan below it, so nothing escapes by `setsid` or a double fork, and it
//! stays for as long as any of them does. Neither is confined, so where Landlock scopes signals
//! the command cannot kill them.

mod confine;
mod keeper;
mod offline;

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::exit;

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::waitpid;
use nix::unistd::{self, ForkResult, Pid};

pub use self::confine::landlock_abi;
use crate::plan::{self, Plan};

/// What shells exit with when a command cannot be run.
const CANNOT_RUN: i32 = 126;

/// The keeper's one message to the stand-in.
#[derive(Clone, Copy)]
struct Report {
    /// The command's exit code, if no signal ended it.
    code: u8,
    signal: u8,
    has_leftovers: bool,
}

pub fn run() -> ! {
    exit_after(stand_in())
}

/// Landlock does not judge a file that is already open, so one that the user's shell left open
/// in the launcher must not reach a command.
#[allow(unsafe_code)]
pub fn keep_inherited_descriptors_from_children() {
    // SAFETY: this closes nothing now, and every Linux that has Landlock has the call.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
}

fn exit_after(outcome: io::Result<()>) -> ! {
    let Err(error) = outcome else { exit(0) };
    let _ = writeln!(io::stderr(), "dashr: the sandbox could not start the command: {error}");
    exit(CANNOT_RUN)
}

fn stand_in() -> io::Result<()> {
    let plan = std::env::var(plan::VARIABLE).map_err(io::Error::other)?;
    let plan: Plan = serde_json::from_str(&plan)?;
    let inherited = open_descriptors()?;
    prctl::set_name(c"dashr-stand-in")?;
    // Ctrl-C is the launcher's to handle. This fails only outside the launcher's group already.
    let _ = unistd::setsid();
    prctl::set_child_subreaper(true)?;
    let stops = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    (stops | Signal::SIGCHLD).thread_block()?;
    let (mut link, keepers_end) = UnixStream::pair()?;
    let Some(keeper) = fork()? else {
        drop(link);
        exit_after(keeper::run(&plan, keepers_end, &inherited))
    };
    drop(keepers_end);
    release(&inherited)?;

    let stop = SignalFd::with_flags(&stops, SfdFlags::SFD_CLOEXEC)?;
    if let [None, Some(_)] = wait_for([Some(link.as_fd()), Some(stop.as_fd())])? {
        let _ = link.write_all(b".");
    }
    let mut bytes = [0; 3];
    let report = if link.read_exact(&mut bytes).is_ok() {
        Report { code: bytes[0], signal: bytes[1], has_leftovers: bytes[2] != 0 }
    } else {
        // The keeper is dead, and its orphans are now ours.
        keeper::kill_descendants();
        Report::killed(Signal::SIGKILL)
    };
    if !report.has_leftovers {
        let _ = waitpid(keeper, None);
    }
    report.imitate()
}

impl Report {
    fn killed(signal: Signal) -> Self {
        Self { code: 0, signal: signal as u8, has_leftovers: false }
    }

    fn send(self, link: &mut UnixStream) {
        // A stand-in that is gone needs no report.
        let _ = link.write_all(&[self.code, self.signal, self.has_leftovers.into()]);
    }

    /// Ends this process as the command ended.
    #[allow(unsafe_code)]
    fn imitate(self) -> ! {
        let Ok(signal) = Signal::try_from(i32::from(self.signal)) else { exit(self.code.into()) };
        // A core dump of this process would only mislead.
        let _ = prctl::set_dumpable(false);
        // SAFETY: the default action runs none of our code.
        let _ = unsafe { signal::signal(signal, SigHandler::SigDfl) };
        let _ = SigSet::from(signal).thread_unblock();
        let _ = signal::raise(signal);
        exit(128 + i32::from(self.signal))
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

/// Waits until one of the descriptors is readable or closed, and says what happened to each.
fn wait_for<const N: usize>(fds: [Option<BorrowedFd>; N]) -> io::Result<[Option<PollFlags>; N]> {
    let mut polled: Vec<_> =
        fds.iter().flatten().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
    while let Err(error) = poll(&mut polled, PollTimeout::NONE) {
        if error != nix::Error::EINTR {
            return Err(error.into());
        }
    }
    let mut events = polled.iter().map(PollFd::revents);
    Ok(fds.map(|fd| fd.and_then(|_| events.next()?).filter(|flags| !flags.is_empty())))
}

/// The descriptors past the standard three that this process was started with.
fn open_descriptors() -> io::Result<Vec<RawFd>> {
    let entries = std::fs::read_dir("/proc/self/fd")?.flatten();
    let listed: Vec<RawFd> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // The listing's own descriptor is among them, and is closed by now.
    let is_open = |fd: &RawFd| std::fs::symlink_metadata(format!("/proc/self/fd/{fd}")).is_ok();
    Ok(listed.into_iter().filter(|fd| *fd > 2 && is_open(fd)).collect())
}

/// Lets go of what belongs to the command, so that its pipes close when it closes them.
fn release(inherited: &[RawFd]) -> io::Result<()> {
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    unistd::dup2_stdin(&null)?;
    unistd::dup2_stdout(&null)?;
    unistd::dup2_stderr(&null)?;
    inherited.iter().try_for_each(|fd| unistd::close(*fd))?;
    std::env::set_current_dir("/")
}
