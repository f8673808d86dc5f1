//! A network that has only loopback, and sockets in it for the launcher to serve.

use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use nix::libc;
use nix::sched::{CloneFlags, unshare};

use crate::descriptors;

/// Moves this process into it, unless there is nothing to listen on.
pub fn isolate(addresses: &[SocketAddr], launcher: &UnixStream) -> io::Result<()> {
    if addresses.is_empty() {
        return Ok(());
    }
    let isolated = unshare(CloneFlags::CLONE_NEWNET).map_err(io::Error::from);
    isolated
        .and_then(|()| raise_loopback())
        .map_err(|error| io::Error::other(format!("cannot make a network namespace: {error}")))?;
    let listeners = addresses.iter().map(TcpListener::bind).collect::<io::Result<Vec<_>>>()?;
    descriptors::send(launcher, 0, &listeners.iter().map(AsRawFd::as_raw_fd).collect::<Vec<_>>())
}

#[allow(unsafe_code)]
fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    // SAFETY: zeros are a valid request, and the call only reads it.
    let outcome = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    };
    Ok(nix::Error::result(outcome).map(drop)?)
}
