//! One session's log: appending, syncing and announcing.

use std::collections::VecDeque;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

use dashr_sdk::credentials::Credentials;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Appended, Entry, Header, Logged, Node, Query, Session};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use crate::error::LogError;
use crate::index::{Files, Index, Line};
use crate::{LOG_FILE, surface};

/// How long an event that nobody flushes waits to be synced with those that follow it.
const SYNC_DELAY: Duration = Duration::from_millis(200);
/// A read of more bytes than this leaves the async threads.
const LONG_READ: u64 = 1 << 18;

pub struct Log {
    ctx: Context,
    pub header: Header,
    pub folder: Utf8PathBuf,
    pub files: Arc<Files>,
    state: Mutex<State>,
    /// The seq of the first event that is not known to be on the disk.
    synced: tokio::sync::Mutex<u64>,
    appended: Notify,
    announcing: tokio::sync::Mutex<()>,
}

struct State {
    index: Index,
    /// Why nothing can be appended. A failed write stays failed, so that the log has no gap.
    refusal: Option<Error>,
    unannounced: VecDeque<Arc<Logged>>,
}

impl Log {
    /// Reads a log without taking its lock.
    pub fn view(ctx: Context, folder: Utf8PathBuf) -> Result<Self> {
        let path = folder.join(LOG_FILE);
        let file = File::open(&path).map_err(LogError::reading(&path))?;
        let log = Self::load(ctx, folder, file)?;
        log.state.lock().refusal = Some(LogError::Closed(log.header.id.clone()).into());
        Ok(log)
    }

    /// Locks a log and readies its end for the next event.
    pub fn open(ctx: Context, folder: Utf8PathBuf) -> Result<Self> {
        let file = lock(&folder)?;
        let log = Self::load(ctx, folder, file)?;
        log.trim_tail().map_err(LogError::writing(&log.path()))?;
        Ok(log)
    }

    fn load(ctx: Context, folder: Utf8PathBuf, file: File) -> Result<Self> {
        let (mut header, index, files) = Index::load(folder.clone(), file)?;
        // A folder that was copied under another name is another session.
        header.id = folder.file_name().unwrap_or(&header.id).to_owned();
        Ok(Self {
            ctx,
            header,
            folder,
            files: Arc::new(files),
            state: Mutex::new(State { index, refusal: None, unannounced: VecDeque::new() }),
            synced: tokio::sync::Mutex::new(0),
            appended: Notify::new(),
            announcing: tokio::sync::Mutex::new(()),
        })
    }

    fn trim_tail(&self) -> std::io::Result<()> {
        let index = &mut self.state.lock().index;
        if self.files.own.metadata()?.len() > index.end {
            self.files.own.set_len(index.end)?;
        }
        let mut last = [0];
        self.files.own.read_exact_at(&mut last, index.end - 1)?;
        if last != *b"\n" {
            (&self.files.own).write_all(b"\n")?;
            index.end += 1;
        }
        Ok(())
    }

    fn path(&self) -> Utf8PathBuf {
        self.folder.join(LOG_FILE)
    }

    pub fn lines(&self, query: &Query) -> Vec<Line> {
        self.state.lock().index.select(query)
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().index.lines.is_empty()
    }

    /// Syncs each batch of events that nobody flushed. It sleeps while the log is idle.
    pub async fn keep_synced(self: Arc<Self>) -> Result<()> {
        // The first sync is the slowest, and a root's can overlap the rest of its start.
        if self.header.parent.is_none() {
            self.appended.notified().await;
            drop(self.sync().await);
        }
        loop {
            self.appended.notified().await;
            tokio::time::sleep(SYNC_DELAY).await;
            // Whoever appends next is told of a failure.
            if self.flush().await.is_err() {
                return Ok(());
            }
        }
    }

    pub async fn close(&self) -> Result<()> {
        let earlier =
            self.state.lock().refusal.replace(LogError::Closed(self.header.id.clone()).into());
        let synced = if earlier.is_none() { self.sync().await } else { Ok(()) };
        self.files.own.unlock()?;
        synced
    }

    fn write(&self, mut entry: Entry) -> Result<u64> {
        let mut state = self.state.lock();
        if let Some(refusal) = &state.refusal {
            return Err(refusal.clone());
        }
        let index = &mut state.index;
        let seq = index.next_seq();
        let refuse =
            |cause: &str| Code::InvalidArgs.error(format!("cannot log `{}`: {cause}", entry.kind));
        if entry.replaces.is_some() && entry.message.is_none() {
            return Err(refuse("it replaces a span, but has no message"));
        }
        if entry.sources.iter().any(|source| *source >= seq) {
            return Err(refuse("it cites an event that has not happened"));
        }
        let place = surface::place(&index.surface, |node| node.seq, entry.replaces)
            .map_err(|cause| refuse(&cause))?;
        entry.sources.extend(index.surface[place.clone()].iter().map(|node| node.seq));
        let mut cited = std::collections::HashSet::new();
        entry.sources.retain(|source| cited.insert(*source));

        let event = Logged::new(seq, crate::milliseconds(SystemTime::now()), entry);
        let mut line = serde_json::to_vec(&event)?;
        line.push(b'\n');
        if let Err(error) = (&self.files.own).write_all(&line) {
            let error = Error::from(LogError::writing(&self.path())(error));
            return Err(state.refusal.insert(error).clone());
        }
        index.push(&event.entry.kind, event.time, line.len());
        if let Some(message) = &event.entry.message {
            index.surface.splice(place, [Node::new(seq, message.clone())]);
        }
        state.unannounced.push_back(Arc::new(event));
        Ok(seq)
    }

    /// Whoever is announcing takes the others' events too. That keeps them in order, and lets a
    /// listener append.
    async fn announce(&self) {
        while !self.state.lock().unannounced.is_empty() {
            let Ok(_announcing) = self.announcing.try_lock() else { return };
            let next = self.state.lock().unannounced.pop_front();
            if let Some(event) = next {
                self.ctx.emit(Appended::new(&self.header.id, event)).await;
            }
        }
    }

    async fn sync(&self) -> Result<()> {
        let wanted = self.state.lock().index.next_seq();
        let mut synced = self.synced.lock().await;
        if *synced >= wanted {
            return Ok(());
        }
        let written = self.state.lock().index.next_seq();
        let (files, new_folder) = (self.files.clone(), (*synced == 0).then(|| self.folder.clone()));
        let sync = move || {
            files.own.sync_data()?;
            // The file's name, and its folder's, must last too.
            let mut folders = new_folder.iter().flat_map(|folder| folder.ancestors().take(2));
            folders.try_for_each(|folder| File::open(folder)?.sync_all())
        };
        if let Err(error) = spawn_blocking(sync).await? {
            let error = Error::from(LogError::writing(&self.path())(error));
            return Err(self.state.lock().refusal.insert(error).clone());
        }
        *synced = written;
        Ok(())
    }
}

/// Opens a session's log for appending, unless another process has it.
pub fn lock(folder: &Utf8Path) -> Result<File, LogError> {
    let path = folder.join(LOG_FILE);
    let file =
        OpenOptions::new().read(true).append(true).open(&path).map_err(LogError::writing(&path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            Err(LogError::InUse(folder.file_name().unwrap_or_default().into()))
        }
        Err(TryLockError::Error(error)) => Err(LogError::writing(&path)(error)),
    }
}

#[async_trait]
impl Session for Log {
    async fn header(&self) -> Result<Header> {
        Ok(self.header.clone())
    }

    async fn folder(&self) -> Result<Utf8PathBuf> {
        Ok(self.folder.clone())
    }

    async fn append(&self, entry: Entry) -> Result<u64> {
        let entry = match self.ctx.optional::<dyn Credentials>().await? {
            Some(credentials) => credentials.mask(entry).await?,
            None => entry,
        };
        let seq = self.write(entry)?;
        self.appended.notify_one();
        self.announce().await;
        Ok(seq)
    }

    async fn flush(&self) -> Result<()> {
        if let Some(refusal) = self.state.lock().refusal.clone() {
            return Err(refusal);
        }
        self.announce().await;
        self.sync().await
    }

    async fn surface(&self) -> Result<Vec<Node>> {
        Ok(self.state.lock().index.surface.clone())
    }

    async fn read(&self, query: Query) -> Result<Vec<Logged>> {
        let (lines, files) = (self.lines(&query), self.files.clone());
        let is_long =
            lines.iter().map(|line| line.bytes.end - line.bytes.start).sum::<u64>() > LONG_READ;
        let read =
            move || lines.iter().map(|line| files.read(line)).collect::<std::io::Result<_>>();
        let events = if is_long { spawn_blocking(read).await? } else { read() };
        Ok(events.map_err(LogError::reading(&self.path()))?)
    }
}
