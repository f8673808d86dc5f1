//! What a fork takes from its original.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirEntryExt;
use std::path::Path;

use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Header, Query};

use crate::log::Log;
use crate::{LOG_FILE, UNFINISHED_FILE};

/// How often a folder that keeps changing is gone over.
const MAX_PASSES: usize = 20;

/// The part of a session that a new one begins with.
#[derive(Clone)]
pub struct Past {
    pub log: Arc<Log>,
    /// The first seq to leave out.
    pub before: Option<u64>,
    pub has_folder: bool,
}

impl Past {
    /// When the first event that is left out happened.
    pub fn end(&self) -> Option<u64> {
        Some(self.log.lines(&Query::new().with_from(self.before?).with_limit(1)).first()?.time)
    }

    /// All of a child up to a moment, or nothing if it was started later.
    pub fn of_child(log: Arc<Log>, end: Option<u64>) -> Option<Self> {
        let is_late = |time: u64| end.is_some_and(|end| time > end);
        let before = log.lines(&Query::new()).iter().position(|line| is_late(line.time));
        let before = before.map(|seq| seq as u64);
        (!is_late(log.header.created)).then_some(Self { log, before, has_folder: true })
    }
}

/// Writes a new log under another name first, so that a session is either whole or absent.
pub fn write_log(folder: &Utf8Path, header: &Header, past: Option<&Past>) -> io::Result<()> {
    let unfinished = folder.join(UNFINISHED_FILE);
    let mut file = File::create(&unfinished)?;
    file.write_all(format!("{}\n", serde_json::to_string(header)?).as_bytes())?;
    if let Some(Past { log, before, has_folder }) = past {
        copy_events(log, *before, &mut file)?;
        if *has_folder {
            copy_folder(log.folder.as_ref(), folder.as_ref())?;
        }
    }
    fs::rename(unfinished, folder.join(LOG_FILE))
}

/// Copies the events before a seq byte for byte, so that unknown ones pass through unchanged.
fn copy_events(original: &Log, before: Option<u64>, to: &mut impl Write) -> io::Result<()> {
    let lines = original.lines(&Query::new().with_before(before));
    let (Some(first), Some(last)) = (lines.first(), lines.last()) else { return Ok(()) };
    let mut file = File::open(original.folder.join(LOG_FILE))?;
    file.seek(SeekFrom::Start(first.bytes.start))?;
    io::copy(&mut file.take(last.bytes.end - first.bytes.start), to).map(drop)
}

/// Copies what plugins keep beside the log, such as the kernel's snapshot and the checkpoints.
///
/// The original may be running, and replace a manifest along with the files that it names. So a
/// folder is gone over until it has the same entries, by inode, after a pass as before it.
fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    let mut listed = list(from)?;
    for _ in 0..MAX_PASSES {
        for name in listed.keys() {
            let (source, target) = (from.join(name), to.join(name));
            let copied = source.symlink_metadata().and_then(|found| match () {
                () if found.is_dir() => copy_folder(&source, &target),
                () if found.is_file() && name != LOG_FILE => copy_file(&source, &target),
                () => Ok(()),
            });
            copied.or_else(
                |it| if it.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(it) },
            )?;
        }
        let now = list(from)?;
        if std::mem::replace(&mut listed, now) == listed {
            break;
        }
    }
    Ok(())
}

fn list(folder: &Path) -> io::Result<BTreeMap<OsString, u64>> {
    fs::read_dir(folder)?.map(|entry| entry.map(|it| (it.file_name(), it.ino()))).collect()
}

/// Keeps the file's time. By the time of its index, git tells which of the checkpoints' files may
/// have changed within the second in which it saw them.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let stamp = |path: &Path| path.metadata().and_then(|it| Ok((it.len(), it.modified()?)));
    let original = stamp(from)?;
    if stamp(to).is_ok_and(|copy| copy == original) {
        return Ok(());
    }
    // An earlier copy may be read-only.
    let _ = fs::remove_file(to);
    fs::copy(from, to)?;
    File::open(to)?.set_modified(original.1)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn a_copy_keeps_its_time() {
        let (original, fork) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let time = UNIX_EPOCH + Duration::new(1_000_000_000, 5_000);
        File::create(original.path().join("index")).unwrap().set_modified(time).unwrap();
        copy_folder(original.path(), fork.path()).unwrap();
        assert_eq!(fork.path().join("index").metadata().unwrap().modified().unwrap(), time);
    }
}
