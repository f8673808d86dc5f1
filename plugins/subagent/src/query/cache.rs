//! The answers that `cache=True` keeps for a project: a file of JSON lines that only grows.
//!
//! Any number of launchers append to it. Only where each answer lies is held in memory.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Weak;

use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::OwnedMutexGuard;

use super::Question;

const VERSION: u32 = 1;

pub struct Cache {
    path: Utf8PathBuf,
    index: Arc<Mutex<Option<Index>>>,
    asking: Mutex<HashMap<Question, Weak<tokio::sync::Mutex<()>>>>,
}

struct Index {
    file: File,
    /// The start and the length of each question's first line.
    lines: HashMap<Question, (u64, usize)>,
    end: u64,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    question: String,
    text: String,
}

impl Cache {
    pub fn new(paths: &Paths) -> Self {
        let workspace = &paths.workspace;
        let project =
            workspace.ancestors().find(|it| it.join(".git").exists()).unwrap_or(workspace);
        let name = hex::encode(&Sha256::digest(project.as_str())[..8]);
        let path = paths.home.join(format!("answers/{name}.jsonl"));
        Self { path, index: Arc::default(), asking: Mutex::default() }
    }

    /// Waits until nobody else in this launch is asking a question, whose answer would do for both.
    pub async fn reserve(&self, question: Question) -> OwnedMutexGuard<()> {
        let lock = {
            let mut asking = self.asking.lock();
            if asking.len() == asking.capacity() {
                asking.retain(|_, lock| lock.strong_count() > 0);
            }
            let lock = asking.get(&question).and_then(Weak::upgrade).unwrap_or_default();
            asking.insert(question, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    pub async fn get(&self, question: Question) -> Result<Option<String>> {
        self.with_index(move |index| {
            index.catch_up()?;
            let Some(&(start, length)) = index.lines.get(&question) else { return Ok(None) };
            let mut line = vec![0; length];
            index.file.read_exact_at(&mut line, start)?;
            Ok(Some(serde_json::from_slice::<Line>(&line)?.text))
        })
        .await
    }

    pub async fn put(&self, question: Question, text: &str) -> Result<()> {
        let line = Line { version: VERSION, question: hex::encode(question), text: text.into() };
        // The first line end closes whatever a crash left half written.
        let line = format!("\n{}\n", serde_json::to_string(&line)?);
        self.with_index(move |index| index.file.write_all(line.as_bytes())).await
    }

    async fn with_index<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Index) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (index, path) = (self.index.clone(), self.path.clone());
        let working = tokio::task::spawn_blocking(move || match &mut *index.lock() {
            Some(index) => work(index),
            unopened => work(unopened.insert(Index::open(&path)?)),
        });
        working.await?.map_err(|error| {
            Code::Config.error(format!(
                "cannot use {}: {error}; mend that, or leave out `cache`",
                self.path
            ))
        })
    }
}

impl Index {
    fn open(path: &Utf8Path) -> io::Result<Self> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file =
            OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
        Ok(Self { file, lines: HashMap::new(), end: 0 })
    }

    /// Reads the whole lines that have been added, and passes over any that is damaged.
    fn catch_up(&mut self) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.end))?;
        let (mut reader, mut bytes) = (BufReader::new(&self.file), Vec::new());
        while reader.read_until(b'\n', &mut bytes)? > 0 && bytes.ends_with(b"\n") {
            let mut question = Question::default();
            if let Ok(line @ Line { version: VERSION, .. }) = serde_json::from_slice(&bytes)
                && hex::decode_to_slice(line.question, &mut question).is_ok()
            {
                self.lines.entry(question).or_insert((self.end, bytes.len()));
            }
            self.end += bytes.len() as u64;
            bytes.clear();
        }
        Ok(())
    }
}
