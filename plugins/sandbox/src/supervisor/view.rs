//! Builds the private view in a mount namespace, and keeps it in step with the real files.

pub mod copy;
mod mirror;
mod mounts;

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use dashr_sdk::prelude::Utf8PathBuf;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

use self::mirror::{Mirror, Policy};
use self::mounts::{Node, Overlay};
use crate::plan::{Mount, MountKind, UPPER};

#[derive(Default)]
pub struct View {
    overlays: Vec<Overlay>,
    mirrors: Vec<Mirror>,
    /// Each covered path, and its layer.
    covers: Vec<(Utf8PathBuf, Node)>,
}

impl View {
    /// Moves this process into a view with these mounts, if there are any.
    pub fn build(plan: &[Mount], needs_root: bool) -> io::Result<Self> {
        if plan.is_empty() {
            return Ok(Self::default());
        }
        enter_namespace(needs_root).map_err(|error| failed("make a namespace", &error))?;
        let mut view = Self::default();
        // Everything is opened first, as a mount hides what lies below it.
        let open = |mount: &Mount| {
            DirBuilder::new().recursive(true).mode(0o700).create(&mount.layer)?;
            Ok((Node::open(&mount.path), Node::open(&mount.layer)?))
        };
        let opened = plan.iter().map(open).collect::<io::Result<Vec<_>>>()?;
        for (mount, (real, layer)) in plan.iter().zip(opened) {
            view.add(mount, real, layer, plan)
                .map_err(|error| failed(&format!("mount {}", mount.path), &error))?;
        }
        Ok(view)
    }

    /// Shows what has changed in the real folders. What cannot be shown stays as it was.
    pub fn refresh(&mut self) {
        self.overlays.iter().for_each(Overlay::refresh);
        for mirror in &mut self.mirrors {
            let _ = mirror.refresh();
        }
        for (path, layer) in &self.covers {
            let _ = cover(path.as_ref(), layer);
        }
    }

    fn add(
        &mut self,
        mount: &Mount,
        real: io::Result<Node>,
        layer: Node,
        plan: &[Mount],
    ) -> io::Result<()> {
        let path = mount.path.as_std_path();
        let mirror = |real, layer, policy| {
            let inner = plan.iter().filter_map(|it| it.path.strip_prefix(path).ok()?.iter().next());
            Mirror::mount(path, real, layer, policy, inner.map(Into::into).collect())
        };
        match &mount.kind {
            MountKind::CopyOnWrite => {
                let real = real?;
                let (upper, work) = (layer.folder(UPPER)?, layer.fresh_folder("work")?);
                match Overlay::mount(&real, &upper, &work, path) {
                    Ok(overlay) => self.overlays.push(overlay),
                    // An overlay is refused on a folder that has mounts inside it.
                    Err(_) => self.mirrors.push(mirror(real, layer, Policy::ReadOnly)?),
                }
            }
            MountKind::Home => self.mirrors.push(mirror(real?, layer, Policy::Home)?),
            MountKind::Without(names) => {
                self.mirrors.push(mirror(real?, layer, Policy::Without(names.clone()))?);
            }
            MountKind::Real { is_writable } => real?.bind(&Node::open(path)?, *is_writable)?,
            MountKind::Covered => {
                cover(path, &layer)?;
                self.covers.push((mount.path.clone(), layer));
            }
            MountKind::Owned => {
                let copy = layer.fresh_folder("copy")?;
                for entry in fs::read_dir(path)?.flatten() {
                    let _ = fs::copy(entry.path(), copy.path().join(entry.file_name()));
                }
                copy.bind(&Node::open(path)?, false)?;
            }
        }
        Ok(())
    }
}

/// Takes the mounts off, since a folder cannot be removed by a process that has one on it.
pub fn dismantle(plan: &[Mount]) {
    plan.iter().for_each(|mount| mounts::detach(mount.path.as_ref()));
}

fn failed(action: &str, error: &io::Error) -> io::Error {
    io::Error::other(format!("cannot {action}: {error}"))
}

fn enter_user_namespace() -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn enter_namespace(needs_root: bool) -> io::Result<()> {
    if let Err(refusal) = unshare(CloneFlags::CLONE_NEWNS) {
        if needs_root {
            return Err(refusal.into());
        }
        enter_user_namespace()?;
    }
    // The system's later mounts show here, and ours do not show there.
    Ok(mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_SLAVE, None::<&str>)?)
}

/// Puts something unreadable over what is at a path, unless that has been done. Replacing the
/// real file takes its cover off.
fn cover(path: &Path, layer: &Node) -> io::Result<()> {
    let Ok(target) = Node::open(path) else { return Ok(()) };
    let found = target.metadata()?;
    if found.mode() & 0o777 == 0 {
        return Ok(());
    }
    let blank = layer.path().join(if found.is_dir() { "folder" } else { "file" });
    // It may be there from an earlier time.
    let _ = match found.is_dir() {
        true => DirBuilder::new().mode(0o000).create(&blank),
        false => File::options().write(true).create_new(true).mode(0o000).open(&blank).map(drop),
    };
    Node::open(blank)?.bind(&target, false)
}
