//! Holds the private view and the spawner for as long as the sandbox lasts.
//!
//! Its stdin is a socket to the launcher. It writes a byte there when it is ready, and answers each
//! line from there, which says what to hide, by refreshing the view. If it cannot start, it says
//! why on stderr. Its stdout is a lock to hold.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use nix::sys::signal::{Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::WaitStatus;
use nix::unistd::Pid;

use super::view::View;
use super::{adopt_orphans, confine, network, spawner};
use crate::plan::{Hidden, ServerPlan};
use crate::stop_pipe;
use crate::supervisor::family::{self, Family};
use crate::supervisor::{CANNOT_RUN, exit_after, fork, release_streams, wait_for};

pub fn run(plan: &ServerPlan) -> io::Result<()> {
    // Under this name it survives `pkill -9 dashr`, and can clean up after that.
    adopt_orphans(c"sandbox-server")?;
    let (stop, temporary) = plan.lifetime.open()?;
    let mut launcher = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let lock_on_layers = io::stdout().as_fd().try_clone_to_owned()?;
    let listener = spawner::listen(&plan.door)?;
    let mut view = View::build(plan)?;
    network::isolate(&plan.listeners, &launcher)?;
    let server = Pid::this();
    let mut is_first = true;
    let spawner = loop {
        let Some(spawner) = fork()? else {
            // Some of these lead to the real folders.
            drop((view, stop, temporary, lock_on_layers));
            exit_after(confine::apply(&plan.rules).and_then(|()| {
                release_streams()?;
                launcher.write_all(if is_first { b"." } else { b"" })?;
                drop(launcher);
                spawner::serve(&listener, &plan.door, server)
            }))
        };
        is_first = false;
        release_streams()?;
        if serve(&stop, &mut launcher, &mut view)? == Ending::Stopped {
            break spawner;
        }
        // A command has killed the spawner or a keeper, so some processes have no supervisor.
        Family::Adopted.kill();
    };
    drop(listener);
    if stop_pipe::is_released(&stop) {
        drop(stop);
        kill(spawner, Signal::SIGKILL)?;
        family::outlive_descendants();
    }
    Family::Adopted.kill();
    view.dismantle(&plan.view);
    if let Some(temporary) = temporary {
        temporary.remove();
    }
    Ok(())
}

#[derive(PartialEq)]
enum Ending {
    Stopped,
    SpawnerLost,
}

fn serve(stop: &File, launcher: &mut UnixStream, view: &mut View) -> io::Result<Ending> {
    let deaths = SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC)?;
    loop {
        match wait_for([stop.as_fd(), launcher.as_fd(), deaths.as_fd()].map(Some))? {
            [false, true, _] => {
                let Some(hidden) = read_request(launcher) else { return Ok(Ending::Stopped) };
                let answer = if view.refresh(&hidden).is_ok() { b"." } else { b"!" };
                // If the launcher has just died, the next wait says so.
                let _ = launcher.write_all(answer);
            }
            [false, false, _] => {
                deaths.read_signal()?;
                let mut changes = Vec::new();
                family::reap(|status| changes.push(status));
                match changes[..] {
                    [] => {}
                    [WaitStatus::Exited(_, CANNOT_RUN)] => {
                        Family::Adopted.kill();
                        return Err(io::Error::other("the spawner cannot be confined"));
                    }
                    _ => return Ok(Ending::SpawnerLost),
                }
            }
            _ => return Ok(Ending::Stopped),
        }
    }
}

/// The launcher sends no more until it has the answer, so the buffer takes nothing else.
fn read_request(launcher: &UnixStream) -> Option<Hidden> {
    serde_json::from_str(&BufReader::new(launcher).lines().next()?.ok()?).ok()
}
