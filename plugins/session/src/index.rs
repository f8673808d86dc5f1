//! Where each event of a log lies. Only the surface's messages are kept in memory.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Entry, Header, Logged, Node, Query, Span};
use serde::de::IgnoredAny;

use crate::error::LogError;
use crate::{VERSION, relocate, surface};

#[derive(Default)]
pub struct Index {
    pub lines: Vec<Line>,
    pub surface: Vec<Node>,
    /// Where the last whole line ends. Anything after it is a torn tail.
    pub end: u64,
    kinds: HashSet<Arc<str>>,
}

#[derive(Clone)]
pub struct Line {
    pub kind: Arc<str>,
    pub time: u64,
    pub bytes: Range<u64>,
}

/// As much of an event as indexing needs.
#[derive(Deserialize)]
struct Skimmed<'a> {
    seq: u64,
    #[serde(default)]
    time: u64,
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    message: Option<IgnoredAny>,
    replaces: Option<Span>,
}

/// An event without its data.
#[derive(Deserialize)]
struct Outline {
    seq: u64,
    time: u64,
    #[serde(rename = "type")]
    kind: String,
    message: Option<Arc<Message>>,
    replaces: Option<Span>,
    #[serde(default)]
    sources: Vec<u64>,
}

/// Reads the first line, and returns its length too.
pub fn read_header(reader: &mut impl BufRead, path: &Utf8Path) -> Result<(Header, u64), LogError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line).map_err(LogError::reading(path))?;
    let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
    match serde_json::from_slice(json) {
        Ok(Versioned { version }) if version > VERSION => {
            Err(LogError::TooNew { path: path.into(), version })
        }
        _ => Ok((
            serde_json::from_slice(json).map_err(|cause| damaged(path, 1, cause))?,
            line.len() as u64,
        )),
    }
}

fn damaged(path: &Utf8Path, line: usize, cause: impl ToString) -> LogError {
    // serde_json counts lines within the one line that it was given.
    let cause = cause.to_string().replace(" at line 1 column", " at column");
    LogError::Damaged { path: path.to_owned(), line, cause }
}

impl Index {
    /// Reads a log. A last line that was cut short is left out, and any other fault is damage.
    pub fn load(file: &File, path: &Utf8Path) -> Result<(Header, Self), LogError> {
        let mut reader = BufReader::with_capacity(1 << 16, file);
        let (header, end) = read_header(&mut reader, path)?;
        let mut index = Self { end, ..Self::default() };
        let mut surface: Vec<(u64, usize)> = Vec::new();
        let mut line = Vec::new();
        for number in 2.. {
            line.clear();
            if reader.read_until(b'\n', &mut line).map_err(LogError::reading(path))? == 0 {
                break;
            }
            if line.trim_ascii().is_empty() {
                index.end += line.len() as u64;
                continue;
            }
            let event: Skimmed = match serde_json::from_slice(&line) {
                Ok(event) => event,
                Err(_) if !line.ends_with(b"\n") => break,
                Err(cause) => return Err(damaged(path, number, cause)),
            };
            if event.seq != index.next_seq() {
                let cause =
                    format!("it has event {} where {} belongs", event.seq, index.next_seq());
                return Err(damaged(path, number, cause));
            }
            if event.message.is_some() {
                let place = surface::place(&surface, |(seq, _)| *seq, event.replaces);
                surface.splice(
                    place.map_err(|cause| damaged(path, number, cause))?,
                    [(event.seq, number)],
                );
            }
            index.push(&event.kind, event.time, line.len());
        }
        for (seq, number) in surface {
            let event = index.lines[seq as usize].read(file, path);
            let message = event.map_err(|cause| damaged(path, number, cause))?.entry.message;
            index.surface.extend(message.map(|message| Node::new(seq, message)));
        }
        Ok((header, index))
    }

    pub fn next_seq(&self) -> u64 {
        self.lines.len() as u64
    }

    /// Notes a line that has been written at the end.
    pub fn push(&mut self, kind: &str, time: u64, length: usize) {
        let kind = self.kinds.get(kind).cloned().unwrap_or_else(|| kind.into());
        self.kinds.insert(kind.clone());
        let bytes = self.end..self.end + length as u64;
        self.end = bytes.end;
        self.lines.push(Line { kind, time, bytes });
    }

    pub fn select(&self, query: &Query) -> Vec<Line> {
        let range = query.from..query.before.unwrap_or(u64::MAX).min(self.next_seq());
        let seqs: Box<dyn DoubleEndedIterator<Item = u64>> = match query.seqs.clone() {
            Some(mut seqs) => {
                seqs.sort_unstable();
                seqs.dedup();
                Box::new(seqs.into_iter().filter(move |seq| range.contains(seq)))
            }
            None => Box::new(range),
        };
        let is_wanted = |line: &&Line| {
            query.types.is_empty() || query.types.iter().any(|it| **it == *line.kind)
        };
        let lines = seqs.map(|seq| &self.lines[seq as usize]).filter(is_wanted).cloned();
        let limit = query.limit.unwrap_or(usize::MAX);
        if !query.newest {
            return lines.take(limit).collect();
        }
        let mut newest: Vec<_> = lines.rev().take(limit).collect();
        newest.reverse();
        newest
    }
}

impl Line {
    /// The event, from the log that is open as `file`.
    pub fn read(&self, file: &File, log: &Utf8Path) -> std::io::Result<Logged> {
        let mut bytes = vec![0; (self.bytes.end - self.bytes.start) as usize];
        file.read_exact_at(&mut bytes, self.bytes.start)?;
        // Data can be written that is nested too deeply to be read.
        let mut event: Logged = serde_json::from_slice(&bytes).or_else(|_| {
            let Outline { seq, time, kind, message, replaces, sources } =
                serde_json::from_slice(&bytes)?;
            let entry = Entry::new(kind).with_message(message).with_replaces(replaces);
            serde_json::Result::Ok(Logged::new(seq, time, entry.with_sources(sources)))
        })?;
        if let (Some(message), Some(folder)) = (&mut event.entry.message, log.parent()) {
            relocate::message(message, folder);
        }
        Ok(event)
    }
}
