//! Stores a folder as it is now.
//!
//! All of it is listed first, so that a workspace past the limits costs no reading. A file is read
//! only if no session has seen it as it is.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use dashr_sdk::prelude::*;
use dashr_walk::{Folder, Git, Listed};
use nix::fcntl::OFlag;

use crate::Config;
use crate::objects::{Id, Objects};
use crate::restore::DRAFT;
use crate::tree::{Kind, Node, Tree};
use crate::watch::{Stale, Watch};

/// A file can change twice within one tick of its file system's clock, and look unchanged.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(2);
/// The stamp of a file that changed within the last tick. It is equal to none.
const IN_DOUBT: u64 = 0;
const MAX_DEPTH: usize = 128;

pub struct Scan<'a, 'b> {
    pub objects: &'a mut Objects<'b>,
    pub git: &'a Git,
    pub watch: &'a mut Option<Watch>,
    pub limits: Config,
    /// DASHR's own folders.
    pub omitted: &'a [PathBuf],
    pub is_hidden: &'a dyn Fn(&Path) -> bool,
    /// Whether something that is ignored is stored all the same.
    pub is_forced: &'a dyn Fn(&Path) -> bool,
    pub stop: &'a Cancel,
    pub tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    files: usize,
    unread_sizes: Vec<u64>,
    pub too_large: HashSet<PathBuf>,
}

/// A folder in which some file has yet to be read.
struct Listing {
    path: PathBuf,
    entries: Vec<(OsString, u64, Draft)>,
    last_seen: Option<(Id, Vec<u64>)>,
}

enum Draft {
    Known(Node),
    Unread { kind: Kind, mode: u16, size: u64, inode: u64 },
    Folder(Box<Listing>),
    Absent,
}

impl Scan<'_, '_> {
    /// `since` is an earlier tree of the folder, with all that may have changed in it.
    pub fn run(&mut self, top: &Path, since: Option<(Id, &Stale)>) -> Result<Id> {
        let since = since.filter(|(_, stale)| !stale.subtrees.contains(top));
        let draft = self.list(Folder::top(top), since, 0)?;
        let largest = self.largest_to_read();
        let node = self.finish(top, draft, IN_DOUBT, largest)?.filter(Node::is_stored);
        self.objects.flush()?;
        node.map(|it| it.id).ok_or_else(|| {
            Code::Failed.error(format!("cannot list {}; is it still there?", top.display()))
        })
    }

    fn list(
        &mut self,
        mut folder: Folder,
        since: Option<(Id, &Stale)>,
        depth: usize,
    ) -> Result<Draft> {
        if let Some((tree, _)) = since.filter(|(_, it)| !it.folders.contains(&folder.path)) {
            return Ok(Draft::Known(Node::folder(tree)));
        }
        self.watch.take_if(|watch| !watch.add(&folder.path));
        let started = SystemTime::now();
        let listed = match folder.list(self.git) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Draft::Absent),
            Ok(listed) if depth < MAX_DEPTH => listed,
            _ => return Ok(Draft::Known(Node::left_out(Kind::Unreadable, 0))),
        };
        let last_seen = self.objects.last_seen(folder.path.as_os_str().as_bytes())?;
        let seen_tree = last_seen.as_ref().and_then(|(tree, _)| self.objects.tree(tree).ok());
        let stamps = last_seen.iter().flat_map(|(_, stamps)| stamps.iter().copied());
        let mut seen = seen_tree.iter().flatten().zip(stamps).peekable();
        let earlier = since.map(|(tree, _)| self.objects.tree(&tree)).transpose()?;
        let mut entries = Vec::with_capacity(listed.len());
        for listed in listed {
            if self.stop.is_cancelled() {
                return Err(Error::cancelled());
            }
            let (name, path) = (listed.name.as_bytes(), listed.entry.path());
            while seen.next_if(|((other, _), _)| other.as_slice() < name).is_some() {}
            let seen = seen.next_if(|((other, _), _)| other.as_slice() == name);
            let is_ours =
                listed.name == DRAFT || self.omitted.iter().any(|it| it.as_os_str() == path);
            let (stamp, draft) = if is_ours {
                continue;
            } else if (self.is_hidden)(&path) {
                (IN_DOUBT, Draft::Known(Node::left_out(Kind::Hidden, 0)))
            } else if !listed.entry.file_type().is_ok_and(|it| it.is_dir()) {
                self.file(&listed, path, seen.map(|((_, node), stamp)| (*node, stamp)), started)?
            } else if listed.is_ignored && !(self.is_forced)(&path) {
                (IN_DOUBT, Draft::Known(Node::left_out(Kind::Ignored, 0)))
            } else {
                let earlier = earlier.as_ref().and_then(|tree| tree.get(name));
                let earlier = earlier.filter(|it| it.kind == Kind::Folder).map(|it| it.id);
                let stale = since.map(|it| it.1).filter(|it| !it.subtrees.contains(&path));
                (IN_DOUBT, self.list(folder.enter(&listed), earlier.zip(stale), depth + 1)?)
            };
            entries.push((listed.name, stamp, draft));
        }
        drop(seen);
        let listing = Listing { path: folder.path, entries, last_seen };
        match listing.entries.iter().all(|it| matches!(it.2, Draft::Known(_) | Draft::Absent)) {
            true => self.seal(listing, 0).map(Draft::Known),
            false => Ok(Draft::Folder(Box::new(listing))),
        }
    }

    fn file(
        &mut self,
        listed: &Listed,
        path: PathBuf,
        seen: Option<(Node, u64)>,
        started: SystemTime,
    ) -> Result<(u64, Draft)> {
        let found = listed.entry.metadata().ok().filter(|it| it.is_file() || it.is_symlink());
        let Some(found) = found else { return Ok((IN_DOUBT, Draft::Absent)) };
        if listed.is_ignored && !(self.is_forced)(&path) {
            let version = hash((found.mtime(), found.mtime_nsec(), found.len()));
            return Ok((IN_DOUBT, Draft::Known(Node::left_out(Kind::Ignored, version))));
        }
        self.tally.files += 1;
        if self.tally.files > self.limits.max_files {
            return Err(Code::TooLarge.error(format!(
                "the workspace has over {} files; add what is generated to .gitignore, or raise \
                 checkpoints.max_files",
                self.limits.max_files
            )));
        }
        let stamp = self.stamp(&found, started);
        let is_current = |(node, was): &(Node, u64)| {
            *was == stamp && stamp != IN_DOUBT && node.kind != Kind::Unreadable
        };
        if let Some((node, _)) = seen.filter(is_current) {
            self.tally.too_large.extend((node.kind == Kind::TooLarge).then_some(path));
            return Ok((stamp, Draft::Known(node)));
        }
        let kind = if found.is_symlink() { Kind::Link } else { Kind::File };
        let (mode, size) = ((found.mode() & 0o777) as u16, found.len());
        self.tally.unread_sizes.extend((size <= self.limits.max_file_bytes).then_some(size));
        Ok((stamp, Draft::Unread { kind, mode, size, inode: found.ino() }))
    }

    /// Other limits make another stamp, so a file that was too large is judged again.
    fn stamp(&self, file: &Metadata, started: SystemTime) -> u64 {
        let changed = Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32);
        let tick = if file.ctime_nsec() == 0 { COARSE_TICK } else { FINE_TICK };
        let limits = (self.limits.max_bytes, self.limits.max_file_bytes);
        match SystemTime::UNIX_EPOCH + changed + tick < started {
            true => {
                hash((changed, file.mtime(), file.mtime_nsec(), file.len(), file.ino(), limits))
            }
            false => IN_DOUBT,
        }
    }

    /// The size above which files are left out, so that the rest fit in `max_bytes`.
    fn largest_to_read(&mut self) -> u64 {
        let (mut sizes, mut total) = (std::mem::take(&mut self.tally.unread_sizes), 0);
        sizes.sort_unstable();
        let first_too_many = sizes.into_iter().find(|size| {
            total += size;
            total > self.limits.max_bytes
        });
        first_too_many.map_or(self.limits.max_file_bytes, |size| size - 1)
    }

    fn finish(&mut self, path: &Path, draft: Draft, stamp: u64, most: u64) -> Result<Option<Node>> {
        let (kind, mode, inode) = match draft {
            Draft::Absent => return Ok(None),
            Draft::Known(node) => return Ok(Some(node)),
            Draft::Folder(listing) => return self.seal(*listing, most).map(Some),
            Draft::Unread { size, .. } if size > most => {
                self.tally.too_large.insert(path.to_owned());
                let modified = path.symlink_metadata().and_then(|it| it.modified()).ok();
                return Ok(Some(Node::left_out(Kind::TooLarge, hash((size, modified)))));
            }
            Draft::Unread { .. } if self.stop.is_cancelled() => return Err(Error::cancelled()),
            Draft::Unread { kind, mode, inode, .. } => (kind, mode, inode),
        };
        // One byte more than the limit shows a file that has outgrown it meanwhile.
        let limit = self.limits.max_file_bytes;
        let stored = match open(path, kind, inode) {
            Ok(content) => self.objects.put_file(content.take(limit.saturating_add(1)))?,
            Err(error) => Err(error),
        };
        Ok(match stored {
            Ok((_, size)) if size > limit => Some(Node::left_out(Kind::TooLarge, stamp)),
            Ok((id, size)) => Some(Node { kind, mode, size, id }),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(_) => Some(Node::left_out(Kind::Unreadable, 0)),
        })
    }

    fn seal(&mut self, listing: Listing, most: u64) -> Result<Node> {
        let (mut entries, mut stamps) = (Vec::new(), Vec::new());
        for (name, stamp, draft) in listing.entries {
            let node = match draft {
                Draft::Known(node) => Some(node),
                draft => self.finish(&listing.path.join::<&OsStr>(&name), draft, stamp, most)?,
            };
            stamps.extend(node.map(|_| stamp));
            entries.extend(node.map(|node| (name.into_vec(), node)));
        }
        let tree = self.objects.put_tree(&Tree::from_iter(entries))?;
        if listing.last_seen.is_none_or(|(seen, were)| seen != tree || were != stamps) {
            self.objects.note_seen(listing.path.into_os_string().into_vec(), tree, &stamps);
        }
        Ok(Node::folder(tree))
    }
}

/// This runs unconfined, so it follows no link that was put in the way after the listing.
fn open(path: &Path, kind: Kind, inode: u64) -> io::Result<Box<dyn Read>> {
    if kind == Kind::Link {
        return Ok(Box::new(io::Cursor::new(fs::read_link(path)?.into_os_string().into_vec())));
    }
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags.bits()).open(path)?;
    let found = file.metadata()?;
    match found.is_file() && (found.ino() == inode || path.canonicalize()? == path) {
        true => Ok(Box::new(file)),
        false => Err(ErrorKind::InvalidData.into()),
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
