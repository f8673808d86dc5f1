//! Puts stored files back on disk.
//!
//! This runs unconfined, so it goes from folder to folder by descriptor and follows no link.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use dashr_sdk::prelude::*;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::{Mode, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};

use crate::objects::{Id, Objects};
use crate::tree::{Difference, Kind, Node};

/// A file is written under this name first. What a crash leaves, the next attempt replaces.
pub const DRAFT: &str = ".dashr-restoring";

/// Takes the steps that can be taken. It gives those, and why each other could not.
pub fn apply(
    objects: &mut Objects,
    top: &Path,
    target: Id,
    steps: Vec<Difference>,
) -> Result<(Vec<Difference>, Vec<String>)> {
    let (writes, removals): (Vec<_>, Vec<_>) = steps.into_iter().partition(|it| it.to.is_some());
    let emptied = removals.iter().flat_map(|it| it.path.ancestors().skip(1).map(Path::to_owned));
    let emptied: BTreeSet<_> = emptied.collect();
    let (mut done, mut failed) = (Vec::new(), Vec::new());
    let mut note = |outcome: Result<()>, step: Difference| match outcome {
        Ok(()) => done.push(step),
        Err(error) => failed.push(format!("{} ({error})", step.path.display())),
    };
    for step in removals {
        note(remove(top, &step.path, UnlinkatFlags::NoRemoveDir).map_err(Error::from), step);
    }
    for folder in emptied.iter().rev() {
        if objects.find(target, folder)?.is_none_or(|it| it.kind != Kind::Folder) {
            // It stays if anything is left in it.
            drop(remove(top, folder, UnlinkatFlags::RemoveDir));
        }
    }
    for step in writes {
        note(step.to.map_or(Ok(()), |node| write(objects, top, &step, node)), step);
    }
    done.sort_by(|a, b| a.path.cmp(&b.path));
    Ok((done, failed))
}

fn remove(top: &Path, path: &Path, flags: UnlinkatFlags) -> io::Result<()> {
    let (folder, name) = parent(top, path, false)?;
    Ok(unlinkat(folder, name, flags)?)
}

/// Replaces a file in one step.
fn write(objects: &mut Objects, top: &Path, step: &Difference, node: Node) -> Result<()> {
    let (folder, name) = parent(top, &step.path, true)?;
    let _ = unlinkat(&folder, DRAFT, UnlinkatFlags::NoRemoveDir);
    let mut replace = || -> Result<()> {
        if node.kind == Kind::Link {
            let target = objects.get(&node.id)?;
            symlinkat(OsStr::from_bytes(&target), &folder, DRAFT).map_err(io::Error::from)?;
        } else {
            let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
            let file = openat(&folder, DRAFT, flags, Mode::S_IRUSR).map_err(io::Error::from)?;
            let mut file = File::from(file);
            objects.copy_file(&node.id, node.size, &mut file)?;
            file.set_permissions(Permissions::from_mode(mode(step.from, node).into()))?;
        }
        if fstatat(&folder, name, AtFlags::AT_SYMLINK_NOFOLLOW).is_ok() && step.from.is_none() {
            remove_empty_folders(top, &step.path);
        }
        Ok(renameat(&folder, DRAFT, &folder, name).map_err(in_the_way)?)
    };
    replace().inspect_err(|_| _ = unlinkat(&folder, DRAFT, UnlinkatFlags::NoRemoveDir))
}

/// A file that is there keeps its permissions, as it may have been made private since.
fn mode(present: Option<Node>, wanted: Node) -> u16 {
    match present.filter(|it| it.kind == Kind::File).map(|it| it.mode) {
        None => wanted.mode,
        Some(mode) if (mode ^ wanted.mode) & 0o100 == 0 => mode,
        Some(mode) if wanted.mode & 0o100 == 0 => mode & 0o666,
        Some(mode) => mode | 0o100 | (mode & 0o444) >> 2,
    }
}

fn remove_empty_folders(top: &Path, path: &Path) {
    let all = walkdir::WalkDir::new(top.join(path)).follow_root_links(false).contents_first(true);
    for folder in all.into_iter().flatten().filter(|it| it.file_type().is_dir()) {
        drop(fs::remove_dir(folder.path()));
    }
}

/// The folder that a path is in, and its name there.
fn parent<'a>(top: &Path, path: &'a Path, creates: bool) -> io::Result<(OwnedFd, &'a OsStr)> {
    let mut folder = OwnedFd::from(File::open(top)?);
    for name in path.parent().into_iter().flatten() {
        if creates {
            // If it cannot be made, opening it says why.
            let _ = mkdirat(&folder, name, Mode::from_bits_truncate(0o777));
        }
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        folder = openat(&folder, name, flags, Mode::empty()).map_err(in_the_way)?;
    }
    Ok((folder, path.file_name().ok_or(io::ErrorKind::InvalidInput)?))
}

fn in_the_way(error: Errno) -> io::Error {
    match error {
        Errno::EISDIR | Errno::ENOTDIR | Errno::ELOOP => {
            io::Error::other("something is in the way")
        }
        error => error.into(),
    }
}
