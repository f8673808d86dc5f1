//! Mounts that hide a file, and keep it from being moved to where it is not hidden.

use std::collections::HashSet;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::mounts::{Node, detach};

const PINS: &str = "pins";

pub struct Covers {
    layer: Node,
    /// Empty, and with no permissions.
    file: Node,
    folder: Node,
    pinned: HashSet<(u64, u64)>,
}

impl Covers {
    pub fn new(layer: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(layer.join(PINS))?;
        let (file, folder) = (layer.join("file"), layer.join("folder"));
        // An earlier server of the session may have made them.
        let _ = File::options().write(true).create_new(true).mode(0o000).open(&file);
        let _ = DirBuilder::new().mode(0o000).create(&folder);
        let (file, folder) = (Node::open(file)?, Node::open(folder)?);
        Ok(Self { layer: Node::open(layer)?, file, folder, pinned: HashSet::new() })
    }

    /// Puts something unreadable over what is at a path, unless that has been done. Replacing the
    /// real file takes its cover off.
    pub fn cover(&self, path: &Path) -> io::Result<()> {
        let Ok(target) = Node::open(path) else { return Ok(()) };
        let blank = if target.metadata()?.is_dir() { &self.folder } else { &self.file };
        if identity(&target)? == identity(blank)? { Ok(()) } else { blank.bind(&target, false) }
    }

    /// A folder cannot be moved while something is mounted on it, by whatever path. Its own path
    /// gets no mount, as files could then no longer be renamed into it.
    pub fn pin(&mut self, path: &Path) -> io::Result<()> {
        let Ok(folder) = Node::open(path) else { return Ok(()) };
        if !folder.metadata()?.is_dir() || !self.pinned.insert(identity(&folder)?) {
            return Ok(());
        }
        let top = || Node::open(self.layer.path().join(PINS));
        folder.bind(&top()?, false)?;
        self.folder.bind(&top()?, false)
    }

    pub fn unpin_all(&self) {
        (0..2 * self.pinned.len()).for_each(|_| detach(&self.layer.path().join(PINS)));
    }
}

fn identity(node: &Node) -> io::Result<(u64, u64)> {
    node.metadata().map(|it| (it.dev(), it.ino()))
}
