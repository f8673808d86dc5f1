//! The plugins that a person has added: libraries and npm folders under their hashes, listed in
//! `dashr.lock`.

use std::collections::BTreeMap;
use std::env::consts::DLL_EXTENSION;
use std::fs::File;
use std::time::Instant;

use camino::{Utf8Path, Utf8PathBuf};
use dashr_abi::Library;
use dashr_preset::{Catalog, suggest};
use dashr_sdk::{Code, Result};
use serde::{Deserialize, Serialize};

use crate::files::{self, FORMAT, failed};
use crate::npm::{self, Staged};

/// The added plugins of one `$DASHR_HOME`.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) folder: Utf8PathBuf,
    lockfile: Utf8PathBuf,
}

/// One added plugin. Several may share a library.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Added {
    /// What a row calls it.
    pub name: String,
    /// The version of its crate or package.
    pub version: String,
    /// One sentence for a person.
    #[serde(default)]
    pub description: String,
    /// A git URL, the absolute path of a crate or a library, or `npm:` and a package.
    pub source: String,
    /// The commit, if the source is a git URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The SHA-256 of the source, if that is a crate or a library, or npm's integrity hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// The SHA-256 of the stored library or folder.
    pub sha256: String,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    plugins: Vec<Added>,
}

impl Added {
    /// Whether it is a dsh plugin, which runs in a sidecar.
    pub(crate) fn is_npm(&self) -> bool {
        self.source.starts_with(npm::PREFIX)
    }
}

impl Store {
    /// The store in this home folder. Nothing is read or made yet.
    pub fn new(home: &Utf8Path) -> Self {
        Self { folder: home.join("plugins"), lockfile: home.join("dashr.lock") }
    }

    /// The added plugins, by name.
    pub fn list(&self) -> Result<Vec<Added>> {
        if !self.lockfile.exists() {
            return Ok(Vec::new());
        }
        Ok(files::read_lock::<Contents>(&self.lockfile)?.plugins)
    }

    /// Forgets a plugin, and deletes its library unless another is in it.
    pub fn remove(&self, name: &str) -> Result<Added> {
        self.change(|plugins| {
            plugins.remove(name).ok_or_else(|| {
                let is_bundled = dashr_sdk::linked().iter().any(|it| it.manifest.name == name);
                let hint = match (is_bundled, plugins.is_empty()) {
                    (true, _) => {
                        "it is bundled, so give its row `disabled: true` in a preset".into()
                    }
                    (_, true) => "nor has any other".into(),
                    _ => suggest(name, plugins.keys().map(String::as_str)),
                };
                Code::Config.error(format!("no plugin `{name}` has been added; {hint}"))
            })
        })
    }

    /// The bundled plugins, with these added ones loaded over them.
    pub async fn catalog(&self, added: &[Added]) -> Result<Catalog> {
        let (mut catalog, mut loaded) = (crate::plan::bundled_catalog(), BTreeMap::new());
        for entry in added {
            if entry.is_npm() {
                self.verify(entry)?;
                catalog.insert(npm::plugin(entry, &self.path(entry))?, &entry.sha256);
                continue;
            }
            if !loaded.contains_key(&entry.sha256) {
                let plugins = self.open(entry)?.plugins().await;
                loaded.insert(&entry.sha256, plugins.map_err(|it| unusable(entry, it.message))?);
            }
            let plugin = loaded[&entry.sha256].iter().find(|it| it.manifest.name == entry.name);
            let plugin = plugin.ok_or_else(|| unusable(entry, "its library does not hold it"))?;
            catalog.insert(plugin.clone(), &entry.sha256);
        }
        Ok(catalog)
    }

    /// Checks that a plugin's library or folder is the one that was added.
    pub fn verify(&self, added: &Added) -> Result<()> {
        let path = self.path(added);
        match if added.is_npm() { files::sha256_of_tree(&path) } else { files::sha256(&path) } {
            Ok(hash) if hash == added.sha256 => Ok(()),
            Ok(_) => Err(unusable(added, format!("{path} has changed since it was added"))),
            Err(error) => Err(unusable(added, format!("{path} cannot be read ({error})"))),
        }
    }

    /// Stores a library and its plugins, in place of any with their names or from their source.
    pub(crate) fn insert(&self, library: &Utf8Path, added: &[Added]) -> Result<()> {
        let Some(first) = added.first() else { return Ok(()) };
        let content = std::fs::read(library).map_err(failed("read", library))?;
        self.change(|plugins| {
            plugins.retain(|_, old| old.source != first.source);
            plugins.extend(added.iter().map(|it| (it.name.clone(), it.clone())));
            files::replace(&self.path(first), &content)
        })
    }

    /// Moves a dsh plugin's folder in, in place of any plugin with its name.
    pub(crate) fn insert_staged(&self, staged: &Staged) -> Result<()> {
        let Staged { added, folder, .. } = staged;
        self.change(|plugins| {
            plugins.insert(added.name.clone(), added.clone());
            if self.verify(added).is_ok() {
                return Ok(());
            }
            let path = self.path(added);
            drop(std::fs::remove_dir_all(&path));
            std::fs::rename(folder, &path).map_err(failed("write", &path))
        })
    }

    /// Gives another home the same plugins, as links that it can replace without harm.
    pub(crate) fn mirror_in(&self, home: &Utf8Path) -> Result<()> {
        let mirror = Self::new(home);
        mirror.change(|plugins| {
            for added in self.list()? {
                let link = mirror.path(&added);
                if !link.is_symlink() {
                    std::os::unix::fs::symlink(self.path(&added), link)?;
                }
                plugins.insert(added.name.clone(), added);
            }
            Ok(())
        })
    }

    fn open(&self, added: &Added) -> Result<Library> {
        let started = Instant::now();
        self.verify(added)?;
        tracing::debug!("`{}` hashed in {} µs", added.name, started.elapsed().as_micros());
        Library::load(self.path(added).as_std_path()).map_err(|it| unusable(added, it))
    }

    pub(crate) fn path(&self, added: &Added) -> Utf8PathBuf {
        // The lockfile can be edited by hand, and must not name a file outside the store.
        let name: String = added.sha256.chars().filter(char::is_ascii_hexdigit).collect();
        self.folder.join(format!("{name}.{}", if added.is_npm() { "npm" } else { DLL_EXTENSION }))
    }

    /// Changes the list while no other process can, and then deletes the libraries that left it.
    fn change<T>(
        &self,
        change: impl FnOnce(&mut BTreeMap<String, Added>) -> Result<T>,
    ) -> Result<T> {
        let guard = std::fs::create_dir_all(&self.folder).and_then(|()| File::open(&self.folder));
        let guard = guard.and_then(|folder| folder.lock().map(|()| folder));
        let _guard = guard.map_err(failed("lock", &self.folder))?;
        let before = self.list()?;
        let mut plugins = before.iter().map(|it| (it.name.clone(), it.clone())).collect();
        let outcome = change(&mut plugins)?;
        let contents = Contents { version: FORMAT, plugins: plugins.into_values().collect() };
        files::write_lock(&self.lockfile, "Written by `dashr plugin add`.", &contents)?;
        for old in before {
            if contents.plugins.iter().all(|it| it.sha256 != old.sha256) {
                let path = self.path(&old);
                drop(std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path)));
            }
        }
        Ok(outcome)
    }
}

fn unusable(added: &Added, why: impl std::fmt::Display) -> dashr_sdk::Error {
    let Added { name, source, .. } = added;
    Code::Config.error(format!(
        "the plugin `{name}` cannot be loaded: {why}. `dashr plugin add {source}` adds it again"
    ))
}
