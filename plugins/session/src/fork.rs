//! What a fork takes from its original.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::DirEntryExt;
use std::path::Path;

use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Header, Query};

use crate::index::Line;
use crate::log::Log;
use crate::past::{self, Head};
use crate::{CACHE_FOLDER, LOG_FILE, SHARING_VERSION, UNFINISHED_FILE, VERSION};

/// How often a folder that keeps changing is gone over.
const MAX_PASSES: usize = 20;
/// Fewer bytes of events are copied, so that a fork of a fork of a fork has few files to open.
const WORTH_SHARING: u64 = 32 << 10;
/// No file in these folders is ever changed in place, so a fork can share it.
const SHARED_FOLDERS: [&str; 3] = ["kernel", "branch", "trunks"];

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
    let mut file = BufWriter::new(File::create(&unfinished)?);
    let lines = past.map(|past| past.log.lines(&Query::new().with_before(past.before)));
    let lines = lines.unwrap_or_default();
    let shared = past.map(|past| share(&past.log, &lines, folder)).transpose()?.unwrap_or_default();
    let copied = &lines[shared.last().map_or(0, |before| *before as usize)..];
    let mut head = Head { header: header.clone(), past: shared };
    head.header.version = if head.past.is_empty() { VERSION } else { SHARING_VERSION };
    file.write_all(format!("{}\n", serde_json::to_string(&head)?).as_bytes())?;
    if let Some(Past { log, has_folder, .. }) = past {
        // Byte for byte, so that unknown events pass through unchanged.
        for line in copied {
            let bytes = log.files.bytes(line)?;
            file.write_all(bytes.strip_suffix(b"\n").unwrap_or(&bytes))?;
            file.write_all(b"\n")?;
        }
        if *has_folder {
            copy_folder(log.folder.as_ref(), folder.as_ref(), Place::Top)?;
        }
    }
    file.flush()?;
    fs::rename(unfinished, folder.join(LOG_FILE))
}

/// Links the files that hold these events, less a short end. For each it returns the first seq
/// that it does not give.
fn share(original: &Log, lines: &[Line], folder: &Utf8Path) -> io::Result<Vec<u64>> {
    let (mut parts, mut copied) = (Vec::from_iter(lines.chunk_by(|a, b| a.part == b.part)), 0);
    let mut is_short = |part: &mut &[Line]| {
        copied += part.iter().map(|line| line.bytes.end - line.bytes.start).sum::<u64>();
        copied < WORTH_SHARING
    };
    while parts.pop_if(&mut is_short).is_some() {}
    let mut shared = Vec::new();
    for part in parts {
        // A power cut must not take from the original what the fork counts on.
        original.files.file(part[0].part).sync_data()?;
        let link = past::file(folder, shared.len());
        if fs::hard_link(original.files.path(part[0].part), link).is_err() {
            break;
        }
        shared.push(shared.last().unwrap_or(&0) + part.len() as u64);
    }
    Ok(shared)
}

/// Where in a session's folder something is.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    Shared,
    Other,
}

impl Place {
    /// The place of an entry here, unless a fork does not get it.
    fn of(self, name: &str) -> Option<Self> {
        match self {
            Self::Top if [LOG_FILE, CACHE_FOLDER].contains(&name) || past::is_file(name) => None,
            Self::Top if SHARED_FOLDERS.contains(&name) => Some(Self::Shared),
            Self::Top => Some(Self::Other),
            inside => Some(inside),
        }
    }
}

/// Copies what plugins keep beside the log, such as the kernel's snapshot and the checkpoints.
///
/// The original may be running, and replace a manifest along with the files that it names. So a
/// folder is gone over until it has the same entries, by inode, after a pass as before it.
fn copy_folder(from: &Path, to: &Path, place: Place) -> io::Result<()> {
    fs::create_dir_all(to)?;
    let mut listed = list(from)?;
    for _ in 0..MAX_PASSES {
        for name in listed.keys() {
            let Some(inner) = place.of(&name.to_string_lossy()) else { continue };
            let (source, target) = (from.join(name), to.join(name));
            let copied = source.symlink_metadata().and_then(|found| match () {
                () if found.is_dir() => copy_folder(&source, &target, inner),
                () if found.is_file() => copy_file(&source, &target, inner),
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

/// Keeps the file's time, by which a later pass knows the copy.
fn copy_file(from: &Path, to: &Path, place: Place) -> io::Result<()> {
    let stamp = |path: &Path| path.metadata().and_then(|it| Ok((it.len(), it.modified()?)));
    let original = stamp(from)?;
    if place != Place::Shared && stamp(to).is_ok_and(|copy| copy == original) {
        return Ok(());
    }
    // An earlier copy may be read-only.
    let _ = fs::remove_file(to);
    if place == Place::Shared && fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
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
        copy_folder(original.path(), fork.path(), Place::Top).unwrap();
        assert_eq!(fork.path().join("index").metadata().unwrap().modified().unwrap(), time);
    }
}
