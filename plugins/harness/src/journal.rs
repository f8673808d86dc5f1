//! A store's file: one change a line, appended under a lock and never rewritten.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::time::{Duration, Instant, SystemTime};

use dashr_sdk::harness::Change;
use dashr_sdk::prelude::*;

const VERSION: u32 = 1;
const LOCK_PATIENCE: Duration = Duration::from_secs(20);
/// How many of the last bytes read are kept, in order to notice an edit by hand.
const TAIL: usize = 256;

/// A file, and how far it has been read.
pub struct Journal {
    pub path: Utf8PathBuf,
    stamp: Option<Stamp>,
    offset: u64,
    lines: usize,
    tail: Vec<u8>,
}

/// What was in the file past the last reading.
#[derive(Default)]
pub struct News {
    /// Whether the file was read from its start, so that what was known is void.
    pub is_whole: bool,
    pub changes: Vec<Change>,
    /// The lines that could not be read, by number, and why.
    pub faults: Vec<(usize, &'static str)>,
}

#[derive(Serialize, Deserialize)]
struct Line<C> {
    version: u32,
    change: C,
}

type Stamp = (u64, Option<SystemTime>);

impl Journal {
    pub fn new(path: Utf8PathBuf) -> Self {
        Self { path, stamp: None, offset: 0, lines: 0, tail: Vec::new() }
    }

    /// Whether the file has changed since it was last read. This costs one system call.
    pub fn is_stale(&self) -> bool {
        self.stamp_now() != self.stamp
    }

    /// Reads what is new, under a shared lock so that no line is seen half written.
    pub fn read(&mut self) -> io::Result<News> {
        let opened = File::open(&self.path);
        if opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            *self = Self::new(self.path.clone());
            return Ok(News { is_whole: true, ..News::default() });
        }
        let news = opened.and_then(|mut file| {
            wait_for(|| file.try_lock_shared())?;
            self.catch_up(&mut file)
        });
        // A file that cannot be read is reported once, not before every request.
        news.inspect_err(|_| self.stamp = self.stamp_now())
    }

    /// Keeps other writers out until the file is dropped, and reads what they have added.
    pub fn lock(&mut self) -> io::Result<(File, News)> {
        self.path.parent().map(std::fs::create_dir_all).transpose()?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.read(true).append(true).create(true).open(&self.path)?;
        wait_for(|| file.try_lock())?;
        let news = self.catch_up(&mut file)?;
        Ok((file, news))
    }

    /// Appends changes to the file that [`Self::lock`] gave, and makes them durable.
    pub fn append(&mut self, mut file: File, changes: &[Change]) -> io::Result<()> {
        // A line that a crash cut short must not take the next one with it.
        let is_torn = self.tail.last().is_some_and(|byte| *byte != b'\n');
        let mut bytes = if is_torn { vec![b'\n'] } else { Vec::new() };
        for change in changes {
            serde_json::to_writer(&mut bytes, &Line { version: VERSION, change })?;
            bytes.push(b'\n');
        }
        if let Err(error) = file.write_all(&bytes) {
            // A full disk leaves part of the line, which would count as damage.
            drop(file.set_len(self.offset));
            return Err(error);
        }
        self.advance(&bytes);
        file.unlock()?;
        file.sync_data()
    }

    fn catch_up(&mut self, file: &mut File) -> io::Result<News> {
        let known = self.stamp;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.offset - self.tail.len() as u64))?;
        file.read_to_end(&mut bytes)?;
        let was_touched = bytes.len() == self.tail.len() && self.stamp_now() != known;
        if self.offset > 0 && (was_touched || !bytes.starts_with(&self.tail)) {
            *self = Self::new(self.path.clone());
            return self.catch_up(file);
        }
        let bytes = &bytes[self.tail.len()..];
        let mut news = News { is_whole: self.offset == 0, ..News::default() };
        for (index, line) in bytes.split(|byte| *byte == b'\n').enumerate() {
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
            match parse(line) {
                Ok(change) => news.changes.push(change),
                Err(_) if line.is_empty() => {}
                Err(fault) => news.faults.push((self.lines + index + 1, fault)),
            }
        }
        self.advance(bytes);
        Ok(news)
    }

    fn advance(&mut self, bytes: &[u8]) {
        self.offset += bytes.len() as u64;
        self.lines += bytes.iter().filter(|byte| **byte == b'\n').count();
        self.tail.extend(&bytes[bytes.len().saturating_sub(TAIL)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        self.stamp = self.stamp_now();
    }

    fn stamp_now(&self) -> Option<Stamp> {
        self.path.metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()))
    }
}

fn parse(line: &[u8]) -> Result<Change, &'static str> {
    if let Ok(Line { version: VERSION, change }) = serde_json::from_slice(line) {
        return Ok(change);
    }
    match serde_json::from_slice::<Value>(line).ok().and_then(|line| line["version"].as_u64()) {
        Some(version) if version > VERSION.into() => {
            Err("is from a newer DASHR; upgrade to read it")
        }
        _ => Err("is damaged; repair or delete that line"),
    }
}

fn wait_for(try_lock: impl Fn() -> Result<(), TryLockError>) -> io::Result<()> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        match try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if Instant::now() > deadline => {
                return Err(io::Error::other("another process keeps it locked; end or resume it"));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}
