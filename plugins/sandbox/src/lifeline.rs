//! A pipe that only the launcher writes. However the launcher ends, its readers find out.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use dashr_sdk::prelude::*;
use nix::poll::{PollFd, PollFlags, poll};

/// How long to wait for the keepers to end their processes.
const PATIENCE_MS: u16 = 3_000;

/// The launcher's end. Dropping it cuts the line.
pub struct Lifeline {
    writer: File,
    pub address: Address,
}

/// Where a supervisor finds the line. Landlock keeps confined processes out of that folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    path: String,
    inode: u64,
}

/// The path by which another process can open what this one has open.
pub fn shared_path(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

impl Lifeline {
    pub fn new() -> io::Result<Self> {
        let writer = File::from(OwnedFd::from(io::pipe()?.1));
        let address = Address { path: shared_path(&writer), inode: writer.metadata()?.ino() };
        Ok(Self { writer, address })
    }

    /// Cuts the line with a byte, which tells readers that the launcher lives.
    pub fn cut(&mut self) -> io::Result<()> {
        // With no reader at all, writing would raise SIGPIPE.
        let Some(_reader) = self.address.open() else { return Ok(()) };
        self.writer.write_all(b".")
    }

    /// Cuts the line, and waits until the last of its readers has gone.
    pub fn cut_and_wait(mut self) -> io::Result<()> {
        self.cut()?;
        let mut no_readers = [PollFd::new(self.writer.as_fd(), PollFlags::empty())];
        while poll(&mut no_readers, PATIENCE_MS) == Err(nix::Error::EINTR) {}
        Ok(())
    }
}

impl Address {
    /// The reading end, unless the line is gone and its number may be another file's.
    pub fn open(&self) -> Option<File> {
        let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(&self.path);
        file.ok().filter(|file| file.metadata().is_ok_and(|it| it.ino() == self.inode))
    }

    /// Whether a process has the line open, as each keeper does.
    pub fn is_held_by(&self, pid: i32) -> bool {
        let name = format!("pipe:[{}]", self.inode);
        let entries = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.path().read_link().ok()).any(|it| it.as_os_str() == &*name)
    }
}
