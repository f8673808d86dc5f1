//! The files below one folder, by their relative paths.
//!
//! No link is followed here. Confined processes can write these folders, and one that they put on
//! a path must not lead the launcher anywhere else.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use dashr_sdk::sandbox::Place;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat, renameat};
use nix::sys::stat::{Mode, fstatat, mkdirat};
use nix::unistd::{Gid, Uid, UnlinkatFlags, fchownat, symlinkat, unlinkat};

const DIRECT: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_CLOEXEC);
#[cfg(target_os = "linux")]
const FOLDER: OFlag = DIRECT.union(OFlag::O_DIRECTORY).union(OFlag::O_PATH);
#[cfg(not(target_os = "linux"))]
const FOLDER: OFlag = DIRECT.union(OFlag::O_DIRECTORY);
const KIND: u32 = 0o170_000;
const FILE: u32 = 0o100_000;
const LINK: u32 = 0o120_000;
const DIRECTORY: u32 = 0o040_000;

pub struct Tree {
    top: OwnedFd,
    /// The folder that was used last, as the next path is likely to be in it.
    recent: Option<(PathBuf, OwnedFd)>,
}

/// What the system says of a path. It differs after any change.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    pub mode: u32,
    pub size: u64,
    /// In nanoseconds since 1970.
    pub modified: i64,
    changed: i64,
    inode: u64,
    owner: (u32, u32),
}

pub fn is_link(mode: u32) -> bool {
    mode & KIND == LINK
}

impl Stamp {
    pub fn is_folder(&self) -> bool {
        self.mode & KIND == DIRECTORY
    }

    /// Whether it is a file or a link.
    pub fn has_content(&self) -> bool {
        matches!(self.mode & KIND, FILE | LINK)
    }

    /// Whether another change could still get the same stamp, as times are coarse on some systems.
    pub fn is_young(&self) -> bool {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        now.as_secs() <= (self.changed / 1_000_000_000).unsigned_abs() + 1
    }
}

impl Tree {
    pub fn open(place: &Place) -> io::Result<Self> {
        let root =
            nix::fcntl::open(place.root.as_str(), FOLDER - OFlag::O_NOFOLLOW, Mode::empty())?;
        let mut parts = place.path.iter().skip(1);
        let top =
            parts.try_fold(root, |folder, part| openat(folder, part, FOLDER, Mode::empty()))?;
        Ok(Self { top, recent: None })
    }

    /// Nothing, if there is no such path.
    pub fn stamp(&mut self, path: impl AsRef<Path>) -> io::Result<Option<Stamp>> {
        let found = self.at(path.as_ref(), false, |folder, name| {
            fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)
        });
        let status = match found {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => return Ok(None),
            found => found?,
        };
        let time =
            |seconds: i64, rest: i64| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        Ok(Some(Stamp {
            mode: status.st_mode as _,
            size: status.st_size.unsigned_abs(),
            modified: time(status.st_mtime, status.st_mtime_nsec),
            changed: time(status.st_ctime, status.st_ctime_nsec),
            inode: status.st_ino,
            owner: (status.st_uid, status.st_gid),
        }))
    }

    /// A file's content, or a link's target.
    pub fn read(&mut self, path: impl AsRef<Path>, mode: u32) -> io::Result<Box<dyn Read>> {
        if is_link(mode) {
            let target = self.at(path.as_ref(), false, |folder, name| readlinkat(folder, name))?;
            return Ok(Box::new(Cursor::new(target.into_vec())));
        }
        let open =
            |it: &OwnedFd, name: &Path| openat(it, name, DIRECT | OFlag::O_NONBLOCK, Mode::empty());
        let file = File::from(self.at(path.as_ref(), false, open)?);
        if file.metadata()?.is_file() {
            Ok(Box::new(file))
        } else {
            Err(ErrorKind::Unsupported.into())
        }
    }

    /// Makes a file or a link that does not exist yet, with its folders. It returns a file.
    pub fn create(
        &mut self,
        path: impl AsRef<Path>,
        mode: u32,
        content: &mut impl Read,
    ) -> io::Result<Option<File>> {
        if is_link(mode) {
            let mut target = Vec::new();
            content.read_to_end(&mut target)?;
            let target = std::ffi::OsStr::from_bytes(&target);
            self.at(path.as_ref(), true, |folder, name| symlinkat(target, folder, name))?;
            return Ok(None);
        }
        let flags = DIRECT | OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
        let open = |it: &OwnedFd, name: &Path| openat(it, name, flags, Mode::S_IRUSR);
        let mut file = File::from(self.at(path.as_ref(), true, open)?);
        io::copy(content, &mut file)?;
        file.set_permissions(PermissionsExt::from_mode(mode & 0o777))?;
        Ok(Some(file))
    }

    /// As [`Self::create`], with the time of the original, by which build tools go.
    pub fn copy_in(
        &mut self,
        path: impl AsRef<Path>,
        (mode, modified): (u32, i64),
        content: &mut impl Read,
    ) -> io::Result<()> {
        let time = SystemTime::UNIX_EPOCH + Duration::from_nanos(modified.max(0).unsigned_abs());
        self.create(path, mode, content)?.map_or(Ok(()), |file| file.set_modified(time))
    }

    pub fn make_folder(&mut self, path: &Path) -> io::Result<()> {
        Ok(self.at(&path.join("any"), true, |_, _| Ok(()))?)
    }

    /// Removes a file or a link, or with `is_folder` an empty folder.
    pub fn remove(&mut self, path: &Path, is_folder: bool) -> io::Result<()> {
        let flag = if is_folder { UnlinkatFlags::RemoveDir } else { UnlinkatFlags::NoRemoveDir };
        Ok(self.at(path, false, |folder, name| unlinkat(folder, name, flag))?)
    }

    /// Puts one file in another's place, and gives it the owner of that one if it can.
    pub fn rename(&mut self, from: &Path, to: &Path, replaced: Option<Stamp>) -> io::Result<()> {
        let (source, old) =
            self.at(from, false, |it, name| Ok((it.try_clone(), name.to_owned())))?;
        let source = source?;
        if let Some(Stamp { owner: (user, group), .. }) = replaced {
            let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
            let _ = fchownat(&source, &old, user, group, AtFlags::AT_SYMLINK_NOFOLLOW);
        }
        Ok(self.at(to, true, |folder, name| renameat(&source, &old, folder, name))?)
    }

    /// Does something with the open folder that holds a path, and the path's name there.
    fn at<T>(
        &mut self,
        path: &Path,
        makes_folders: bool,
        work: impl FnOnce(&OwnedFd, &Path) -> nix::Result<T>,
    ) -> nix::Result<T> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
        if self.recent.as_ref().is_none_or(|(known, _)| known.as_os_str() != parent.as_os_str()) {
            let mut folder = openat(&self.top, ".", FOLDER, Mode::empty())?;
            for part in parent.components() {
                let std::path::Component::Normal(part) = part else { return Err(Errno::EINVAL) };
                if makes_folders {
                    let _ = mkdirat(&folder, part, Mode::from_bits_truncate(0o777));
                }
                folder = openat(&folder, part, FOLDER, Mode::empty())?;
            }
            self.recent = Some((parent.to_owned(), folder));
        }
        work(&self.recent.as_ref().ok_or(Errno::EINVAL)?.1, name.as_ref())
    }
}
