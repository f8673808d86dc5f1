//! A private folder in place of a real one, with each real entry mounted inside it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirEntryExt, symlink};
use std::path::Path;

use super::mounts::{Node, Overlay, detach};
use crate::plan::{UPPER, is_version_of};

/// Hidden folders of a home in which a change that is kept from the user could only mislead.
const READ_ONLY: [&str; 5] = [".aws", ".git", ".gnupg", ".password-store", ".ssh"];
/// If one of these cannot be written, too many tools fail for the view to be of use.
const ESSENTIAL: [&str; 3] = [".cache", ".config", ".local"];
/// Settings last for one session, or they would hide the user's later changes for good.
const SETTINGS: &str = ".config";

/// What becomes of the real entries.
#[derive(PartialEq)]
pub enum Policy {
    ReadOnly,
    /// Hidden folders are copied on write, and the rest is read-only.
    Home,
    /// These are left out, and nothing at all can be written.
    Without(Vec<String>),
}

pub struct Mirror {
    real: Node,
    /// What stands in its place: new entries, and something to mount each real one on.
    upper: Node,
    /// The same folder as commands see it.
    shown: Node,
    work: Node,
    policy: Policy,
    /// The entries that have other mounts of the view inside them, and so must stay.
    pinned: Vec<OsString>,
    entries: HashMap<OsString, Entry>,
}

struct Entry {
    inode: u64,
    overlay: Option<Overlay>,
}

impl Mirror {
    pub fn mount(
        path: &Path,
        real: Node,
        layer: Node,
        policy: Policy,
        pinned: Vec<OsString>,
    ) -> io::Result<Self> {
        let (upper, work) = (layer.folder(UPPER)?, layer.fresh_folder("work")?);
        // Of an earlier session, only folders with something in them are kept.
        let _ = fs::remove_dir_all(upper.path().join(SETTINGS));
        fs::read_dir(upper.path())?.flatten().for_each(|entry| remove_if_empty(&entry.path()));
        fs::set_permissions(upper.path(), real.metadata()?.permissions())?;
        upper.bind(&Node::open(path)?, !matches!(policy, Policy::Without(_)))?;
        let (shown, entries) = (Node::open(path)?, HashMap::new());
        let mut mirror = Self { real, upper, shown, work, policy, pinned, entries };
        mirror.refresh().map(|()| mirror)
    }

    /// Shows the entries that are new or replaced, and takes away those that are gone.
    pub fn refresh(&mut self) -> io::Result<()> {
        let listed = fs::read_dir(self.real.path())?.flatten();
        let mut real: HashMap<_, _> = listed.map(|it| (it.file_name(), it.ino())).collect();
        if let Policy::Without(names) = &self.policy {
            real.retain(|name, _| !names.iter().any(|omitted| is_version_of(name, omitted)));
        }
        let is_stale = |name: &OsString, entry: &mut Entry| {
            real.get(name) != Some(&entry.inode) && !self.pinned.contains(name)
        };
        for (name, _) in self.entries.extract_if(is_stale) {
            detach(&self.shown.path().join(&name));
            remove_if_empty(&self.upper.path().join(&name));
        }
        self.entries.values().flat_map(|entry| &entry.overlay).for_each(Overlay::refresh);
        real.retain(|name, _| !self.entries.contains_key(name));
        for (name, inode) in real {
            match self.show(&name) {
                Ok(overlay) => drop(self.entries.insert(name, Entry { inode, overlay })),
                Err(error) if self.is_essential(&name) => return Err(error),
                // It has just been removed, or a private folder has its name.
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn show(&self, name: &OsStr) -> io::Result<Option<Overlay>> {
        let [real, upper, shown] =
            [&self.real, &self.upper, &self.shown].map(|folder| folder.path().join(name));
        remove_if_empty(&upper);
        if let Ok(target) = real.read_link() {
            return symlink(target, upper).map(|()| None);
        }
        let real = Node::open(real)?;
        if !real.metadata()?.is_dir() {
            File::create_new(upper)?;
            return real.bind(&Node::open(shown)?, false).map(|()| None);
        }
        let upper = self.upper.folder(name)?;
        let is_hidden = name.as_encoded_bytes().starts_with(b".");
        if self.policy == Policy::Home && is_hidden && !READ_ONLY.iter().any(|it| name == *it) {
            match Overlay::mount(&real, &upper, &self.work.fresh_folder(name)?, &shown) {
                Err(_) if !self.is_essential(name) => {}
                mounted => return mounted.map(Some),
            }
        }
        real.bind(&Node::open(shown)?, false).map(|()| None)
    }

    fn is_essential(&self, name: &OsStr) -> bool {
        self.policy == Policy::Home && ESSENTIAL.iter().any(|it| name == *it)
    }
}

/// Removes a file, a link or an empty folder.
fn remove_if_empty(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
}
