//! Which paths are writable, protected or secret, and the check that host tools go through.

use std::io;

use camino::Utf8Component;
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use sha2::{Digest, Sha256};

/// The file in `$DASHR_HOME` that holds stored keys.
pub const CREDENTIALS_FILE: &str = "credentials.yml";

/// Linux follows no more than this.
const MAX_SYMLINKS: u32 = 40;

pub struct Layout {
    pub paths: Paths,
    /// The workspace and the added folders.
    pub folders: Vec<Utf8PathBuf>,
    /// The launcher's own state. An agent that could write it could widen its next sandbox.
    pub protected: Vec<Utf8PathBuf>,
    pub secret: Vec<Utf8PathBuf>,
    /// This workspace's folder in the cache.
    pub store: Utf8PathBuf,
}

impl Layout {
    pub fn new(paths: Paths, add_dirs: &[String]) -> Result<Self> {
        let mut folders = vec![paths.workspace.clone()];
        for added in add_dirs {
            let path = match (Utf8Path::new(added).strip_prefix("~"), user_home()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => paths.workspace.join(added),
            };
            let folder = path.canonicalize_utf8().ok().filter(|path| path.is_dir());
            folders.push(folder.ok_or_else(|| {
                Code::Config.error(format!("{path} is no folder; create it, or fix --add-dir"))
            })?);
        }
        let secret = names_of(&resolve(&paths.home)?.join(CREDENTIALS_FILE))?;
        let mut protected = [names_of(&paths.home)?, names_of(&paths.cache)?].concat();
        let elsewhere = secret.iter().filter(|it| !protected.iter().any(|own| it.starts_with(own)));
        protected.extend(elsewhere.cloned().collect::<Vec<_>>());
        let name = hex::encode(&Sha256::digest(paths.workspace.as_str())[..8]);
        let store = resolve(&paths.cache)?.join("workspaces").join(name);
        Ok(Self { paths, folders, protected, secret, store })
    }

    /// Whether a real path holds keys: the stored ones, or those in a process's memory.
    pub fn is_secret(&self, path: &Utf8Path) -> bool {
        self.secret.iter().any(|secret| secret == path)
            || path.starts_with("/proc")
                && matches!(path.file_name(), Some("environ" | "mem" | "kcore"))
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

pub fn user_home() -> Option<Utf8PathBuf> {
    std::env::home_dir().and_then(|home| home.try_into().ok())
}

/// An absolute path with every symlink and `..` resolved. Its last parts need not exist.
pub fn resolve(path: &Utf8Path) -> io::Result<Utf8PathBuf> {
    let mut real = Utf8PathBuf::from("/");
    follow(&mut real, path, &mut Vec::new())?;
    Ok(real)
}

/// A path's real form, and each symlink on the way there, since replacing one would redirect it.
fn names_of(path: &Utf8Path) -> io::Result<Vec<Utf8PathBuf>> {
    let (mut real, mut names) = (Utf8PathBuf::from("/"), Vec::new());
    follow(&mut real, path, &mut names)?;
    names.push(real);
    Ok(names)
}

fn follow(real: &mut Utf8PathBuf, path: &Utf8Path, links: &mut Vec<Utf8PathBuf>) -> io::Result<()> {
    for component in path.components() {
        match component {
            Utf8Component::CurDir => {}
            Utf8Component::ParentDir => drop(real.pop()),
            Utf8Component::RootDir | Utf8Component::Prefix(_) => *real = "/".into(),
            Utf8Component::Normal(name) => {
                real.push(name);
                let Ok(target) = real.read_link() else { continue };
                links.push(real.clone());
                if links.len() > MAX_SYMLINKS as usize {
                    return Err(nix::Error::ELOOP.into());
                }
                real.pop();
                let target = Utf8PathBuf::try_from(target).map_err(|it| it.into_io_error())?;
                follow(real, &target, links)?;
            }
        }
    }
    Ok(())
}
