//! A session's own part of its checkpoints: each state that the files were seen in, and whose
//! doing it was.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::time::SystemTime;

use dashr_sdk::checkpoints::Checkpoint;
use dashr_sdk::prelude::*;

use crate::legacy;
use crate::objects::Id;

pub const FOLDER: &str = "checkpoints";
const FILE: &str = "journal.jsonl";
const VERSION: u32 = 1;

pub struct Journal {
    /// The session's `checkpoints/`.
    pub folder: Utf8PathBuf,
    pub entries: Vec<Entry>,
    /// Where the last whole line ends.
    length: u64,
    /// Whether this launch wrote the last entry.
    is_current: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub id: u64,
    pub time: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Occasion>,
    /// A line leaves these two out if they are as in the line before.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub workspace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tree: String,
    /// Who made the changes since the entry before.
    pub by: Author,
    /// Whether the session may be changing files from here on.
    pub busy: bool,
    /// The length of git's log of `HEAD`.
    pub reflog: u64,
    /// What tools have changed since the entry before, in places that no checkpoint holds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub beyond: Vec<String>,
}

/// What a checkpoint precedes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Occasion {
    Turn(u64),
    Call(String),
    Restore,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Author {
    Session,
    Others,
    /// The launcher died before it could look.
    #[default]
    Unknown,
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
}

impl Entry {
    /// Nothing, for a tree in the git store of 0.1.0.
    pub fn root(&self) -> Option<Id> {
        hex::decode(&self.tree).ok()?.try_into().ok()
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let turn = if let Some(Occasion::Turn(turn)) = self.before { Some(turn) } else { None };
        Checkpoint::new(self.id, self.time).with_turn(turn)
    }
}

impl Journal {
    pub fn read(folder: Utf8PathBuf) -> Result<Self> {
        let earlier = legacy::entries(&folder)?;
        let mut journal = Self::read_own(folder)?;
        journal.entries.splice(..0, earlier);
        Ok(journal)
    }

    /// The journal without the checkpoints that 0.1.0 recorded.
    pub fn read_own(folder: Utf8PathBuf) -> Result<Self> {
        let path = folder.join(FILE);
        let bytes = match fs::read(&path) {
            Err(it) if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Vec::new()
            }
            read => read.map_err(|error| Error::from(error).context(&path))?,
        };
        let length = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        let damaged = |error: serde_json::Error| {
            Code::Failed.error(format!("{path} is damaged ({error}); remove it to start afresh"))
        };
        let mut lines = bytes[..length].split_inclusive(|byte| *byte == b'\n');
        let header = lines.next().map(serde_json::from_slice::<Header>).transpose();
        if header.map_err(damaged)?.is_some_and(|header| header.version > VERSION) {
            return Err(Code::Failed.error(format!("{path} is from a newer dashr; upgrade")));
        }
        let mut entries: Vec<Entry> = Vec::new();
        for line in lines {
            let mut entry: Entry = serde_json::from_slice(line).map_err(damaged)?;
            if let Some(last) = entries.last() {
                let fields =
                    [(&mut entry.tree, &last.tree), (&mut entry.workspace, &last.workspace)];
                fields
                    .into_iter()
                    .filter(|it| it.0.is_empty())
                    .for_each(|it| it.0.clone_from(it.1));
            }
            entries.push(entry);
        }
        Ok(Self { folder, entries, length: length as u64, is_current: false })
    }

    pub fn find(&self, id: u64) -> Result<&Entry> {
        let found = self.entries.iter().find(|entry| entry.id == id);
        found.ok_or_else(|| Code::NotFound.error(format!("this session has no checkpoint {id}")))
    }

    /// Whose the changes since the last entry are.
    pub fn author(&self) -> Author {
        match self.entries.last().is_some_and(|last| last.busy) {
            true if self.is_current => Author::Session,
            true => Author::Unknown,
            false => Author::Others,
        }
    }

    /// Numbers an entry and writes it, unless it says nothing new.
    pub fn add(&mut self, mut entry: Entry) -> Result<()> {
        let last = self.entries.last();
        let is_news = |last: &Entry| {
            (&last.tree, last.busy, last.reflog) != (&entry.tree, entry.busy, entry.reflog)
                || entry.by == Author::Unknown
        };
        if entry.before.is_none() && entry.beyond.is_empty() && !last.is_none_or(is_news) {
            return Ok(());
        }
        entry.id = last.map_or(0, |last| last.id).checked_add(1).ok_or_else(|| {
            Code::Failed.error(format!("{} is damaged; remove it to start afresh", self.folder))
        })?;
        entry.time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let (mut line, mut text) = (entry.clone(), String::new());
        match last.filter(|_| self.length > 0) {
            Some(last) => {
                let fields = [(&mut line.tree, &last.tree), (&mut line.workspace, &last.workspace)];
                fields.into_iter().filter(|it| it.0 == it.1).for_each(|it| it.0.clear());
            }
            None => {
                fs::create_dir_all(&self.folder)?;
                let header = serde_json::to_string(&Header { version: VERSION })? + "\n";
                text.extend((self.length == 0).then_some(header));
            }
        }
        text += &(serde_json::to_string(&line)? + "\n");
        let mut file = File::options().append(true).create(true).open(self.folder.join(FILE))?;
        if file.metadata()?.len() > self.length {
            file.set_len(self.length)?;
        }
        file.write_all(text.as_bytes())?;
        if matches!(entry.before, Some(Occasion::Turn(_) | Occasion::Restore)) {
            file.sync_data()?;
        }
        (self.length, self.is_current) = (self.length + text.len() as u64, true);
        self.entries.push(entry);
        Ok(())
    }
}
