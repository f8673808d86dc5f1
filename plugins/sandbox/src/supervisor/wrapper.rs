//! Stands for a command: hands it to a keeper, passes on a request to stop, and ends as it did.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::exit;

use nix::sys::prctl;
use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::waitpid;

use super::keeper::{self, Keeper, Report};
use super::view::copy;
use super::{STOPS, exit_after, fork, release_streams, spawner, wait_for};
use crate::plan::{Route, WrapperPlan};

pub fn run(WrapperPlan { program, leftovers, route }: WrapperPlan) -> io::Result<()> {
    prctl::set_name(c"dashr-wrapper")?;
    prctl::set_child_subreaper(true)?;
    let leftovers = leftovers.open();
    let mut link = match route {
        Route::Server(door) => spawner::ask(door, program, leftovers)?,
        Route::Direct(lifetime) => {
            let (link, keepers_end) = UnixStream::pair()?;
            if fork()?.is_none() {
                drop(link);
                let (namespaces, lifetime) = (copy::open(&program.namespaces)?, Some(lifetime));
                let keeper = Keeper { link: keepers_end, leftovers, lifetime, namespaces };
                exit_after(keeper.run(&program, None))
            }
            link
        }
    };
    release_streams()?;

    let stop = SignalFd::with_flags(&SigSet::from_iter(STOPS), SfdFlags::SFD_CLOEXEC)?;
    if let [None, Some(_)] = wait_for([Some(link.as_fd()), Some(stop.as_fd())])? {
        let _ = link.write_all(b".");
    }
    let report = Report::receive(&mut link).unwrap_or_else(|_| {
        // The keeper is dead. Its orphans are now ours, or else the server's.
        keeper::kill_descendants();
        Report::killed(Signal::SIGKILL)
    });
    if !report.has_leftovers {
        let _ = waitpid(None, None);
    }
    imitate(report)
}

/// Ends this process as the command ended.
#[allow(unsafe_code)]
fn imitate(report: Report) -> ! {
    let Ok(signal) = Signal::try_from(i32::from(report.signal)) else { exit(report.code.into()) };
    // A core dump of this process would only mislead.
    let _ = prctl::set_dumpable(false);
    // SAFETY: the default action runs none of our code.
    let _ = unsafe { signal::signal(signal, SigHandler::SigDfl) };
    let _ = SigSet::from(signal).thread_unblock();
    let _ = signal::raise(signal);
    exit(128 + i32::from(report.signal))
}
