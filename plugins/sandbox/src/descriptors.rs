//! Passes open files to another process.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{self, ControlMessage, ControlMessageOwned, MsgFlags};

/// The most that one message carries.
pub const MAX: usize = 64;
#[cfg(target_os = "linux")]
const RECEIVING: MsgFlags = MsgFlags::MSG_CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const RECEIVING: MsgFlags = MsgFlags::empty();

/// Sends descriptors, with a number.
pub fn send(link: &UnixStream, number: usize, descriptors: &[RawFd]) -> io::Result<()> {
    let (number, rights) = (number.to_ne_bytes(), [ControlMessage::ScmRights(descriptors)]);
    let number = [IoSlice::new(&number)];
    socket::sendmsg::<()>(link.as_raw_fd(), &number, &rights, MsgFlags::empty(), None)?;
    Ok(())
}

#[allow(unsafe_code)]
pub fn receive(link: &UnixStream) -> io::Result<(usize, Vec<OwnedFd>)> {
    let (mut number, mut space) = (0_usize.to_ne_bytes(), nix::cmsg_space!([RawFd; MAX]));
    let (mut buffers, flags) = ([IoSliceMut::new(&mut number)], RECEIVING);
    let message = socket::recvmsg::<()>(link.as_raw_fd(), &mut buffers, Some(&mut space), flags)?;
    let mut descriptors = Vec::new();
    for control in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(numbers) = control {
            // SAFETY: the system has just opened these for us, and nothing else has their numbers.
            descriptors.extend(numbers.into_iter().map(|it| unsafe { OwnedFd::from_raw_fd(it) }));
        }
    }
    if RECEIVING.is_empty() {
        let keep_from_children = |it| fcntl(it, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).map(drop);
        descriptors.iter().try_for_each(keep_from_children)?;
    }
    Ok((usize::from_ne_bytes(number), descriptors))
}
