//! A pipe that only the launcher writes, to say that processes must stop. However the launcher
//! ends, its readers find out.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use dashr_sdk::prelude::*;
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};

/// How long to wait for the readers to end their processes.
const PATIENCE_MS: u16 = 3_000;
/// Nobody takes a word out of the pipe, as it is for all. Only its length can be seen.
const RELEASE: &[u8] = b"..";

/// The launcher's end. Dropping it stops the readers too.
pub struct StopPipe {
    writer: File,
    pub address: Address,
}

/// Where a supervisor finds the pipe. Landlock keeps confined processes out of that folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    path: String,
    inode: u64,
}

/// The path by which another process can open what this one has open.
pub fn shared_path(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

impl StopPipe {
    pub fn new() -> io::Result<Self> {
        let writer = File::from(OwnedFd::from(io::pipe()?.1));
        let address = Address { path: shared_path(&writer), inode: writer.metadata()?.ino() };
        Ok(Self { writer, address })
    }

    /// Has the readers stop their processes. The byte tells them that the launcher lives.
    pub fn stop(&mut self) -> io::Result<()> {
        self.say(b".")
    }

    /// Has the readers let their processes live on.
    pub fn release(&mut self) -> io::Result<()> {
        self.say(RELEASE)
    }

    /// Waits until the last of its readers has let go of it.
    pub fn wait_for_readers(&self) {
        let mut no_readers = [PollFd::new(self.writer.as_fd(), PollFlags::empty())];
        while poll(&mut no_readers, PATIENCE_MS) == Err(nix::Error::EINTR) {}
    }

    fn say(&mut self, word: &[u8]) -> io::Result<()> {
        // With no reader at all, writing would raise SIGPIPE.
        let Some(_reader) = self.address.open() else { return Ok(()) };
        self.writer.write_all(word)
    }
}

/// Whether the launcher has released the readers of this pipe.
#[allow(unsafe_code)]
pub fn is_released(reader: &File) -> bool {
    let mut waiting: libc::c_int = 0;
    // SAFETY: the call writes one integer.
    unsafe { libc::ioctl(reader.as_raw_fd(), libc::FIONREAD, &raw mut waiting) };
    waiting as usize == RELEASE.len()
}

impl Address {
    /// The reading end, unless the pipe is gone and its number may be another file's.
    pub fn open(&self) -> Option<File> {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&self.path);
        file.ok().filter(|file| file.metadata().is_ok_and(|it| it.ino() == self.inode))
    }

    /// Whether a process has the pipe open, as one above every command does.
    pub fn is_held_by(&self, pid: i32) -> bool {
        let name = format!("pipe:[{}]", self.inode);
        let entries = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.path().read_link().ok()).any(|it| it.as_os_str() == &*name)
    }
}
