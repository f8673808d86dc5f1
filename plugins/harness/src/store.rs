//! The entries of one scope, kept in step with a journal that other processes also write.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::sync::OnceLock;

use dashr_sdk::harness::{Change, Entry, Reach};
use dashr_sdk::prelude::*;
use dashr_sdk::search::Terms;
use dashr_sdk::user::Notice;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::spawn_blocking;

use crate::journal::{Journal, News};

pub struct Store {
    ctx: Context,
    pub scope: Reach,
    path: Utf8PathBuf,
    contents: Arc<Mutex<Contents>>,
}

/// What the journal adds up to.
pub struct Contents {
    journal: Journal,
    /// By the number of the edit that last changed each.
    entries: BTreeMap<u64, Arc<Stored>>,
    numbers: HashMap<String, u64>,
    edits: u64,
}

pub struct Stored {
    pub entry: Entry,
    /// When it was last changed.
    pub time: u64,
    terms: OnceLock<Terms>,
}

/// The sole right, among all processes, to change a store.
pub struct Locked {
    pub contents: OwnedMutexGuard<Contents>,
    file: File,
}

impl Store {
    /// A store whose file is read when it is first needed, and made when it is first written.
    pub fn new(ctx: &Context, scope: Reach, path: Utf8PathBuf) -> Arc<Self> {
        let journal = Journal::new(path.clone());
        let contents =
            Contents { journal, entries: BTreeMap::new(), numbers: HashMap::new(), edits: 0 };
        Arc::new(Self { ctx: ctx.clone(), scope, path, contents: Arc::new(Mutex::new(contents)) })
    }

    /// The entries as they are now. What cannot be read is reported, and stops no session.
    pub async fn read(&self) -> Result<OwnedMutexGuard<Contents>> {
        let mut contents = self.contents.clone().lock_owned().await;
        if !contents.journal.is_stale() {
            return Ok(contents);
        }
        let (contents, faults) = spawn_blocking(move || {
            let faults = contents.journal.read().map(|news| contents.absorb(news));
            (contents, faults)
        })
        .await?;
        match faults {
            Ok(faults) => self.warn(&faults).await,
            Err(error) => {
                let text = format!("the harness store {} cannot be read: {error}", self.path);
                self.ctx.emit(Notice::warning(text)).await;
            }
        }
        Ok(contents)
    }

    pub async fn lock(&self) -> Result<Locked> {
        let mut contents = self.contents.clone().lock_owned().await;
        let locking = spawn_blocking(move || {
            let (file, news) = contents.journal.lock()?;
            Ok((contents.absorb(news), Locked { contents, file }))
        });
        let (faults, locked) =
            locking.await?.map_err(|error| cannot("write", &self.path, error))?;
        self.warn(&faults).await;
        Ok(locked)
    }

    /// Every change, oldest first. It is seldom wanted, so it is not kept in memory.
    pub async fn history(&self) -> Result<Vec<Change>> {
        let mut journal = Journal::new(self.path.clone());
        let news = spawn_blocking(move || journal.read()).await?;
        let news = news.map_err(|error| cannot("read", &self.path, error))?;
        self.warn(&news.faults).await;
        Ok(news.changes)
    }

    async fn warn(&self, faults: &[(usize, &str)]) {
        let Some((line, fault)) = faults.first() else { return };
        let others = match faults.len() - 1 {
            0 => String::new(),
            count => format!(", as are {count} later ones"),
        };
        let text = format!(
            "line {line} of the harness store {} {fault}. It is kept and skipped{others}",
            self.path
        );
        self.ctx.emit(Notice::warning(text)).await;
    }
}

impl Contents {
    pub fn get(&self, id: &str) -> Option<&Entry> {
        Some(&self.entries.get(self.numbers.get(id)?)?.entry)
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &Arc<Stored>> {
        self.entries.values().rev()
    }

    /// Applies the changes, and hands back the faults.
    fn absorb(&mut self, news: News) -> Vec<(usize, &'static str)> {
        if news.is_whole {
            self.entries.clear();
            self.numbers.clear();
        }
        for Change { time, edits, .. } in news.changes {
            for edit in edits {
                if let Some(number) = edit.entry().and_then(|it| self.numbers.remove(&it.id)) {
                    self.entries.remove(&number);
                }
                let Some(entry) = edit.after else { continue };
                self.edits += 1;
                self.numbers.insert(entry.id.clone(), self.edits);
                let stored = Stored { entry, time, terms: OnceLock::new() };
                // A session that adds thousands must not pay for them all at its next search.
                if !news.is_whole {
                    stored.terms();
                }
                self.entries.insert(self.edits, Arc::new(stored));
            }
        }
        news.faults
    }
}

impl Stored {
    pub fn terms(&self) -> &Terms {
        self.terms.get_or_init(|| match self.own_title() {
            Some(title) => Terms::of(&format!("{title} {}", self.entry.content)),
            None => Terms::of(&self.entry.content),
        })
    }

    /// Its title, unless that is just the start of its content.
    pub fn own_title(&self) -> Option<&str> {
        let Entry { title, content, .. } = &self.entry;
        (!content.starts_with(title.trim_end_matches('…'))).then_some(title)
    }
}

impl Locked {
    pub async fn commit(self, changes: Vec<Change>) -> Result<()> {
        let Self { mut contents, file } = self;
        spawn_blocking(move || {
            let appended = contents.journal.append(file, &changes);
            appended.map_err(|error| cannot("write", &contents.journal.path, error))?;
            contents.absorb(News { changes, ..News::default() });
            Ok(())
        })
        .await?
    }
}

fn cannot(verb: &str, path: &Utf8Path, error: std::io::Error) -> Error {
    Code::Failed.error(format!("cannot {verb} the harness store {path}: {error}"))
}
