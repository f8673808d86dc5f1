//! The `host` service, and a `user` for when nobody is there.

use std::path::PathBuf;

use dashr_conventions::Places;
use dashr_conventions::trust::Stored;
use dashr_sdk::host::{Host, Paths, Trust};
use dashr_sdk::prelude::*;
use dashr_sdk::user::{Question, User};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use parking_lot::Mutex;

use crate::usage;

/// Enough for a log, a socket and a kernel's pipes for each of several hundred agents.
const OPEN_FILES: u64 = 16_384;

pub struct Launcher {
    paths: Paths,
    /// What is trusted for this run, in place of what is stored.
    pub(crate) lent_trust: Mutex<Option<Trust>>,
}

impl Launcher {
    pub fn new(paths: Paths) -> Self {
        Self { paths, lent_trust: Mutex::default() }
    }
}

/// The user of a headless run.
pub struct Nobody;

/// Where things are. The workspace defaults to the current folder.
pub fn paths(workspace: Option<&Utf8Path>) -> Result<Paths> {
    let workspace = workspace.unwrap_or(".".into());
    let workspace = workspace.canonicalize_utf8().map_err(|error| {
        usage(format!("cannot work in `{workspace}`: {error}; change to another folder"))
    })?;
    let home = folder("DASHR_HOME", dirs::home_dir().map(|home| home.join(".dashr")))?;
    let cache = folder("DASHR_CACHE", dirs::cache_dir().map(|cache| cache.join("dashr")))?;
    let launcher = Utf8PathBuf::try_from(std::env::current_exe()?)
        .map_err(|_| usage("the path of the dashr binary is not UTF-8; move it"))?;
    Ok(Paths::new(workspace, home, cache, launcher))
}

fn folder(variable: &str, default: Option<PathBuf>) -> Result<Utf8PathBuf> {
    let path =
        std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from).or(default);
    let path = path.and_then(|path| Utf8PathBuf::try_from(std::path::absolute(path).ok()?).ok());
    let path =
        path.ok_or_else(|| usage(format!("set {variable} to a folder whose path is UTF-8")))?;
    match path.ancestors().find(|ancestor| ancestor.exists()) {
        Some(file) if !file.is_dir() => {
            Err(usage(format!("{file} is a file; set {variable} to a folder")))
        }
        _ => Ok(path),
    }
}

/// The usual soft limit of 1,024 is reached by a tree of about a hundred kernels.
pub fn raise_file_limit() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && let Err(error) = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(OPEN_FILES)), hard)
    {
        tracing::debug!(%error, "the limit on open files stays at {soft}");
    }
}

#[async_trait]
impl Host for Launcher {
    async fn paths(&self) -> Result<Paths> {
        Ok(self.paths.clone())
    }

    async fn key(&self, provider: &str, variable: &str) -> Result<Option<String>> {
        match std::env::var(variable).unwrap_or_default().trim() {
            "" => dashr_distro::credentials::stored_key(&self.paths.home, provider),
            key => Ok(Some(key.to_owned())),
        }
    }

    async fn trust(&self) -> Result<Trust> {
        let lent = self.lent_trust.lock().clone();
        Ok(lent.unwrap_or_else(|| Stored::read(&Places::new(&self.paths)).trust))
    }
}

#[async_trait]
impl User for Nobody {
    async fn is_present(&self) -> Result<bool> {
        Ok(false)
    }

    async fn ask(&self, _: Question, _: Cancel) -> Result<String> {
        Err(Code::Unavailable
            .error("nobody is here to ask; decide for yourself, and say what you assumed"))
    }
}
