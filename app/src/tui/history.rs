//! What the person has sent before, in this run and in earlier ones.

use std::collections::HashSet;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// The file is cut to this many entries once it has twice as many.
const KEPT: usize = 1000;
/// A longer entry is remembered for this run only.
const MAX_STORED_BYTES: usize = 8 * 1024;

pub struct History {
    path: Utf8PathBuf,
    workspace: Utf8PathBuf,
    /// Oldest first. The file is not read until they are needed.
    entries: Option<Vec<String>>,
    /// The entry in the editor, and the draft that it displaced.
    browsing: Option<(usize, String)>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    workspace: Utf8PathBuf,
    text: String,
}

impl History {
    pub fn new(home: &Utf8Path, workspace: &Utf8Path) -> Self {
        let (path, workspace) = (home.join("history.jsonl"), workspace.to_owned());
        Self { path, workspace, entries: None, browsing: None }
    }

    pub fn add(&mut self, text: &str) {
        self.browsing = None;
        if self.entries().last().is_some_and(|last| last == text) {
            return;
        }
        self.entries().push(text.to_owned());
        if text.len() <= MAX_STORED_BYTES
            && let Err(error) = self.store(text)
        {
            tracing::warn!(%error, "the history could not be written");
        }
    }

    /// The entry before or after the one in the editor. After the newest comes the draft.
    pub fn step(&mut self, is_back: bool, draft: String) -> Option<String> {
        let count = self.entries().len();
        let at = self.browsing.as_ref().map_or(count, |(at, _)| *at);
        let next = if is_back { at.checked_sub(1)? } else { at + 1 };
        if next >= count {
            return self.browsing.take().map(|(_, draft)| draft);
        }
        self.browsing.get_or_insert((next, draft)).0 = next;
        Some(self.entries()[next].clone())
    }

    /// The entries that hold a text in any case, the newest first and each once.
    pub fn search(&mut self, text: &str) -> Vec<String> {
        let (text, mut seen) = (text.to_lowercase(), HashSet::new());
        let found =
            self.entries().iter().rev().filter(|entry| entry.to_lowercase().contains(&text));
        found.filter(|entry| seen.insert(*entry)).cloned().collect()
    }

    fn entries(&mut self) -> &mut Vec<String> {
        self.entries.get_or_insert_with(|| {
            let entries = load(&self.path).into_iter().filter(|it| it.workspace == self.workspace);
            entries.map(|entry| entry.text).collect()
        })
    }

    fn store(&self, text: &str) -> io::Result<()> {
        let entry =
            Entry { version: VERSION, workspace: self.workspace.clone(), text: text.into() };
        let mut file = OpenOptions::new().create(true).append(true).mode(0o600).open(&self.path)?;
        // One write, so that two running copies cannot mix their lines.
        file.write_all((serde_json::to_string(&entry)? + "\n").as_bytes())
    }
}

fn load(path: &Utf8Path) -> Vec<Entry> {
    let bytes = std::fs::read(path).unwrap_or_default();
    let mut lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    if lines.len() > 2 * KEPT {
        lines.drain(..lines.len() - KEPT);
        drop(std::fs::write(path, lines.concat()));
    }
    let entries = lines.into_iter().filter_map(|line| serde_json::from_slice(line).ok());
    entries.filter(|entry: &Entry| entry.version == VERSION).collect()
}
