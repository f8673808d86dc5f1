//! The plugins that a person has added: libraries and folders under their hashes, listed in
//! `dashr.lock`.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::Instant;

use camino::{Utf8Path, Utf8PathBuf};
use dashr_abi::Library;
use dashr_preset::{Catalog, suggest};
use dashr_sdk::{Code, Result, text};
use serde::{Deserialize, Serialize};

use crate::files::{self, FORMAT, failed};
use crate::source::Listing;
use crate::stage::{Staged, is_bundled};
use crate::{Kind, npm, pack, python};

/// The added plugins of one `$DASHR_HOME`.
#[derive(Clone, Debug)]
pub struct Store {
    folder: Utf8PathBuf,
    lockfile: Utf8PathBuf,
}

/// One added plugin. Several may share a library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Added {
    /// What a row calls it.
    pub name: String,
    /// The version of its crate or package.
    pub version: String,
    /// One sentence for a person.
    #[serde(default)]
    pub description: String,
    /// A git URL, the absolute path of a folder or a library, or `npm:` and a package.
    pub source: String,
    /// The commit, if the source is a git URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The SHA-256 of the source, or npm's integrity hash. A crate from git has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// The SHA-256 of the stored library or folder.
    pub sha256: String,
    /// 0.1.0 did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) kind: Option<Kind>,
    /// Where it is in its repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) folder: Option<String>,
    /// The branch, tag or commit that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) follows: Option<String>,
    /// What its market says of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) listing: Option<Listing>,
    /// The checksum of an edit that failed as an update, and so is not picked up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rejected: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    plugins: Vec<Added>,
}

impl Added {
    pub(crate) fn new(name: &str, version: &str, description: &str) -> Self {
        let (version, description) =
            (text::inert(&text::headline(version, 80)), text::inert(description));
        Self { name: name.into(), version, description, ..Self::default() }
    }

    /// What it is made of.
    pub fn kind(&self) -> Kind {
        let is_npm = self.source.starts_with(npm::PREFIX);
        self.kind.unwrap_or(if is_npm { Kind::Dsh } else { Kind::Native })
    }

    /// What `dashr plugin add` is given for it.
    pub fn origin(&self) -> String {
        self.listing.as_ref().map_or_else(|| self.address(self.follows.as_deref()), Listing::label)
    }

    /// Its source, at some revision.
    pub(crate) fn address(&self, revision: Option<&str>) -> String {
        match (revision, &self.folder) {
            (_, Some(folder)) => {
                format!("{}#{}:{folder}", self.source, revision.unwrap_or_default())
            }
            (Some(revision), None) => format!("{}#{revision}", self.source),
            (None, None) => self.source.clone(),
        }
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

    /// One added plugin.
    pub fn get(&self, name: &str) -> Result<Added> {
        let plugins = self.list()?;
        let found = plugins.iter().find(|it| it.name == name).cloned();
        found.ok_or_else(|| unknown(name, plugins.iter().map(|it| it.name.as_str()).collect()))
    }

    /// Forgets a plugin, and deletes its library unless another is in it.
    pub fn remove(&self, name: &str) -> Result<Added> {
        self.change(|plugins| {
            let removed = plugins.remove(name);
            removed.ok_or_else(|| unknown(name, plugins.keys().map(String::as_str).collect()))
        })
    }

    /// The bundled plugins, with these added ones loaded over them.
    pub async fn catalog(&self, added: &[Added]) -> Result<Catalog> {
        self.load_over(crate::plan::bundled_catalog(), added).await
    }

    pub(crate) async fn load_over(&self, mut catalog: Catalog, added: &[Added]) -> Result<Catalog> {
        let mut loaded = BTreeMap::new();
        for entry in added {
            if entry.kind() != Kind::Native {
                self.verify(entry)?;
                let plugin = match entry.kind() {
                    Kind::Python => python::plugin(entry, &self.path(entry), None)?,
                    Kind::Pack => pack::plugin(entry, &self.path(entry))?,
                    _ => npm::plugin(entry, &self.path(entry))?,
                };
                catalog.insert(plugin, &entry.sha256);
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
        match sha256(added.kind(), &path) {
            Ok(hash) if hash == added.sha256 => Ok(()),
            Ok(_) => Err(unusable(added, format!("{path} has changed since it was added"))),
            Err(error) => Err(unusable(added, format!("{path} cannot be read ({error})"))),
        }
    }

    /// What a person should know of an added plugin.
    pub(crate) fn notes(&self, added: &Added) -> Result<Vec<String>> {
        match added.kind() {
            Kind::Native => Ok(Vec::new()),
            Kind::Dsh => npm::notes_of(&self.path(added)),
            Kind::Python => python::notes(&self.path(added)),
            Kind::Pack => pack::notes(&self.path(added)),
        }
    }

    /// Moves plugins in, in place of any with their names, and of those of an older library from
    /// their source.
    pub(crate) fn insert(&self, staged: &Staged) -> Result<()> {
        self.place(&staged.made.added, |path| files::relocate(&staged.content, path))
    }

    /// As `insert`, for a home that does not outlive what is staged.
    pub(crate) fn link(&self, staged: &Staged) -> Result<()> {
        self.place(&staged.made.added, |path| {
            Ok(std::os::unix::fs::symlink(&staged.content, path)?)
        })
    }

    pub(crate) fn reject(&self, name: &str, checksum: String) -> Result<()> {
        self.change(|plugins| {
            plugins.entry(name.into()).and_modify(|it| it.rejected = Some(checksum));
            Ok(())
        })
    }

    /// Gives another home the same plugins, as links that it can replace without harm. `copied` is
    /// no link, since that home's sandbox may not see this one.
    pub(crate) fn mirror_in(&self, home: &Utf8Path, copied: Option<&str>) -> Result<()> {
        let mirror = Self::new(home);
        mirror.change(|plugins| {
            for added in self.list()? {
                let (own, link) = (self.path(&added), mirror.path(&added));
                if copied == Some(&added.name) && own.is_dir() && !link.exists() {
                    files::copy_tree(&own, &link)?;
                } else if link.symlink_metadata().is_err() {
                    std::os::unix::fs::symlink(own, link)?;
                }
                plugins.insert(added.name.clone(), added);
            }
            Ok(())
        })
    }

    fn place(&self, added: &[Added], put: impl FnOnce(&Utf8Path) -> Result<()>) -> Result<()> {
        let Some(first) = added.first() else { return Ok(()) };
        self.change(|plugins| {
            let is_older = |old: &Added| {
                old.kind() == Kind::Native && old.address(None) == first.address(None)
            };
            plugins.retain(|_, old| !is_older(old));
            plugins.extend(added.iter().map(|it| (it.name.clone(), it.clone())));
            let path = self.path(first);
            if self.verify(first).is_ok() && !path.is_symlink() {
                return Ok(());
            }
            drop(std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path)));
            put(&path)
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
        self.folder.join(format!("{name}.{}", added.kind().extension()))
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

/// The hash of a library or folder as it is stored.
pub(crate) fn sha256(kind: Kind, path: &Utf8Path) -> std::io::Result<String> {
    match kind {
        Kind::Native => files::sha256(path),
        Kind::Dsh | Kind::Python => files::sha256_of_tree(path),
        Kind::Pack => pack::sha256(path).map_err(std::io::Error::other),
    }
}

fn unknown(name: &str, added: Vec<&str>) -> dashr_sdk::Error {
    let hint = match (is_bundled(name), added.is_empty()) {
        (true, _) => "it is bundled, so give its row `disabled: true` in a preset".into(),
        (_, true) => "nor has any other".into(),
        _ => suggest(name, added),
    };
    Code::Config.error(format!("no plugin `{name}` has been added; {hint}"))
}

fn unusable(added: &Added, why: impl std::fmt::Display) -> dashr_sdk::Error {
    let (name, source) = (&added.name, added.origin());
    Code::Config.error(format!(
        "the plugin `{name}` cannot be loaded: {why}. `dashr plugin add {source}` adds it again"
    ))
}
