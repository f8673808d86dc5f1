//! Changes a file's content and nothing else about it, one launcher at a time.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::time::{Duration, Instant};

use dashr_sdk::fs::{Edit, Edited, Written};
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Place;
use dashr_sdk::text;
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{AccessFlags, UnlinkatFlags, faccessat, unlinkat};
use xattr::FileExt as _;

use super::disk::{self, DIRECT, MAX_WHOLE_BYTES, Version};
use super::{format, replace};

/// Another launcher holds a file for a moment. Any other program may hold it for good.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(2);
const MAX_EDITS: usize = 1_000;
const MAX_DIFF_BYTES: usize = 20_000;
/// A write of more than this is data, and nobody will read its diff.
const MAX_COMPARED_BYTES: usize = 256 << 10;

/// A path to write, and the file that is there now, which is locked.
pub struct Target {
    place: Place,
    old: Option<File>,
}

impl Target {
    /// The lock is on the file itself, so it holds by whatever link the file is named.
    pub fn lock(place: Place) -> Result<Self> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let file = match disk::try_open(&place) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return Ok(Self { place, old: None });
                }
                opened => opened.map_err(|error| disk::explain(&place, error))?,
            };
            let is_free = !matches!(file.try_lock(), Err(TryLockError::WouldBlock));
            // Whoever had the lock last may have put another file in this one's place.
            let now = place.reach().symlink_metadata().map(|it| it.ino());
            if is_free && now.ok() == Some(file.metadata()?.ino()) {
                return Ok(Self { place, old: Some(file) });
            }
            std::thread::sleep(PAUSE);
        }
        let path = place.path;
        Err(Code::Failed.error(format!("another program keeps {path} locked; try when it is done")))
    }

    /// With `expected`, a file that has another version is left as it is.
    pub fn write(self, text: &str, expected: Option<&str>) -> Result<Written> {
        let path = self.place.path.clone();
        let mut old = Vec::new();
        if let Some(file) = &self.old {
            if file.metadata()?.len() <= MAX_WHOLE_BYTES {
                old = disk::read_whole(file, &path, MAX_WHOLE_BYTES)?;
            }
            let mut version = Version::of_file(file)?;
            version.add(&old);
            if expected.is_some_and(|expected| expected != version.finish()) {
                return Err(Code::Conflict.error(format!(
                    "{path} has changed since you read it, so nothing was written; read it again \
                     and keep those changes, or use edit"
                )));
            }
        }
        let new = match text::decode(&old) {
            Ok(old_text) => format::encode_like(&old, &format::end_lines_like(&old_text, text)),
            Err(_) => text.into(),
        };
        let (is_new, version) = (self.old.is_none(), self.save(&new)?);
        let diff = (old.len().max(new.len()) <= MAX_COMPARED_BYTES).then(|| diff(&old, &new));
        Ok(Written::new(path, is_new).with_version(version).with_diff(diff))
    }

    pub fn edit(self, edits: &[Edit]) -> Result<Edited> {
        let path = self.place.path.clone();
        if edits.len() > MAX_EDITS {
            return Err(Code::TooLarge.error("that is over 1,000 edits; write the whole file"));
        }
        let missing = || disk::explain(&self.place, io::ErrorKind::NotFound.into());
        let old = disk::read_whole(self.old.as_ref().ok_or_else(missing)?, &path, MAX_WHOLE_BYTES)?;
        let (mut new, mut total) = (old.clone(), 0);
        for (index, edit) in edits.iter().enumerate() {
            let number = (edits.len() > 1).then_some(index + 1);
            let (edited, count) = replace::apply(&new, edit).map_err(|it| it.at(&path, number))?;
            (new, total) = (edited, total + count);
        }
        let version = self.save(&new)?;
        let edited = Edited::new(path, total, diff(&old, &new)).with_version(version);
        Ok(edited.with_old_version(Version::of_bytes(&old)))
    }

    /// Gives the file this content, or leaves it as it was. Returns its version, and unlocks it.
    fn save(self, content: &[u8]) -> Result<String> {
        let save = || {
            let (folder, name) = disk::locate(&self.place, true)?;
            let Some(old) = &self.old else {
                return replace_with_draft(&folder, name, content, None);
            };
            // Renaming would succeed over a file that its owner has made read-only.
            faccessat(&folder, name, AccessFlags::W_OK, AtFlags::empty())?;
            if old.metadata()?.nlink() == 1
                && let Ok(replaced) = replace_with_draft(&folder, name, content, Some(old))
            {
                return Ok(replaced);
            }
            // It has other names, is a mount point, or has an owner that we cannot give a new file.
            overwrite(
                openat(&folder, name, DIRECT | OFlag::O_WRONLY, Mode::empty())?.into(),
                content,
            )
        };
        let file =
            save().map_err(|it| disk::explain(&self.place, it).context("nothing was written"))?;
        let mut version = Version::of_file(&file)?;
        version.add(content);
        Ok(version.finish())
    }
}

/// No reader sees a part of the content, and no crash leaves one.
fn replace_with_draft(
    folder: &OwnedFd,
    name: &str,
    content: &[u8],
    old: Option<&File>,
) -> io::Result<File> {
    let draft = format!(".dashr-{:016x}.tmp", fastrand::u64(..));
    let mode = Mode::from_bits_truncate(if old.is_some() { 0o600 } else { 0o666 });
    let flags = DIRECT | OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
    let mut file = File::from(openat(folder, &*draft, flags, mode)?);
    let mut place = || {
        file.write_all(content)?;
        if let Some(old) = old {
            copy_attributes(old, &old.metadata()?, &file)?;
            // Otherwise a power cut could leave neither the old content nor the new.
            file.sync_data()?;
        }
        io::Result::Ok(renameat(folder, &*draft, folder, name)?)
    };
    let placed = place();
    if placed.is_err() {
        let _ = unlinkat(folder, &*draft, UnlinkatFlags::NoRemoveDir);
    }
    placed.map(|()| file)
}

fn copy_attributes(old: &File, metadata: &Metadata, new: &File) -> io::Result<()> {
    fchown(new, Some(metadata.uid()), Some(metadata.gid()))?;
    // Some file systems have no extended attributes.
    for name in old.list_xattr().into_iter().flatten() {
        if let Some(value) = old.get_xattr(&name)? {
            new.set_xattr(&name, &value)?;
        }
    }
    new.set_permissions(metadata.permissions())
}

/// What the file grows by is written first, so that a full disk costs none of the old content.
fn overwrite(file: File, content: &[u8]) -> io::Result<File> {
    let length = file.metadata()?.len();
    let (start, growth) = content.split_at(content.len().min(length as usize));
    file.write_all_at(growth, length).inspect_err(|_| drop(file.set_len(length)))?;
    file.write_all_at(start, 0)?;
    file.set_len(content.len() as u64)?;
    file.sync_data().map(|()| file)
}

fn diff(before: &[u8], after: &[u8]) -> String {
    let shown = |bytes| text::decode(bytes).unwrap_or_else(|_| super::search::escaped(bytes));
    let (before, after) = (shown(before), shown(after));
    let mut config = similar::TextDiff::configure();
    let lines = config.timeout(Duration::from_secs(1)).diff_lines(&before, &after);
    let mut diff = lines.unified_diff().context_radius(2).to_string();
    if diff.len() > MAX_DIFF_BYTES {
        diff.truncate(diff.floor_char_boundary(MAX_DIFF_BYTES));
        diff.push_str("\n[the rest of this diff is left out]\n");
    }
    diff
}
