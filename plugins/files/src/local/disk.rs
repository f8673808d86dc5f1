//! Opens and replaces files by their real paths.
//!
//! No symlink is followed here. One that a running command puts on a path after the sandbox has
//! checked it is an error, and no way out.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::fchown;

use dashr_sdk::prelude::*;
use dashr_sdk::text;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::{FileStat, Mode, SFlag, fchmod, fstatat, mkdirat};
use nix::unistd::{AccessFlags, UnlinkatFlags, faccessat, unlinkat};

const DIRECT: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_CLOEXEC);
#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlag = DIRECT.union(OFlag::O_DIRECTORY).union(OFlag::O_PATH);
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlag = DIRECT.union(OFlag::O_DIRECTORY);
/// How many of a folder's names are compared with one that is missing.
const MAX_CANDIDATES: usize = 500;

/// A regular file, open for reading, and its size.
pub fn open(path: &Utf8Path) -> Result<(File, u64)> {
    let open = || {
        let (folder, name) = locate(path, false)?;
        let size = regular(fstatat(&folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)?)?.st_size;
        let file = openat(&folder, name, DIRECT | OFlag::O_NONBLOCK, Mode::empty())?;
        Ok((File::from(file), size.unsigned_abs()))
    };
    open().map_err(|error| explain(path, error))
}

/// Gives a file this content, or leaves it as it was. Says whether the file is new.
pub fn write(path: &Utf8Path, content: &[u8]) -> Result<bool> {
    let write = || {
        let (folder, name) = locate(path, true)?;
        let old = match fstatat(&folder, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT) => None,
            found => Some(regular(found?)?),
        };
        if old.is_some() {
            // Renaming would succeed over a file that its owner has made read-only.
            faccessat(&folder, name, AccessFlags::W_OK, AtFlags::empty())?;
        }
        let draft = format!(".dashr-{:016x}.tmp", fastrand::u64(..));
        let mode = Mode::from_bits_truncate(if old.is_some() { 0o600 } else { 0o666 });
        let flags = DIRECT | OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
        let file = File::from(openat(&folder, &*draft, flags, mode)?);
        let placed = fill(file, content, old.as_ref())
            .and_then(|()| Ok(renameat(&folder, &*draft, &folder, name)?));
        if placed.is_err() {
            let _ = unlinkat(&folder, &*draft, UnlinkatFlags::NoRemoveDir);
        }
        placed.map(|()| old.is_none())
    };
    write().map_err(|error| explain(path, error).context("nothing was written"))
}

/// Words a failure on a path so that a model knows what to try next.
pub fn explain(path: &Utf8Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => {
            let remedy = look_alike(path).map_or_else(
                || "check the path, or list its folder".to_owned(),
                |other| format!("did you mean {other}?"),
            );
            Code::NotFound.error(format!("{path} does not exist; {remedy}"))
        }
        io::ErrorKind::NotADirectory => Code::NotFound
            .error(format!("a part of {path} is a file, not a folder; check the path")),
        io::ErrorKind::IsADirectory => Code::InvalidArgs
            .error(format!("{path} is a folder; name a file, or list it with a glob")),
        io::ErrorKind::Unsupported => Code::InvalidArgs
            .error(format!("{path} is a device, pipe or socket, not a file; use a command on it")),
        _ => Error::from(error).context(path),
    }
}

/// The open folder that holds a path, and the path's name in it.
fn locate(path: &Utf8Path, make_folders: bool) -> io::Result<(OwnedFd, &str)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EISDIR)?;
    let mut folder = nix::fcntl::open("/", PASS_THROUGH, Mode::empty())?;
    for part in parent.iter().skip(1) {
        folder = match openat(&folder, part, PASS_THROUGH, Mode::empty()) {
            Err(Errno::ENOENT) if make_folders => {
                match mkdirat(&folder, part, Mode::from_bits_truncate(0o777)) {
                    Ok(()) | Err(Errno::EEXIST) => {
                        openat(&folder, part, PASS_THROUGH, Mode::empty())?
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            opened => opened?,
        };
    }
    Ok((folder, name))
}

fn regular(stat: FileStat) -> io::Result<FileStat> {
    match SFlag::from_bits_truncate(stat.st_mode) & SFlag::S_IFMT {
        SFlag::S_IFREG => Ok(stat),
        SFlag::S_IFDIR => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

fn fill(mut file: File, content: &[u8], old: Option<&FileStat>) -> io::Result<()> {
    file.write_all(content)?;
    let Some(old) = old else { return Ok(()) };
    // Only root can give a file away; anyone else's file becomes theirs, as in any editor.
    let _ = fchown(&file, Some(old.st_uid), Some(old.st_gid));
    fchmod(&file, Mode::from_bits_truncate(old.st_mode))?;
    // Otherwise a power cut could leave neither the old content nor the new.
    file.sync_data()
}

fn look_alike(path: &Utf8Path) -> Option<Utf8PathBuf> {
    let folder = path.parent()?;
    let entries = folder.read_dir_utf8().ok()?.take(MAX_CANDIDATES).flatten();
    let names: Vec<_> = entries.map(|entry| entry.file_name().to_owned()).collect();
    Some(folder.join(text::nearest(path.file_name()?, names.iter().map(String::as_str))?))
}
