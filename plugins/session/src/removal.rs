//! Removing sessions, and freeing what only they used. Either can be cut short at any point.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use dashr_sdk::prelude::*;

use crate::error::LogError;
use crate::index::read_header;
use crate::{LOG_FILE, log, past};

/// A session's folder is renamed to start with this, which is the moment at which it is gone.
const GONE: &str = ".gone-";
/// A folder that has had no log for this long is what a crash left of a new session.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

/// A log that forks share.
struct Shared {
    path: Utf8PathBuf,
    links: u64,
    /// The most events that any of them takes from it.
    events: u64,
}

pub fn remove(sessions: &Utf8Path, id: &str) -> Result<(), LogError> {
    let (folder, gone) = (sessions.join(id), sessions.join(format!("{GONE}{id}")));
    let _unused = log::lock(&folder)?;
    let removing = || {
        remove_all(&gone)?;
        fs::rename(&folder, &gone)?;
        remove_children(sessions, id)?;
        // The name stays until a sweep has looked for children after a gap in their numbers.
        remove_all(&gone)?;
        fs::create_dir_all(&gone)
    };
    removing().map_err(LogError::writing(&folder))
}

pub fn sweep(sessions: &Utf8Path, chunks: &Utf8Path) -> io::Result<()> {
    let all = names(sessions)?;
    for id in all.iter().filter_map(|name| name.strip_prefix(GONE)) {
        finish(sessions, id, &all)?;
    }
    let mut shared = HashMap::new();
    for folder in names(sessions)?.iter().map(|name| sessions.join(name)) {
        if is_abandoned(&folder) {
            remove_all(&folder)?;
        } else if past::file(&folder, 0).exists() {
            // A link that is not counted keeps its log whole.
            let _ = count_links(&folder, &mut shared);
        }
    }
    shared.values().try_for_each(cut)?;
    // Each user of a chunk has a hard link to it.
    for chunk in names(chunks)?.iter().map(|name| chunks.join(name)) {
        if chunk.symlink_metadata().is_ok_and(|it| it.is_file() && it.nlink() == 1) {
            tolerating_absence(fs::remove_file(chunk))?;
        }
    }
    Ok(())
}

pub fn names(folder: &Utf8Path) -> io::Result<Vec<String>> {
    match folder.read_dir_utf8() {
        Ok(entries) => Ok(entries.flatten().map(|entry| entry.file_name().to_owned()).collect()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// Goes by their numbers, as pruning thousands of sessions must not list them all for each.
fn remove_children(sessions: &Utf8Path, id: &str) -> io::Result<()> {
    let ids = (1..).map(|number| format!("{id}.{number}"));
    for child in ids.take_while(|child| sessions.join(child).exists()) {
        remove_children(sessions, &child)?;
        remove_all(&sessions.join(child))?;
    }
    Ok(())
}

/// Deletes the descendants of a session that is gone, and then what is left of it.
fn finish(sessions: &Utf8Path, id: &str, names: &[String]) -> io::Result<()> {
    // A child's number can have been given again.
    if !sessions.join(id).exists() {
        let below = format!("{id}.");
        let mut descendants = names.iter().filter(|name| name.starts_with(&below));
        descendants.try_for_each(|name| remove_all(&sessions.join(name)))?;
    }
    remove_all(&sessions.join(format!("{GONE}{id}")))
}

fn is_abandoned(folder: &Utf8Path) -> bool {
    let age = |file: &str| folder.join(file).metadata().ok()?.modified().ok()?.elapsed().ok();
    age(crate::UNFINISHED_FILE).is_some_and(|age| age > ABANDONED)
        && !folder.join(LOG_FILE).exists()
}

fn count_links(folder: &Utf8Path, shared: &mut HashMap<u64, Shared>) -> Result<()> {
    let (log, mut from) = (folder.join(LOG_FILE), 0);
    let (head, _) = read_header(&mut BufReader::new(File::open(&log)?), &log)?;
    for (part, before) in head.past.into_iter().enumerate() {
        let path = past::file(folder, part);
        let log = shared.entry(path.metadata()?.ino());
        let log = log.or_insert(Shared { path, links: 0, events: 0 });
        (log.links, log.events) = (log.links + 1, log.events.max(before.saturating_sub(from)));
        from = before;
    }
    Ok(())
}

/// Once a log's own session is gone, so is all of it that no fork took.
fn cut(Shared { path, links, events }: &Shared) -> io::Result<()> {
    let cutting = || {
        let file = File::options().read(true).write(true).open(path)?;
        if file.metadata()?.nlink() != *links {
            return Ok(());
        }
        let (mut reader, mut line) = (BufReader::new(&file), Vec::new());
        let (mut end, mut left) = (reader.skip_until(b'\n')? as u64, *events);
        while left > 0 && reader.read_until(b'\n', &mut line)? > 0 {
            end += line.len() as u64;
            left -= u64::from(!line.trim_ascii().is_empty());
            line.clear();
        }
        if end < file.metadata()?.len() { file.set_len(end) } else { Ok(()) }
    };
    tolerating_absence(cutting())
}

fn remove_all(folder: &Utf8Path) -> io::Result<()> {
    tolerating_absence(fs::remove_dir_all(folder))
}

/// Another sweep may be at work.
fn tolerating_absence(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
