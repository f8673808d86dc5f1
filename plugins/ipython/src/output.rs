//! The pipe that is a kernel's stdout and stderr.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;

use dashr_sdk::Tap;
use dashr_sdk::output::Capture;
use dashr_sdk::prelude::*;
use parking_lot::Mutex;
use tokio::net::unix::pipe;
use uuid::Uuid;

const CHUNK_BYTES: usize = 64 << 10;
/// No pipe holds more, so anything further was written after the cell had ended.
const MAX_PIPE_BYTES: usize = 1 << 20;

pub struct Output {
    pipe: pipe::Receiver,
    spill_folder: Utf8PathBuf,
    pending: Mutex<Pending>,
}

/// What has been printed since the last cell ended.
struct Pending {
    capture: Capture,
    ends_a_line: bool,
    tap: Option<Tap>,
}

impl Output {
    /// An output, and the end that the kernel writes to.
    pub fn new(spill_folder: Utf8PathBuf) -> io::Result<(Arc<Self>, OwnedFd)> {
        let (ours, theirs) = io::pipe()?;
        let pipe = pipe::Receiver::from_owned_fd(ours.into())?;
        let pending = Mutex::new(Pending::new(&spill_folder));
        Ok((Arc::new(Self { pipe, spill_folder, pending }), theirs.into()))
    }

    /// Reads until every writer has gone, so that nothing blocks on a full pipe between cells.
    pub async fn pump(self: Arc<Self>) {
        while self.pipe.readable().await.is_ok() {
            match self.pending.lock().fill(|chunk| self.pipe.try_read(chunk)) {
                Ok(1..) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => return,
            }
            tokio::task::yield_now().await;
        }
    }

    /// Shows the person what is printed from now until the next [`Self::take`].
    pub fn show_on(&self, tap: Tap) {
        self.pending.lock().tap = Some(tap);
    }

    /// All that has been printed, and then `result` on a line of its own.
    pub fn take(&self, result: &str) -> String {
        let mut pending = self.pending.lock();
        // Not through tokio, which may not have heard yet that there is something to read.
        let from_pipe = |chunk: &mut [u8]| Ok(nix::unistd::read(&self.pipe, chunk)?);
        let mut drained = 0;
        while drained < MAX_PIPE_BYTES
            && let Ok(count @ 1..) = pending.fill(from_pipe)
        {
            drained += count;
        }
        let Pending { mut capture, ends_a_line, .. } =
            std::mem::replace(&mut *pending, Pending::new(&self.spill_folder));
        if !result.is_empty() && !ends_a_line {
            capture.push(b"\n");
        }
        capture.push(result.as_bytes());
        capture.finish().text
    }
}

impl Pending {
    fn new(spill_folder: &Utf8Path) -> Self {
        let path = spill_folder.join(format!("cell-{}.txt", short_id()));
        Self { capture: Capture::new(path), ends_a_line: true, tap: None }
    }

    fn fill(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<usize> {
        let mut chunk = [0; CHUNK_BYTES];
        let count = read(&mut chunk)?;
        if let Some(last) = chunk[..count].last() {
            self.ends_a_line = *last == b'\n';
            self.capture.push(&chunk[..count]);
            self.tap.iter().for_each(|tap| tap.push(&chunk[..count]));
        }
        Ok(count)
    }
}

/// A name that no other file in a folder has.
pub fn short_id() -> String {
    hex::encode(&Uuid::new_v4().as_bytes()[..6])
}
