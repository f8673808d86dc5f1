//! The private view: the mounts by which confined processes see other files than the user does.
//!
//! Landlock can only allow a real folder or refuse it. A view can also give a folder that is
//! writable and keeps the changes to itself, and can leave a file out.

use std::fs::{self, File};

use camino::Utf8DirEntry;
use dashr_sdk::prelude::*;
use nix::unistd::geteuid;

use crate::caches;
use crate::layout::{Layout, real_user_home, short_hash};
use crate::plan::{Files, Mount, MountKind, UPPER};

const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
/// In a user namespace root's files belong to nobody, and ssh refuses to include such a file.
const SSH_SETTINGS: &str = "/etc/ssh/ssh_config.d";

/// The real folders in which programs make temporary files whatever `$TMPDIR` says.
pub fn temporary_folders() -> impl Iterator<Item = Utf8PathBuf> {
    // Apple's tools ask the system for the user's, which is what the launcher got as `$TMPDIR`.
    let users = cfg!(target_os = "macos").then(|| std::env::var("TMPDIR").ok()).flatten();
    let folders = TEMPORARY.into_iter().map(String::from).chain(users);
    folders.flat_map(|folder| Utf8Path::new(&folder).canonicalize_utf8())
}

#[derive(Clone, Default)]
pub struct View {
    /// Outermost first.
    pub mounts: Vec<Mount>,
}

/// Where the mounts store what is written to them.
pub struct Layers {
    /// Lasts for this session.
    passing: Utf8PathBuf,
    /// Lasts from one session in this workspace to the next.
    lasting: Utf8PathBuf,
    /// Two views cannot share a layer, so sessions that overlap each lock one.
    pub lock: Option<File>,
}

impl Layers {
    pub fn claim(layout: &Layout, passing: Utf8PathBuf) -> Self {
        for number in 0.. {
            let lasting = layout.store.with_extension("view").join(number.to_string());
            let Ok(lock) = fs::create_dir_all(&lasting).and_then(|()| File::open(&lasting)) else {
                break;
            };
            match lock.try_lock() {
                Ok(()) => return Self { passing, lasting, lock: Some(lock) },
                Err(fs::TryLockError::WouldBlock) => {}
                Err(fs::TryLockError::Error(_)) => break,
            }
        }
        Self { lasting: passing.clone(), passing, lock: None }
    }
}

impl View {
    /// The view that enforces what Landlock cannot of `files`.
    pub fn new(layout: &Layout, files: &Files, can_write: bool, layers: &Layers) -> Self {
        let mut view = Self::default();
        view.hide(layout, &layers.passing);
        if can_write {
            view.make_private(files, layers);
        }
        view.keep_real(files, &layers.passing);
        if !geteuid().is_root() && Utf8Path::new(SSH_SETTINGS).is_dir() {
            view.add(SSH_SETTINGS.into(), MountKind::Owned, &layers.passing);
        }
        view
    }

    /// What is directly in DASHR's home stays hidden whenever it is made or replaced. Anything else
    /// is covered again when the view is refreshed.
    fn hide(&mut self, layout: &Layout, layers: &Utf8Path) {
        let (own, others): (Vec<_>, Vec<_>) =
            layout.hidden.iter().partition(|path| path.parent() == Some(&layout.home));
        let names = own.iter().filter_map(|path| Some(path.file_name()?.to_owned())).collect();
        self.add(&layout.home, MountKind::Without(names), layers);
        for path in others.into_iter().filter(|path| !path.is_symlink()) {
            self.add(path, MountKind::Covered, layers);
        }
    }

    /// Gives confined processes temporary folders, caches and state of their own.
    fn make_private(&mut self, files: &Files, layers: &Layers) {
        let home = real_user_home();
        let is_in_hidden_folder = |path: &Utf8PathBuf| {
            let rest = home.as_ref().and_then(|home| path.strip_prefix(home).ok());
            rest.is_some_and(|rest| rest.as_str().starts_with('.'))
        };
        let passing = temporary_folders().chain(caches::settings()).map(|it| (it, &layers.passing));
        let lasting = caches::folders().into_iter().map(|it| (it, &layers.lasting));
        let copied = passing.chain(lasting).filter(|(path, _)| !is_in_hidden_folder(path));
        let copied = copied.map(|(path, layers)| (path, MountKind::CopyOnWrite, layers));
        let own_home = home.clone().map(|home| (home, MountKind::Home, &layers.lasting));
        for (path, kind, layers) in own_home.into_iter().chain(copied) {
            if !files.writable.iter().chain(&files.protected).any(|root| path.starts_with(root)) {
                self.add(&path, kind, layers);
            }
        }
    }

    /// Landlock grants all that is mounted below a writable folder, so what must not be written
    /// there is made read-only. What must be written, or reached, has to be the real thing.
    fn keep_real(&mut self, files: &Files, layers: &Utf8Path) {
        let is_writable =
            |path: &Utf8Path| files.writable.iter().any(|root| path.starts_with(root));
        let (read_only, writable) =
            (MountKind::Real { is_writable: false }, MountKind::Real { is_writable: true });
        for path in files.protected.iter().filter(|it| it.symlink_metadata().is_ok()) {
            self.add(path, read_only.clone(), layers);
        }
        // Moving a folder above one would let another take its path. A mount point cannot move.
        for path in &files.protected {
            let above =
                path.ancestors().skip(1).take_while(|it| it.parent().is_some_and(is_writable));
            let is_open = |it: &&Utf8Path| !files.protected.iter().any(|own| it.starts_with(own));
            above
                .filter(is_open)
                .filter(|it| it.is_dir())
                .for_each(|it| self.add(it, writable.clone(), layers));
        }
        // What lies beside a workspace or a home in /tmp is no scratch file, and a write must fail.
        let home = real_user_home();
        let around =
            files.writable.iter().chain(&files.protected).chain(&home).filter_map(|path| {
                path.ancestors()
                    .find(|it| it.parent().is_some_and(|it| TEMPORARY.contains(&it.as_str())))
            });
        for path in around.chain(files.sockets.iter().map(AsRef::as_ref)) {
            if self.private_mount(path).is_some() && !is_writable(path) && path.exists() {
                self.add(path, read_only.clone(), layers);
            }
        }
        for path in &files.writable {
            if self.mount_of(path).is_some_and(|mount| mount.kind != writable) {
                self.add(path, writable.clone(), layers);
            }
        }
    }

    pub fn private_folders(&self) -> impl Iterator<Item = &Utf8PathBuf> {
        self.mounts.iter().filter(|mount| mount.kind.is_private()).map(|mount| &mount.path)
    }

    /// The private folder that decides what is at a path, if one does.
    pub fn private_mount(&self, path: &Utf8Path) -> Option<&Mount> {
        self.mount_of(path).filter(|mount| mount.kind.is_private())
    }

    /// What is directly in the private home and not in the real one, less hidden folders.
    pub fn strays(&self) -> Vec<Utf8PathBuf> {
        let Some(home) = self.mounts.iter().find(|mount| mount.kind == MountKind::Home) else {
            return Vec::new();
        };
        let entries = home.layer.join(UPPER).read_dir_utf8().into_iter().flatten().flatten();
        let is_state = |it: &Utf8DirEntry| {
            it.file_name().starts_with('.') && it.file_type().is_ok_and(|kind| kind.is_dir())
        };
        let paths = entries.filter(|it| !is_state(it)).map(|it| home.path.join(it.file_name()));
        paths.filter(|path| path.symlink_metadata().is_err()).collect()
    }

    fn mount_of(&self, path: &Utf8Path) -> Option<&Mount> {
        self.mounts.iter().rfind(|mount| path.starts_with(&mount.path))
    }

    /// The first mount of a path is the one that holds.
    fn add(&mut self, path: &Utf8Path, kind: MountKind, layers: &Utf8Path) {
        if let Err(place) = self.mounts.binary_search_by(|mount| mount.path.as_path().cmp(path)) {
            let layer = layers.join(short_hash(path));
            self.mounts.insert(place, Mount { path: path.to_owned(), kind, layer });
        }
    }
}
