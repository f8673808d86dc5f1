//! What a fork takes from its original.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use dashr_sdk::sessions::Query;

use crate::LOG_FILE;
use crate::log::Log;

/// Copies the events before a seq byte for byte, so that unknown ones pass through unchanged.
pub fn copy_events(original: &Log, before: Option<u64>, to: &mut impl Write) -> io::Result<()> {
    let lines = original.lines(&Query::new().with_before(before));
    let (Some(first), Some(last)) = (lines.first(), lines.last()) else { return Ok(()) };
    let mut file = File::open(original.folder.join(LOG_FILE))?;
    file.seek(SeekFrom::Start(first.bytes.start))?;
    io::copy(&mut file.take(last.bytes.end - first.bytes.start), to).map(drop)
}

/// Copies what plugins keep beside the log, such as the kernel's snapshot and the checkpoints.
pub fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, target) = (entry.file_type()?, to.join(entry.file_name()));
        let copied = match () {
            () if kind.is_dir() => copy_folder(&entry.path(), &target),
            () if kind.is_file() && entry.file_name() != LOG_FILE => {
                copy_file(&entry.path(), &target)
            }
            () => Ok(()),
        };
        // The original may be running, and remove a file that was listed a moment ago.
        copied.or_else(|error| {
            if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
        })?;
    }
    Ok(())
}

/// Keeps the file's time. By the time of its index, git tells which of the checkpoints' files may
/// have changed within the second in which it saw them.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let modified = from.metadata()?.modified()?;
    fs::copy(from, to)?;
    File::open(to)?.set_modified(modified)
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
