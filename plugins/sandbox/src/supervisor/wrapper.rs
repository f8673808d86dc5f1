//! Stands for a command: hands it to a keeper, passes on a request to stop, and ends as it did.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::exit;

use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::sys::wait::waitpid;

use super::family::Family;
use super::keeper::{Keeper, Report};
use super::{STOPS, catch, exit_after, fork, release_streams, system, wait_for};
use crate::plan::{Route, WrapperPlan};

pub fn run(WrapperPlan { program, leftovers, route }: WrapperPlan) -> io::Result<()> {
    if program.mark.is_none() {
        system::adopt_orphans(c"dashr-wrapper")?;
    }
    let leftovers = leftovers.open();
    let (mut link, family) = match route {
        Route::Server(door) => (system::ask_server(door, program, leftovers)?, Family::Adopted),
        Route::Direct(lifetime) => {
            let (link, keepers_end) = UnixStream::pair()?;
            let Some(keeper) = fork()? else {
                drop(link);
                let namespaces = system::open_namespaces(&program.namespaces)?;
                let lifetime = Some(lifetime);
                let keeper = Keeper { link: keepers_end, leftovers, lifetime, namespaces };
                exit_after(keeper.run(&program, None))
            };
            (link, Family::of(&program, keeper))
        }
    };
    release_streams()?;

    let stop = catch(&STOPS)?;
    if let [false, true] = wait_for([Some(link.as_fd()), Some(stop.as_fd())])? {
        let _ = link.write_all(b".");
    }
    let report = Report::receive(&mut link).unwrap_or_else(|_| {
        // The keeper is dead. Its orphans are ours to end, or else the server's.
        family.kill();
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
    system::forbid_core_dump();
    // SAFETY: the default action runs none of our code.
    let _ = unsafe { signal::signal(signal, SigHandler::SigDfl) };
    let _ = SigSet::from(signal).thread_unblock();
    let _ = signal::raise(signal);
    exit(128 + i32::from(report.signal))
}
