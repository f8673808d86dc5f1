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
use crate::past::{self, Head};
use crate::{LOG_FILE, SHARING_VERSION, relocate, surface};

#[derive(Default)]
pub struct Index {
    pub lines: Vec<Line>,
    pub surface: Vec<Node>,
    /// Where the last whole line ends. Anything after it is a torn tail.
    pub end: u64,
    /// The number of the session's own file, which comes after those of its past.
    part: usize,
    kinds: HashSet<Arc<str>>,
}

#[derive(Clone)]
pub struct Line {
    pub kind: Arc<str>,
    pub time: u64,
    /// The number of its file, and where it is in that.
    pub part: usize,
    pub bytes: Range<u64>,
}

/// The files of one log, open and in order. The last is the session's own.
pub struct Files {
    pub folder: Utf8PathBuf,
    past: Vec<File>,
    pub own: File,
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
pub fn read_header(reader: &mut impl BufRead, path: &Utf8Path) -> Result<(Head, u64), LogError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line).map_err(LogError::reading(path))?;
    let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
    match serde_json::from_slice(json) {
        Ok(Versioned { version }) if version > SHARING_VERSION => {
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
    pub fn load(folder: Utf8PathBuf, own: File) -> Result<(Header, Self, Files), LogError> {
        let (path, mut reader) = (folder.join(LOG_FILE), BufReader::with_capacity(1 << 16, &own));
        let (Head { header, past }, start) = read_header(&mut reader, &path)?;
        let (mut index, mut surface, mut shared) = (Self::default(), Vec::new(), Vec::new());
        for before in past {
            let path = past::file(&folder, index.part);
            let file = File::open(&path).map_err(LogError::reading(&path))?;
            let mut reader = BufReader::with_capacity(1 << 16, &file);
            index.end = reader.skip_until(b'\n').map_err(LogError::reading(&path))? as u64;
            let lines = index.skim(&mut reader, &path, before, &mut surface)?;
            if index.next_seq() != before {
                return Err(damaged(&path, lines, format!("it ends before event {before}")));
            }
            shared.push(file);
            index.part += 1;
        }
        index.end = start;
        index.skim(&mut reader, &path, u64::MAX, &mut surface)?;
        let files = Files { folder, past: shared, own };
        for (seq, number) in surface {
            let line = &index.lines[seq as usize];
            let event = files.read(line).map_err(|it| damaged(&files.path(line.part), number, it));
            index.surface.extend(event?.entry.message.map(|message| Node::new(seq, message)));
        }
        Ok((header, index, files))
    }

    /// Notes the events of one file that come before a seq, and the numbers of the lines that are
    /// on the surface. It returns the number of the line at which it stopped.
    fn skim(
        &mut self,
        reader: &mut impl BufRead,
        path: &Utf8Path,
        before: u64,
        surface: &mut Vec<(u64, usize)>,
    ) -> Result<usize, LogError> {
        let (mut line, mut number) = (Vec::new(), 1);
        while self.next_seq() < before {
            number += 1;
            line.clear();
            if reader.read_until(b'\n', &mut line).map_err(LogError::reading(path))? == 0 {
                break;
            }
            if line.trim_ascii().is_empty() {
                self.end += line.len() as u64;
                continue;
            }
            let event: Skimmed = match serde_json::from_slice(&line) {
                Ok(event) => event,
                Err(_) if !line.ends_with(b"\n") => break,
                Err(cause) => return Err(damaged(path, number, cause)),
            };
            if event.seq != self.next_seq() {
                let cause = format!("it has event {} where {} belongs", event.seq, self.next_seq());
                return Err(damaged(path, number, cause));
            }
            if event.message.is_some() {
                let place = surface::place(surface, |(seq, _)| *seq, event.replaces);
                surface.splice(
                    place.map_err(|cause| damaged(path, number, cause))?,
                    [(event.seq, number)],
                );
            }
            self.push(&event.kind, event.time, line.len());
        }
        Ok(number)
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
        self.lines.push(Line { kind, time, part: self.part, bytes });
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

impl Files {
    pub fn file(&self, part: usize) -> &File {
        self.past.get(part).unwrap_or(&self.own)
    }

    pub fn path(&self, part: usize) -> Utf8PathBuf {
        let own = || self.folder.join(LOG_FILE);
        self.past.get(part).map_or_else(own, |_| past::file(&self.folder, part))
    }

    pub fn bytes(&self, line: &Line) -> std::io::Result<Vec<u8>> {
        let mut bytes = vec![0; (line.bytes.end - line.bytes.start) as usize];
        self.file(line.part).read_exact_at(&mut bytes, line.bytes.start).map(|()| bytes)
    }

    pub fn read(&self, line: &Line) -> std::io::Result<Logged> {
        let bytes = self.bytes(line)?;
        // Data can be written that is nested too deeply to be read.
        let mut event: Logged = serde_json::from_slice(&bytes).or_else(|_| {
            let Outline { seq, time, kind, message, replaces, sources } =
                serde_json::from_slice(&bytes)?;
            let entry = Entry::new(kind).with_message(message).with_replaces(replaces);
            serde_json::Result::Ok(Logged::new(seq, time, entry.with_sources(sources)))
        })?;
        if let Some(message) = &mut event.entry.message {
            relocate::message(message, &self.folder);
        }
        Ok(event)
    }
}
