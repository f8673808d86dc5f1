//! Which paths are writable, protected or hidden, and the check that host tools go through.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;

use camino::Utf8Component;
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Place;
use sha2::{Digest, Sha256};

/// The files and folders in `$DASHR_HOME` that no cell, command or tool may read. Whoever can read
/// `live` can drive a running session, and so approve their own requests.
const HIDDEN: [&str; 3] = ["credentials.yml", "live", "mcp.json"];

/// Linux follows no more than this.
const MAX_SYMLINKS: u32 = 40;

pub struct Layout {
    pub paths: Paths,
    /// The workspace and the added folders.
    pub folders: Vec<Utf8PathBuf>,
    /// The launcher's own state, and git's if that is asked for. An agent that could write it could
    /// widen its next sandbox.
    pub protected: Vec<Utf8PathBuf>,
    /// Files and folders that cannot even be read.
    pub hidden: Vec<Utf8PathBuf>,
    /// The real path of `$DASHR_HOME`.
    pub home: Utf8PathBuf,
    /// This workspace's folder in the cache.
    pub store: Utf8PathBuf,
}

impl Layout {
    pub fn new(paths: Paths, add_dirs: &[String]) -> Result<Self> {
        let mut folders = vec![paths.workspace.clone()];
        for added in add_dirs {
            let (start, rest) = start_of(added, &paths.workspace);
            let path = start.join(rest);
            let folder = path.canonicalize_utf8().ok().filter(|path| path.is_dir());
            folders.push(folder.ok_or_else(|| {
                Code::Config.error(format!("{path} is no folder; create it, or fix --add-dir"))
            })?);
        }
        let (home, mut hidden) = (resolve(&paths.home)?, Vec::new());
        for name in HIDDEN {
            hidden.extend(names_of(&home.join(name))?);
        }
        let mut protected = [names_of(&paths.home)?, names_of(&paths.cache)?].concat();
        let elsewhere = hidden.iter().filter(|it| !protected.iter().any(|own| it.starts_with(own)));
        protected.extend(elsewhere.cloned().collect::<Vec<_>>());
        let store = resolve(&paths.cache)?.join("workspaces").join(short_hash(&paths.workspace));
        Ok(Self { paths, folders, protected, hidden, home, store })
    }

    /// Whether a real path holds keys: stored ones, or those in a process's memory.
    pub fn is_hidden(&self, path: &Utf8Path) -> bool {
        self.hidden.iter().any(|hidden| path.starts_with(hidden))
            || path.starts_with("/proc")
                && matches!(path.file_name(), Some("environ" | "mem" | "kcore"))
    }

    pub fn make_home(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.home)
    }

    /// The store, unless the cache cannot be written.
    pub fn make_store(&self) -> Option<Utf8PathBuf> {
        std::fs::create_dir_all(&self.store).ok().map(|()| self.store.clone())
    }

    /// Whether granting `root` makes a real path writable.
    pub fn opens(&self, root: &Utf8Path, path: &Utf8Path) -> bool {
        let shields = |own: &Utf8PathBuf| own.starts_with(root) && path.starts_with(own);
        path.starts_with(root) && !self.protected.iter().any(shields)
    }

    /// The protected paths that lie inside a writable folder.
    pub fn enclosed(&self) -> impl Iterator<Item = &Utf8PathBuf> {
        self.protected.iter().filter(|own| self.folders.iter().any(|it| own.starts_with(it)))
    }
}

/// The folder from which a path of the config starts, and the rest of that path.
pub fn start_of<'a>(written: &'a str, workspace: &Utf8Path) -> (Utf8PathBuf, &'a Utf8Path) {
    match (Utf8Path::new(written).strip_prefix("~"), user_home()) {
        (Ok(rest), Some(home)) => (home, rest),
        _ => (workspace.to_owned(), written.into()),
    }
}

pub fn user_home() -> Option<Utf8PathBuf> {
    std::env::home_dir().and_then(|home| home.try_into().ok())
}

/// A user whose home is `/` has none to speak of.
pub fn real_user_home() -> Option<Utf8PathBuf> {
    user_home()?.canonicalize_utf8().ok().filter(|home| home != "/")
}

pub fn short_hash(path: &Utf8Path) -> String {
    hex::encode(&Sha256::digest(path.as_str())[..8])
}

pub fn resolve(path: &Utf8Path) -> io::Result<Utf8PathBuf> {
    resolve_below("/".into(), path)
}

/// An absolute path with every symlink and `..` resolved, as a process whose `/` is `root` would
/// have it. Its last parts need not exist.
pub fn resolve_below(root: &Utf8Path, path: &Utf8Path) -> io::Result<Utf8PathBuf> {
    let mut real = Place::new(root, "/");
    follow(&mut real, path, &mut Vec::new())?;
    Ok(as_stored(real.path))
}

#[cfg(not(target_os = "macos"))]
fn as_stored(path: Utf8PathBuf) -> Utf8PathBuf {
    path
}

/// On a Mac a file also answers to other letter case, and to a second path by way of its volume.
/// Rules must see the one name that Seatbelt does.
#[cfg(target_os = "macos")]
fn as_stored(path: Utf8PathBuf) -> Utf8PathBuf {
    use nix::fcntl::{FcntlArg, fcntl};
    let through = |folder: &Utf8Path| {
        let mut stored = std::path::PathBuf::new();
        fcntl(std::fs::File::open(folder).ok()?, FcntlArg::F_GETPATH(&mut stored)).ok()?;
        Some(Utf8Path::from_path(&stored)?.iter().chain(path.strip_prefix(folder).ok()?).collect())
    };
    let stored = path.ancestors().filter(|it| it.is_dir()).find_map(through);
    let stored: Utf8PathBuf = stored.unwrap_or(path);
    stored.canonicalize_utf8().unwrap_or(stored)
}

/// A path's real form, and each symlink on the way there, since replacing one would redirect it.
fn names_of(path: &Utf8Path) -> io::Result<Vec<Utf8PathBuf>> {
    let (mut real, mut names) = (Place::new("/", "/"), Vec::new());
    follow(&mut real, path, &mut names)?;
    names.push(as_stored(real.path));
    Ok(names)
}

fn follow(real: &mut Place, path: &Utf8Path, links: &mut Vec<Utf8PathBuf>) -> io::Result<()> {
    for component in path.components() {
        match component {
            Utf8Component::CurDir => {}
            Utf8Component::ParentDir => drop(real.path.pop()),
            Utf8Component::RootDir | Utf8Component::Prefix(_) => real.path = "/".into(),
            Utf8Component::Normal(name) => {
                real.path.push(name);
                let Ok(target) = real.reach().read_link() else { continue };
                links.push(real.path.clone());
                if links.len() > MAX_SYMLINKS as usize {
                    return Err(nix::Error::ELOOP.into());
                }
                real.path.pop();
                let target = Utf8PathBuf::try_from(target).map_err(|it| it.into_io_error())?;
                follow(real, &target, links)?;
            }
        }
    }
    Ok(())
}
