//! Adds to the index what a log has gained.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};

use dashr_sdk::compaction::transcribe;
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use rusqlite::{Connection, Result, params};
use serde::de::IgnoredAny;

use crate::index::read_header;

const MARK_BYTES: i64 = 256;

/// What the index has of one file.
#[derive(Default)]
pub struct Indexed {
    pub id: i64,
    /// The file, as it was when it was last read.
    size: i64,
    modified: i64,
    /// How far it is indexed. That is short of its size if a line is torn or damaged.
    pub length: i64,
    next_seq: Option<u32>,
    /// A hash of both ends of that part, which tells a log that has grown from another.
    mark: i64,
}

#[derive(Deserialize)]
struct Event {
    seq: u32,
    message: Option<Message>,
    replaces: Option<IgnoredAny>,
}

impl Indexed {
    /// By inode.
    pub fn all(index: &Connection) -> Result<HashMap<u64, Self>> {
        let mut select =
            index.prepare("SELECT inode, id, size, modified, length, next_seq, mark FROM logs")?;
        let rows = select.query_map([], |row| {
            let (inode, id, size, modified, length, next_seq, mark): (i64, _, _, _, _, _, _) =
                row.try_into()?;
            Ok((inode as u64, Self { id, size, modified, length, next_seq, mark }))
        });
        rows?.collect()
    }

    pub fn is_whole(&self) -> bool {
        self.length > 0 && self.length >= self.size
    }

    pub fn forget(&self, index: &Connection) -> Result<()> {
        let rows = [self.id << 32, (self.id + 1) << 32];
        index.execute("DELETE FROM grams WHERE rowid >= ? AND rowid < ?", rows)?;
        index.execute("DELETE FROM logs WHERE id = ?", [self.id]).map(drop)
    }

    /// It returns how many bytes it has read.
    pub fn catch_up(&mut self, index: &Connection, path: &Utf8Path, now: &Metadata) -> Result<u64> {
        let (size, modified) = (now.len() as i64, now.mtime() << 30 | now.mtime_nsec());
        if (self.size, self.modified) == (size, modified) {
            return Ok(0);
        }
        let file = File::open(path).ok();
        let mark = |length| file.as_ref().and_then(|file| mark(file, length));
        if self.id > 0 && (size <= self.size || mark(self.length) != Some(self.mark)) {
            std::mem::take(self).forget(index)?;
        }
        if self.id == 0 {
            index.execute("INSERT INTO logs DEFAULT VALUES", [])?;
            self.id = index.last_insert_rowid();
        }
        let known = self.length;
        file.as_ref().map_or(Ok(()), |file| self.read(index, file, path))?;
        (self.size, self.modified) = (size, modified);
        self.mark = mark(self.length).unwrap_or_default();
        let Self { id, length, next_seq, mark, .. } = *self;
        index.execute(
            "REPLACE INTO logs VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![id, now.ino() as i64, size, modified, length, next_seq, mark],
        )?;
        Ok((length - known) as u64)
    }

    /// It stops at the first line that is not in order. Whoever reads the log then names the fault.
    fn read(&mut self, index: &Connection, file: &File, path: &Utf8Path) -> Result<()> {
        let mut reader = BufReader::with_capacity(1 << 16, file);
        let start = match self.length {
            0 => read_header(&mut reader, path).ok().map(|(_, length)| length),
            length => reader.seek(SeekFrom::Start(length as u64)).ok(),
        };
        let Some(start) = start else { return Ok(()) };
        self.length = start as i64;
        let mut insert = index.prepare("INSERT INTO grams (rowid, text) VALUES (?, ?)")?;
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            if !line.trim_ascii().is_empty() {
                let event = serde_json::from_slice::<Event>(&line).ok();
                let is_next = |it: &Event| self.next_seq.is_none_or(|seq| seq == it.seq);
                let Some(event) = event.filter(|it| is_next(it) && it.seq < u32::MAX) else {
                    break;
                };
                if let (Some(message), None) = (&event.message, event.replaces) {
                    let row = self.id << 32 | i64::from(event.seq);
                    insert.execute((row, fold(&transcribe(message))))?;
                }
                self.next_seq = Some(event.seq + 1);
            }
            self.length += line.len() as i64;
            line.clear();
        }
        Ok(())
    }
}

fn mark(file: &File, length: i64) -> Option<i64> {
    let (mut hasher, mut bytes) = (DefaultHasher::new(), vec![0; length.min(MARK_BYTES) as usize]);
    for start in [0, length as u64 - bytes.len() as u64] {
        file.read_exact_at(&mut bytes, start).ok()?;
        bytes.hash(&mut hasher);
    }
    Some(hasher.finish() as i64)
}

/// Makes texts equal that differ only in letter case, or in the kind and length of white space.
pub fn fold(text: &str) -> String {
    fn only(mut letters: impl ExactSizeIterator<Item = char>, original: char) -> char {
        if letters.len() == 1 { letters.next().unwrap_or(original) } else { original }
    }
    let mut folded = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_whitespace() || character == '\0' {
            folded.extend((!folded.ends_with(' ')).then_some(' '));
        } else if character.is_ascii() {
            folded.push(character.to_ascii_lowercase());
        } else {
            // By way of the capital, as `ς` and `σ` share one.
            let capital = only(character.to_uppercase(), character);
            folded.push(only(capital.to_lowercase(), capital));
        }
    }
    folded
}
