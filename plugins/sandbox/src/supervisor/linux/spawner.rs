//! Forks a keeper for each wrapper that asks. It is confined, and they inherit that.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::exit;

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::socket;
use nix::sys::socket::sockopt::PeerCredentials;
use nix::sys::wait::WaitStatus;
use nix::unistd::{self, Pid};
use serde::{Deserialize, Serialize};

use super::view::copy;
use crate::descriptors;
use crate::plan::{self, Door, Program};
use crate::supervisor::keeper::{Keeper, Surroundings};
use crate::supervisor::{complain, family, fork, wait_for};

/// It follows its length, which carries the standard streams, any namespaces and the leftovers' stop pipe.
#[derive(Serialize, Deserialize)]
struct Request {
    token: String,
    program: Program,
    surroundings: Surroundings,
}

pub fn listen(door: &Door) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(&door.name)?)
}

/// Has a program started with this process's streams, environment and folder. Returns the link to
/// its keeper.
pub fn ask(door: Door, mut program: Program, leftovers: Option<File>) -> io::Result<UnixStream> {
    let cwd = program.cwd.take().map_or_else(std::env::current_dir, |cwd| Ok(cwd.into()))?;
    let namespaces = copy::open(&program.namespaces)?;
    let env = std::env::vars_os().filter(|(name, _)| name != plan::VARIABLE).collect();
    let request = Request { token: door.token, program, surroundings: Surroundings { env, cwd } };
    let request = serde_json::to_vec(&request)?;
    let mut link = UnixStream::connect_addr(&SocketAddr::from_abstract_name(&door.name)?)?;
    let descriptors = (0..3).chain(namespaces.iter().map(AsRawFd::as_raw_fd));
    let descriptors: Vec<_> = descriptors.chain(leftovers.as_ref().map(File::as_raw_fd)).collect();
    descriptors::send(&link, request.len(), &descriptors)?;
    link.write_all(&request)?;
    Ok(link)
}

/// Returns if a keeper is killed or stopped, so that the server can end what it kept.
pub fn serve(listener: &UnixListener, door: &Door, server: Pid) -> io::Result<()> {
    prctl::set_name(c"sandbox-spawner")?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // No signal comes for a server that has died already.
    if Pid::parent() != server {
        return Ok(());
    }
    // Commands are under the same rules, and could otherwise read the token or open our pipes.
    prctl::set_dumpable(false)?;
    let deaths = SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC)?;
    loop {
        if let [_, true] = wait_for([listener.as_fd(), deaths.as_fd()].map(Some))? {
            deaths.read_signal()?;
            let mut is_intact = true;
            family::reap(|status| is_intact &= matches!(status, WaitStatus::Exited(..)));
            if !is_intact {
                return Ok(());
            }
        } else if let Ok((link, _)) = listener.accept()
            && socket::getsockopt(&link, PeerCredentials)?.uid() == unistd::geteuid().as_raw()
            && let Ok(None) = fork()
        {
            let _ = unistd::close(listener.as_raw_fd());
            let _ = become_keeper(link, door).inspect_err(complain);
            exit(0)
        }
    }
}

fn become_keeper(mut link: UnixStream, door: &Door) -> io::Result<()> {
    let (length, mut descriptors) = descriptors::receive(&link)?;
    let mut request = Vec::new();
    (&mut link).take(length as u64).read_to_end(&mut request)?;
    let request: Request = serde_json::from_slice(&request)?;
    if request.token != door.token || descriptors.len() < 3 + request.program.namespaces.len() {
        return Ok(());
    }
    let mut namespaces = descriptors.split_off(3);
    let leftovers = namespaces.split_off(request.program.namespaces.len()).pop().map(File::from);
    unistd::dup2_stdin(&descriptors[0])?;
    unistd::dup2_stdout(&descriptors[1])?;
    unistd::dup2_stderr(&descriptors[2])?;
    drop(descriptors);
    Keeper { link, leftovers, lifetime: None, namespaces }
        .run(&request.program, Some(request.surroundings))
}
