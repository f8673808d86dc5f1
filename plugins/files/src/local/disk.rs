//! Opens and reads files by their real paths.
//!
//! No symlink is followed here. One that a running command puts on a path after the sandbox has
//! checked it is an error, and no way out.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Place;
use dashr_sdk::text;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, SFlag, fstatat, mkdirat};
use sha2::{Digest, Sha256};

use super::lookalike;

/// The largest file that is held in memory to be changed.
pub const MAX_WHOLE_BYTES: u64 = 64 << 20;
pub const DIRECT: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_CLOEXEC);
#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlag = DIRECT.union(OFlag::O_DIRECTORY).union(OFlag::O_PATH);
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlag = DIRECT.union(OFlag::O_DIRECTORY);
/// How many of a folder's names are compared with one that is missing.
const MAX_CANDIDATES: usize = 500;

/// Stands for a file's content: a hash, or for a huge file its size and time.
pub enum Version {
    Hash(Sha256),
    Stamp(String),
}

impl Version {
    /// The file's bytes must then be added.
    pub fn of_file(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(match metadata.len() {
            ..=MAX_WHOLE_BYTES => Self::Hash(Sha256::new()),
            size => Self::Stamp(format!("{size} at {:?}", metadata.modified()?)),
        })
    }

    pub fn of_bytes(bytes: &[u8]) -> String {
        Self::Hash(Sha256::new_with_prefix(bytes)).finish()
    }

    pub fn add(&mut self, bytes: &[u8]) {
        if let Self::Hash(hash) = self {
            hash.update(bytes);
        }
    }

    pub fn finish(self) -> String {
        match self {
            Self::Hash(hash) => hex::encode(&hash.finalize()[..16]),
            Self::Stamp(stamp) => stamp,
        }
    }
}

/// A regular file, open for reading, and its size.
pub fn open(place: &Place) -> Result<(File, u64)> {
    let file = try_open(place).map_err(|error| explain(place, error))?;
    let size = file.metadata()?.len();
    Ok((file, size))
}

/// Anything but a regular file is refused before it is opened, which for a device is an action.
pub fn try_open(place: &Place) -> io::Result<File> {
    let (folder, name) = locate(place, false)?;
    let mode = fstatat(&folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)?.st_mode;
    match SFlag::from_bits_truncate(mode) & SFlag::S_IFMT {
        SFlag::S_IFREG => {
            Ok(openat(&folder, name, DIRECT | OFlag::O_NONBLOCK, Mode::empty())?.into())
        }
        SFlag::S_IFDIR => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

pub fn read_whole(file: &File, path: &Utf8Path, limit: u64) -> Result<Vec<u8>> {
    let (size, mut bytes) = (file.metadata()?.len(), Vec::new());
    if size <= limit {
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > limit {
        let mebibytes = limit >> 20;
        return Err(Code::TooLarge.error(format!(
            "{path} is over this tool's {mebibytes} MiB; work on it with a program"
        )));
    }
    Ok(bytes)
}

/// Words a failure on a path so that a model knows what to try next.
pub fn explain(place: &Place, error: io::Error) -> Error {
    let path = &place.path;
    match error.kind() {
        io::ErrorKind::NotFound => {
            let remedy = nearest(place).map_or_else(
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
pub fn locate(place: &Place, make_folders: bool) -> io::Result<(OwnedFd, &str)> {
    let (parent, name) = place.path.parent().zip(place.path.file_name()).ok_or(Errno::EISDIR)?;
    let mut folder =
        nix::fcntl::open(place.root.as_str(), PASS_THROUGH - OFlag::O_NOFOLLOW, Mode::empty())?;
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

/// The one file beside a missing one whose name looks the same, as a screenshot's may.
pub fn twin(place: &Place) -> Option<Utf8PathBuf> {
    let wanted = lookalike::plain(place.path.file_name()?);
    let mut twins = siblings(place).filter(|name| lookalike::plain(name) == wanted);
    twins.next().filter(|_| twins.next().is_none()).map(|name| place.path.with_file_name(name))
}

fn nearest(place: &Place) -> Option<Utf8PathBuf> {
    let names: Vec<_> = siblings(place).take(MAX_CANDIDATES).collect();
    let name = text::nearest(place.path.file_name()?, names.iter().map(String::as_str))?;
    Some(place.path.with_file_name(name))
}

fn siblings(place: &Place) -> impl Iterator<Item = String> + use<> {
    let entries = place.reach().parent().and_then(|folder| folder.read_dir_utf8().ok());
    entries.into_iter().flatten().flatten().map(|entry| entry.file_name().to_owned())
}
