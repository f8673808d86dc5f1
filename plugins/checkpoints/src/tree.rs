//! The stored list of one folder, and how two of them differ.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use dashr_sdk::checkpoints::{Change, ChangeKind};
use dashr_sdk::prelude::*;

use crate::objects::{Id, Objects};

/// By name.
pub type Tree = BTreeMap<Vec<u8>, Node>;

#[derive(Clone, Copy, PartialEq)]
pub struct Node {
    pub kind: Kind,
    pub mode: u16,
    pub size: u64,
    /// Of what is left out, this only tells whether it has changed.
    pub id: Id,
}

/// What is left out is listed too, so that nothing is later taken for new and deleted.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Link,
    Folder,
    Ignored,
    TooLarge,
    Unreadable,
    Hidden,
}

/// A file that differs, or a place that one of the two sides left out.
#[derive(Clone)]
pub struct Difference {
    /// From the workspace.
    pub path: PathBuf,
    pub from: Option<Node>,
    pub to: Option<Node>,
}

/// A kind is stored as its place here.
const KINDS: [Kind; 7] = {
    use Kind::{File, Folder, Hidden, Ignored, Link, TooLarge, Unreadable};
    [File, Link, Folder, Ignored, TooLarge, Unreadable, Hidden]
};

impl Node {
    pub fn folder(id: Id) -> Self {
        Self { kind: Kind::Folder, mode: 0, size: 0, id }
    }

    pub fn left_out(kind: Kind, stamp: u64) -> Self {
        let mut id = Id::default();
        id[..8].copy_from_slice(&stamp.to_le_bytes());
        Self { kind, mode: 0, size: 0, id }
    }

    pub fn is_stored(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Link | Kind::Folder)
    }
}

/// Of a mode, only the executable bit makes a difference.
pub fn is_same(one: Option<Node>, other: Option<Node>) -> bool {
    let essence = |node: Node| (node.kind, node.id, node.mode & 0o100);
    one.map(essence) == other.map(essence)
}

impl Difference {
    /// Why one side is not stored, if it is not.
    pub fn gap(&self) -> Option<Kind> {
        [self.from, self.to].into_iter().flatten().find(|it| !it.is_stored()).map(|it| it.kind)
    }

    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }

    pub fn change(&self) -> Change {
        let kind = match (self.from, self.to) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            _ => ChangeKind::Modified,
        };
        Change::new(self.path.to_string_lossy(), kind)
    }
}

impl Objects<'_> {
    pub fn put_tree(&mut self, tree: &Tree) -> Result<Id> {
        let mut bytes = Vec::new();
        for (name, node) in tree {
            bytes.push(node.kind as u8);
            bytes.extend_from_slice(&node.mode.to_le_bytes());
            bytes.extend_from_slice(&node.size.to_le_bytes());
            bytes.extend_from_slice(&node.id);
            bytes.extend_from_slice(name);
            bytes.push(0);
        }
        self.put(&bytes)
    }

    pub fn tree(&mut self, id: &Id) -> Result<Tree> {
        let bytes = self.get(id)?;
        let (mut entries, mut rest) = (Vec::new(), bytes.as_slice());
        while !rest.is_empty() {
            let unknown = || Code::Failed.error("a checkpoint is from a newer dashr; upgrade");
            entries.push(entry(&mut rest).ok_or_else(unknown)?);
        }
        Ok(entries.into_iter().collect())
    }

    /// What is at a path, or else what is in the way to it.
    pub fn find(&mut self, root: Id, path: &Path) -> Result<Option<Node>> {
        let mut node = Some(Node::folder(root));
        for name in path {
            let Some(Node { kind: Kind::Folder, id, .. }) = node else { break };
            node = self.tree(&id)?.get(name.as_bytes()).copied();
        }
        Ok(node)
    }

    /// The differences, by path. Folders that are equal are not opened.
    pub fn compare(&mut self, from: Option<Id>, to: Id) -> Result<Vec<Difference>> {
        let (from, to) = (from.map(Node::folder), Some(Node::folder(to)));
        let (mut found, mut pending) =
            (Vec::new(), vec![Difference { path: PathBuf::new(), from, to }]);
        while let Some(place) = pending.pop() {
            if place.gap().is_some() {
                found.push(place);
                continue;
            }
            let (old, new) = (self.entries(place.from)?, self.entries(place.to)?);
            let mut inside = Vec::new();
            for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
                let (from, to) = (old.get(name).copied(), new.get(name).copied());
                if !is_same(from, to) {
                    let path = place.path.join(OsStr::from_bytes(name));
                    inside.push(Difference { path, from, to });
                }
            }
            inside.sort_by(|a, b| b.path.as_os_str().cmp(a.path.as_os_str()));
            pending.extend(inside);
            let file = |node: Option<Node>| node.filter(|it| it.kind != Kind::Folder);
            let (from, to) = (file(place.from), file(place.to));
            found.extend(from.or(to).map(|_| Difference { from, to, ..place }));
        }
        Ok(found)
    }

    fn entries(&mut self, node: Option<Node>) -> Result<Tree> {
        node.filter(|it| it.kind == Kind::Folder).map_or(Ok(Tree::new()), |it| self.tree(&it.id))
    }
}

fn entry(rest: &mut &[u8]) -> Option<(Vec<u8>, Node)> {
    let (&kind, bytes) = rest.split_first()?;
    let (&mode, bytes) = bytes.split_first_chunk()?;
    let (&size, bytes) = bytes.split_first_chunk()?;
    let (&id, bytes) = bytes.split_first_chunk()?;
    let (name, bytes) = bytes.split_at(bytes.iter().position(|byte| *byte == 0)?);
    *rest = &bytes[1..];
    let (mode, size) = (u16::from_le_bytes(mode), u64::from_le_bytes(size));
    Some((name.to_vec(), Node { kind: *KINDS.get(usize::from(kind))?, mode, size, id }))
}
