//! The kernel's Python environment in the cache. It is never used until it is whole.

use std::fs::{self, File, TryLockError};
use std::time::Duration;

use dashr_sdk::kernels::Finding;
use dashr_sdk::prelude::*;
use dashr_sdk::user::Notice;
use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

use crate::PINNED_PACKAGES;
use crate::installer::{INSTALL_VENV, Installer};
use crate::python::{self, INSTALL_PYTHON};

pub static PACKAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/python/dashr_kernel");

const MARKER: &str = "ready.json";
const MARKER_VERSION: u32 = 1;
const LOCK_POLL: Duration = Duration::from_millis(100);

pub struct Environment {
    installer: Installer,
    folder: Utf8PathBuf,
}

/// An environment that can be used.
#[derive(Clone)]
pub struct Ready {
    pub python: Utf8PathBuf,
    /// The folder that holds `dashr_kernel`.
    pub support: Utf8PathBuf,
    /// The folder that holds the kernel's packages.
    pub packages: Utf8PathBuf,
    pub description: String,
}

/// The last file that a build writes.
#[derive(Serialize, Deserialize)]
struct Marker {
    version: u32,
    /// What `bin/python` led to. An upgrade of the system's Python changes this.
    interpreter: Utf8PathBuf,
    python: String,
}

impl Environment {
    pub fn new(mut installer: Installer, cache: &Utf8Path) -> Result<Self> {
        let Installer { packages, trusted, .. } = &mut installer;
        let is_option = |it: &&String| it.trim().is_empty() || it.trim_start().starts_with('-');
        if let Some(package) = packages.iter().find(is_option) {
            return Err(Code::Config.error(format!(
                "`{package}` in `packages` names no package; write one such as `numpy` or `rich>=14`"
            )));
        }
        packages.sort();
        let recipe = json!([PINNED_PACKAGES, packages, trusted.chosen_python]).to_string();
        let folder = cache.join("python").join(format!("env-{}", digest([recipe.as_bytes()])));
        Ok(Self { installer, folder })
    }

    /// Fails if the environment is not there, and there is no Python to build it from.
    pub async fn check_buildable(&self) -> Result<()> {
        match self.marker() {
            Some(_) => Ok(()),
            None => self.installer.trusted.python().await.map(drop),
        }
    }

    /// The environment, which is built first if need be. Other processes may be doing the same.
    pub async fn ready(&self) -> Result<Ready> {
        let files = PACKAGE.files().map(|file| file.contents());
        let support = self.folder.join(format!("support-{}", digest(files)));
        let marker = match self.marker() {
            Some(marker) if support.exists() => marker,
            _ => self.complete(&support).await?,
        };
        let description = self.describe(&marker);
        let packages = self.packages_for(python::minor(&marker.python));
        Ok(Ready { python: self.python(), support, packages, description })
    }

    /// The kernel's packages for a version of Python, which are fetched first if need be.
    pub async fn fetch_for(&self, minor: &str) -> Result<Utf8PathBuf> {
        let packages = self.packages_for(minor);
        if packages.exists() {
            return Ok(packages);
        }
        let _lock = self.lock().await?;
        if !packages.exists() {
            self.say(format!(
                "Fetching the kernel's packages for Python {minor}. This happens once."
            ))
            .await;
            let unfinished = packages.with_extension("unfinished");
            drop(tokio::fs::remove_dir_all(&unfinished).await);
            self.installer.fetch(&self.folder, minor, &unfinished).await?;
            fs::rename(unfinished, &packages).map_err(|error| self.unwritable(&error))?;
        }
        Ok(packages)
    }

    pub fn packages_for(&self, minor: &str) -> Utf8PathBuf {
        self.folder.join(format!("lib/python{minor}/site-packages"))
    }

    pub fn is_built(&self) -> bool {
        self.marker().is_some()
    }

    pub async fn health(&self) -> Finding {
        if let Some(marker) = self.marker() {
            return Finding::new("Python", self.describe(&marker));
        }
        match self.installer.trusted.python().await {
            Ok(python) if !python.has_venv && self.installer.uv().is_none() => {
                Finding::new("Python", format!("{} lacks `venv` or `ensurepip`", python.path))
                    .with_fix(INSTALL_VENV.to_owned())
            }
            Ok(_) => Finding::new(
                "Python",
                "found; the kernel's environment is built at its first use, or by `dashr setup`",
            ),
            Err(error) => {
                let cause = error.message.trim_end_matches(INSTALL_PYTHON).trim_end_matches("; ");
                Finding::new("Python", cause).with_fix(INSTALL_PYTHON.to_owned())
            }
        }
    }

    pub fn folder(&self) -> &Utf8Path {
        &self.folder
    }

    fn python(&self) -> Utf8PathBuf {
        self.folder.join("bin/python")
    }

    fn describe(&self, marker: &Marker) -> String {
        format!("Python {} with the kernel's packages, in {}", marker.python, self.folder)
    }

    fn marker(&self) -> Option<Marker> {
        let marker: Marker =
            serde_json::from_slice(&fs::read(self.folder.join(MARKER)).ok()?).ok()?;
        let interpreter = self.python().canonicalize_utf8().ok()?;
        (marker.version == MARKER_VERSION && marker.interpreter == interpreter).then_some(marker)
    }

    async fn complete(&self, support: &Utf8Path) -> Result<Marker> {
        let _lock = self.lock().await?;
        let marker = match self.marker() {
            Some(marker) => marker,
            None => self.build().await?,
        };
        if !support.exists() {
            self.unpack(support).await?;
        }
        Ok(marker)
    }

    async fn lock(&self) -> Result<File> {
        let path = self.folder.with_extension("lock");
        let folder = path.parent().unwrap_or(&path);
        let opened = fs::create_dir_all(folder).and_then(|()| File::create(&path));
        let file = opened.map_err(|error| self.unwritable(&error))?;
        let mut has_said = self.is_built();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(self.unwritable(&error)),
                Err(TryLockError::WouldBlock) if std::mem::replace(&mut has_said, true) => {}
                Err(TryLockError::WouldBlock) => {
                    self.say("Waiting for another DASHR to build the Python environment.").await;
                }
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    async fn build(&self) -> Result<Marker> {
        let base = self.installer.trusted.python().await?;
        let started = std::time::Instant::now();
        self.say(format!(
            "Building the kernel's environment from Python {}. This happens once.",
            base.version
        ))
        .await;
        if self.folder.exists() {
            // A stale marker must not vouch for what is built next.
            drop(fs::remove_file(self.folder.join(MARKER)));
            tokio::fs::remove_dir_all(&self.folder).await.map_err(|it| self.unwritable(&it))?;
        }
        self.installer.install(&base, &self.folder).await?;
        let marker = Marker {
            version: MARKER_VERSION,
            interpreter: self.python().canonicalize_utf8()?,
            python: base.version,
        };
        fs::write(self.folder.join(MARKER), serde_json::to_vec(&marker)?)
            .map_err(|error| self.unwritable(&error))?;
        self.say(format!("The environment is ready after {} s.", started.elapsed().as_secs()))
            .await;
        Ok(marker)
    }

    /// Writes out our own package, compiled, because the sandbox cannot write bytecode here.
    async fn unpack(&self, support: &Utf8Path) -> Result<()> {
        let unfinished = support.with_extension("unfinished");
        let package = unfinished.join("dashr_kernel");
        let write = || {
            fs::create_dir_all(&package)?;
            let path = |file: &include_dir::File| package.as_std_path().join(file.path());
            PACKAGE.files().try_for_each(|file| fs::write(path(file), file.contents()))
        };
        write().map_err(|error| self.unwritable(&error))?;
        self.installer.compile(&self.python(), &package).await?;
        fs::rename(unfinished, support).map_err(|error| self.unwritable(&error))
    }

    fn unwritable(&self, error: &std::io::Error) -> Error {
        Code::Failed.error(format!(
            "cannot write the kernel's environment to {}: {error}; set DASHR_CACHE to a writable \
             folder with about 200 MB free",
            self.folder
        ))
    }

    async fn say(&self, text: impl Into<String>) {
        self.installer.ctx.emit(Notice::new(text)).await;
    }
}

pub fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let hasher = parts.into_iter().fold(Sha256::new(), Digest::chain_update);
    hex::encode(&hasher.finalize()[..6])
}
