//! Reads and drops the output of processes that outlive the launcher, which a closed pipe would
//! kill and a full one would block.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::stop_pipe::Address;
use crate::supervisor::{fork, release_streams, wait_for};

pub fn run(stop: &Address, pipes: &[String]) -> io::Result<()> {
    nix::sys::prctl::set_name(c"sandbox-reader")?;
    let open = |path| File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path);
    let (pipes, stop): (Vec<_>, _) = (pipes.iter().flat_map(open).collect(), stop.open());
    release_streams()?;
    if fork()?.is_some() {
        return Ok(());
    }
    // Until the sandbox closes, the output is still the launcher's.
    if let Some(stop) = stop {
        wait_for([Some(stop.as_fd())])?;
    }
    std::thread::scope(|scope| {
        for mut pipe in pipes {
            scope.spawn(move || {
                fcntl(&pipe, FcntlArg::F_SETFL(OFlag::empty()))?;
                io::copy(&mut pipe, &mut io::sink())
            });
        }
    });
    Ok(())
}
