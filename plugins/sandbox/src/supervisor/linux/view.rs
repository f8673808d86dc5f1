//! Builds the private view in a mount namespace, and keeps it in step with the real files.

pub mod copy;
mod covers;
mod mirror;
mod mounts;

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;

use dashr_sdk::prelude::Utf8PathBuf;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

use self::covers::Covers;
use self::mirror::{Mirror, Policy};
use self::mounts::{Node, Overlay};
use crate::plan::{Hidden, Mount, MountKind, ServerPlan, UPPER};

#[derive(Default)]
pub struct View {
    overlays: Vec<Overlay>,
    mirrors: Vec<Mirror>,
    covers: Option<Covers>,
    /// What is covered for as long as the view lasts.
    covered: Vec<Utf8PathBuf>,
}

impl View {
    /// Moves this process into a view with these mounts, if there are any.
    pub fn build(server: &ServerPlan) -> io::Result<Self> {
        let plan = &server.view;
        if plan.is_empty() {
            return Ok(Self::default());
        }
        enter_namespace(server.needs_root).map_err(|error| failed("make a namespace", &error))?;
        let mut view =
            Self { covers: Some(Covers::new(server.covers.as_ref())?), ..Self::default() };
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

    /// Shows what has changed in the real folders. What cannot be shown stays as it was, and
    /// what cannot be hidden is an error.
    pub fn refresh(&mut self, hidden: &Hidden) -> io::Result<()> {
        self.overlays.iter().for_each(Overlay::refresh);
        for mirror in &mut self.mirrors {
            let _ = mirror.refresh();
        }
        let Some(covers) = &mut self.covers else { return Ok(()) };
        hidden.pinned.iter().try_for_each(|folder| covers.pin(folder.as_ref()))?;
        self.covered.iter().chain(&hidden.paths).try_for_each(|path| covers.cover(path.as_ref()))
    }

    /// Takes the mounts off, since a folder cannot be removed by a process that has one on it.
    pub fn dismantle(self, plan: &[Mount]) {
        self.covers.iter().for_each(Covers::unpin_all);
        plan.iter().for_each(|mount| mounts::detach(mount.path.as_ref()));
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
                self.covers.iter().try_for_each(|covers| covers.cover(path))?;
                self.covered.push(mount.path.clone());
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
