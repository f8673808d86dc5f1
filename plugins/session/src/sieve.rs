//! An index of every three characters in every original message, which tells a search what to read.
//!
//! Each search first brings it up to date, so a running session pays nothing for it. It knows logs
//! by inode, so one that many forks share is read once. It may name too much, and never too little.

mod reading;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, DirBuilder, File, Metadata};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};

use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Candidates;
use rusqlite::Connection;

use self::reading::{Indexed, fold};
use crate::{LOG_FILE, past};

/// Another layout gets another name.
const FILE: &str = "sessions-1.db";
/// A row of `grams` is a message. Its rowid is its log's id, followed by 32 bits of its seq.
const SCHEMA: &str = "
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS logs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, inode, size, modified, length, next_seq, mark);
    CREATE VIRTUAL TABLE IF NOT EXISTS grams USING fts5 (
        text, content = '', contentless_delete = 1, detail = none,
        tokenize = 'trigram case_sensitive 1');";
/// More of a long text would narrow it down no further.
const MAX_GRAMS: usize = 24;
/// An index that is cut short keeps what it had read up to the last of these.
const COMMIT_BYTES: u64 = 32 << 20;

/// A session, with its log's files. The last is its own.
pub struct Stored {
    id: String,
    files: Vec<(Utf8PathBuf, Metadata)>,
}

/// The sessions that have a log, as [`dashr_sdk::sessions::Sessions::sift`] orders them.
pub fn stored(sessions: &Utf8Path, ids: Vec<String>) -> Vec<Stored> {
    let find = |id: String| {
        let folder = sessions.join(&id);
        let found = |path: Utf8PathBuf| path.metadata().ok().map(|found| (path, found));
        let past = (0..).map_while(|part| found(past::file(&folder, part)));
        Some(Stored { id, files: past.chain([found(folder.join(LOG_FILE))?]).collect() })
    };
    let mut stored: Vec<_> = ids.into_iter().filter_map(find).collect();
    let modified = |it: &Stored| it.files.last().and_then(|(_, file)| file.modified().ok());
    let times: HashMap<_, _> = stored.iter().map(|it| (it.id.clone(), modified(it))).collect();
    stored.sort_by_cached_key(|Stored { id, .. }| {
        let mut parts = id.split('.');
        let root = parts.next().unwrap_or_default().to_owned();
        let numbers: Vec<_> = parts.map(|number| number.parse::<u64>().ok()).collect();
        (Reverse(times.get(&root).copied()), root, numbers)
    });
    stored
}

/// With a text of under three characters, or no index to be had, everything must be read.
pub fn sift(folder: &Utf8Path, stored: &[Stored], text: &str) -> Vec<Candidates> {
    let characters: Vec<_> = fold(text).trim().chars().collect();
    let grams = characters.windows(3).step_by(characters.len().div_ceil(MAX_GRAMS).max(1));
    let quoted = |gram| format!("\"{}\"", String::from_iter(gram).replace('"', "\"\""));
    let query = grams.map(quoted).collect::<Vec<_>>().join(" ");
    let search = |index: &Connection| candidates(index, stored, &query);
    let found = (!query.is_empty()).then(|| with_index(folder, search)).flatten();
    found.unwrap_or_else(|| stored.iter().map(|it| Candidates::new(&it.id)).collect())
}

/// Forgets the logs that are gone. If that is most of them, the index goes too.
pub fn sweep(folder: &Utf8Path, stored: &[Stored]) {
    if !folder.join(FILE).exists() {
        return;
    }
    let inodes: HashSet<_> = stored.iter().flat_map(|it| &it.files).map(|it| it.1.ino()).collect();
    with_index(folder, |index| {
        let (kept, gone): (Vec<_>, Vec<_>) =
            Indexed::all(index)?.into_iter().partition(|(inode, _)| inodes.contains(inode));
        let bytes = |logs: &[(u64, Indexed)]| logs.iter().map(|it| it.1.length).sum::<i64>();
        if bytes(&gone) >= bytes(&kept) {
            return Ok(fs::remove_file(folder.join(FILE))?);
        }
        index.execute_batch("BEGIN")?;
        gone.iter().try_for_each(|(_, log)| log.forget(index))?;
        Ok(index.execute_batch("COMMIT")?)
    });
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Fault {
    Index(#[from] rusqlite::Error),
    File(#[from] std::io::Error),
}

/// An index that fails is built again, once.
fn with_index<T>(folder: &Utf8Path, work: impl Fn(&Connection) -> Result<T, Fault>) -> Option<T> {
    DirBuilder::new().mode(0o700).recursive(true).create(folder).ok()?;
    let alone = File::open(folder).ok()?;
    alone.lock().ok()?;
    let attempt = || {
        let attempted =
            Connection::open(folder.join(FILE)).map_err(Fault::from).and_then(|index| {
                index.execute_batch(SCHEMA)?;
                work(&index)
            });
        attempted.inspect_err(|_| drop(fs::remove_file(folder.join(FILE)))).ok()
    };
    attempt().or_else(attempt)
}

fn candidates(
    index: &Connection,
    stored: &[Stored],
    query: &str,
) -> Result<Vec<Candidates>, Fault> {
    let (mut logs, mut uncommitted) = (Indexed::all(index)?, 0);
    index.execute_batch("BEGIN")?;
    for (path, file) in stored.iter().flat_map(|it| &it.files) {
        let log = logs.entry(file.ino()).or_default();
        uncommitted += log.catch_up(index, path, file)?;
        if uncommitted > COMMIT_BYTES {
            index.execute_batch("COMMIT; BEGIN")?;
            uncommitted = 0;
        }
    }
    index.execute_batch("COMMIT")?;

    let mut hits = HashMap::<i64, Vec<u64>>::new();
    let mut select = index.prepare("SELECT rowid FROM grams WHERE grams MATCH ?")?;
    for row in select.query_map([query], |row| row.get::<_, i64>(0))? {
        let row = row?;
        hits.entry(row >> 32).or_default().push(u64::from(row as u32));
    }
    let of_session = |Stored { id, files }: &Stored| {
        let logs = || files.iter().filter_map(|(_, file)| logs.get(&file.ino()));
        if !logs().all(Indexed::is_whole) {
            return Some(Candidates::new(id));
        }
        let seqs: BTreeSet<_> = logs().filter_map(|log| hits.get(&log.id)).flatten().collect();
        let seqs = Vec::from_iter(seqs.into_iter().copied());
        (!seqs.is_empty()).then(|| Candidates::new(id).with_seqs(seqs))
    };
    Ok(stored.iter().filter_map(of_session).collect())
}
