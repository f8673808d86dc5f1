//! A pipe that only the launcher writes, to say that processes must stop. However the launcher
//! ends, its readers find out.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use dashr_sdk::prelude::*;
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use uuid::Uuid;

use crate::descriptors;

/// How long to wait for the readers to end their processes.
const PATIENCE_MS: u16 = 3_000;
/// Nobody takes a word out of the pipe, as it is for all. Only its length can be seen.
const RELEASE: &[u8] = b"..";

/// The launcher's end. Dropping it stops the readers too.
pub struct StopPipe {
    writer: File,
    /// The other end, while it is handed out.
    reader: Option<Arc<UnixStream>>,
    pub address: Address,
}

/// Where a supervisor finds the pipe. No confined process can reach it.
#[derive(Clone, Serialize, Deserialize)]
pub enum Address {
    Shared {
        path: String,
        inode: u64,
    },
    /// With no `/proc`, this socket hands it to whoever connects.
    Handed(Utf8PathBuf),
}

/// The path by which another process can open what this one has open.
pub fn shared_path(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

impl StopPipe {
    pub fn shared() -> io::Result<Self> {
        let writer = File::from(OwnedFd::from(io::pipe()?.1));
        let address =
            Address::Shared { path: shared_path(&writer), inode: writer.metadata()?.ino() };
        Ok(Self { writer, reader: None, address })
    }

    pub fn handed_out_in(folder: &Utf8Path) -> io::Result<Self> {
        let path = folder.join(Uuid::new_v4().simple().to_string());
        let (listener, (writer, reader)) = (UnixListener::bind(&path)?, UnixStream::pair()?);
        writer.set_read_timeout(Some(Duration::from_millis(PATIENCE_MS.into())))?;
        let reader = Arc::new(reader);
        let offered = Arc::downgrade(&reader);
        std::thread::spawn(move || {
            for link in listener.incoming().flatten() {
                let Some(reader) = offered.upgrade() else { return };
                // A supervisor that has died needs none.
                let _ = descriptors::send(&link, 0, &[reader.as_raw_fd()]);
            }
        });
        let writer = File::from(OwnedFd::from(writer));
        Ok(Self { writer, reader: Some(reader), address: Address::Handed(path) })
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
    pub fn wait_for_readers(&mut self) {
        if self.reader.take().is_some() {
            let _ = self.writer.read_to_end(&mut Vec::new());
            return;
        }
        let mut no_readers = [PollFd::new(self.writer.as_fd(), PollFlags::empty())];
        while poll(&mut no_readers, PATIENCE_MS) == Err(nix::Error::EINTR) {}
    }

    fn say(&mut self, word: &[u8]) -> io::Result<()> {
        // With no reader at all, writing would raise SIGPIPE.
        let opened = self.reader.is_none().then(|| self.address.open());
        if matches!(opened, Some(None)) { Ok(()) } else { self.writer.write_all(word) }
    }
}

impl Drop for StopPipe {
    fn drop(&mut self) {
        self.reader = None;
        if let Address::Handed(path) = &self.address {
            // This wakes the thread, which ends as it has nothing more to hand out.
            let _ = UnixStream::connect(path).and_then(|_| std::fs::remove_file(path));
        }
    }
}

/// Whether the launcher has released the readers of this pipe.
pub fn is_released(reader: &File) -> bool {
    waiting(reader) == RELEASE.len()
}

/// Of a pipe that has woken its reader: whether the launcher has died. One that lives writes first.
pub fn is_abandoned(reader: &File) -> bool {
    waiting(reader) == 0
}

#[allow(unsafe_code)]
fn waiting(reader: &File) -> usize {
    let mut waiting: libc::c_int = 0;
    // SAFETY: the call writes one integer.
    unsafe { libc::ioctl(reader.as_raw_fd(), libc::FIONREAD, &raw mut waiting) };
    waiting as usize
}

impl Address {
    /// The reading end, unless the pipe is gone and its number may be another file's.
    pub fn open(&self) -> Option<File> {
        match self {
            Self::Shared { path, inode } => {
                let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
                file.ok().filter(|file| file.metadata().is_ok_and(|it| it.ino() == *inode))
            }
            Self::Handed(path) => {
                let (_, mut handed) =
                    descriptors::receive(&UnixStream::connect(path).ok()?).ok()?;
                handed.pop().map(File::from)
            }
        }
    }

    /// Whether `/proc` shows that a process has the pipe open, as one above every command does.
    pub fn is_held_by(&self, pid: i32) -> bool {
        let Self::Shared { inode, .. } = self else { return false };
        let name = format!("pipe:[{inode}]");
        let entries = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.path().read_link().ok()).any(|it| it.as_os_str() == &*name)
    }
}
