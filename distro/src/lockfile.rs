//! A preset's lockfile: all that decides what runs, and nothing that depends on the machine.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use dashr_preset::Preset;
use dashr_sdk::host::Paths;
use dashr_sdk::text::inert;
use dashr_sdk::{Code, Result};
use serde::{Deserialize, Serialize};

use crate::files::{self, FORMAT};
use crate::npm::{self, Packages};
use crate::plan::IMPLIED;
use crate::source::Listing;
use crate::{Added, BUNDLED, Kind, Plan, Store, curated, python};

const CORE_VERSION: &str = env!("CARGO_PKG_VERSION");
const KERNEL_PLUGIN: &str = "ipython";
const MOST_DIFFERENCES_SHOWN: usize = 12;

/// What a preset runs, and the file that says so.
pub struct Lockfile {
    path: Utf8PathBuf,
    /// What to call the preset in a command.
    preset: String,
    /// Whether a lockfile comes with the launcher, for when there is none at `path`.
    is_shipped: bool,
    pub(crate) contents: Contents,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Contents {
    version: u32,
    core: String,
    pub plugins: BTreeMap<String, Locked>,
    pub python: BTreeSet<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Locked {
    pub version: String,
    /// A path is relative to the lockfile.
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// Where it is in its repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// The branch, tag or commit that `dashr plugin update` goes to, if not the head.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<String>,
    /// A market's entry may be all the manifest that a pack has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listing: Option<Listing>,
    /// For a Python plugin, every package that runs with it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub python: BTreeSet<String>,
    /// For a dsh plugin, every npm package that runs with it.
    #[serde(default, skip_serializing_if = "Packages::is_empty")]
    pub packages: Packages,
}

impl Lockfile {
    /// What the plan runs on this machine now.
    pub fn of(paths: &Paths, plan: &Plan) -> Result<Self> {
        let (path, preset) = locate(paths, &plan.preset);
        let mut contents = Contents {
            version: FORMAT,
            core: CORE_VERSION.into(),
            plugins: BTreeMap::new(),
            python: BTreeSet::new(),
        };
        for row in plan.rows() {
            let added = plan.added.get(&row.plugin);
            if row.plugin == KERNEL_PLUGIN {
                contents.python.extend(python_packages(&plan.preset, &row.id));
            }
            let source = portable(&row.source, &path);
            let locked = added.map(|it| Locked::of(&Store::new(&paths.home), it)).transpose()?;
            let locked = Locked { version: row.version, source, ..locked.unwrap_or_default() };
            contents.plugins.insert(row.plugin, locked);
        }
        Ok(Self { is_shipped: is_shipped(&plan.preset, &path), path, preset, contents })
    }

    /// Beside the preset's file, or in the person's presets folder for a shipped preset.
    pub fn path(&self) -> &Utf8Path {
        &self.path
    }

    /// Its path, or what stands for that if it came with the launcher.
    pub fn name(&self) -> String {
        if self.is_shipped {
            format!("the lockfile of `{}`", self.preset)
        } else {
            self.path.to_string()
        }
    }

    /// Writes it.
    pub fn write(&self) -> Result<()> {
        files::write_lock(&self.path, "Written by `dashr preset lock`.", &self.contents)
    }

    /// The version of the launcher that the file locks, if that is an earlier one.
    pub fn earlier_release(&self) -> Option<String> {
        read(&self.path, &self.preset).ok().filter(Contents::is_older).map(|locked| locked.core)
    }

    /// Fails, naming each difference, unless the file says the same.
    pub fn verify(&self) -> Result<()> {
        let mut locked = if self.is_shipped {
            let mut locked = self.contents.clone();
            locked.plugins.retain(|_, it| it.source == BUNDLED);
            locked.plugins.extend(curated::locked()?);
            locked
        } else {
            read(&self.path, &self.preset)?
        };
        // A lockfile may be older than the row that every tree has. It comes with the core.
        if let Some(implied) = self.contents.plugins.get(IMPLIED).filter(|it| it.source == BUNDLED)
        {
            locked.plugins.entry(IMPLIED.into()).or_insert_with(|| implied.clone());
        }
        let (locked, actual) = (locked.facts(), self.contents.facts());
        let subjects: BTreeSet<_> = locked.keys().chain(actual.keys()).collect();
        let describe = |subject: &String| match (locked.get(subject), actual.get(subject)) {
            (Some(locked), Some(actual)) if locked == actual => None,
            (Some(locked), Some(actual)) => {
                Some(format!("{subject} is locked at {locked}, and is {actual} here"))
            }
            (Some(_), None) => Some(format!("{subject} is locked, and is no longer used")),
            (None, _) => Some(format!("{subject} is used, and is not locked")),
        };
        let mut differences: Vec<_> = subjects.into_iter().filter_map(describe).collect();
        if differences.is_empty() {
            return Ok(());
        }
        let more = differences.drain(MOST_DIFFERENCES_SHOWN.min(differences.len())..).count();
        differences.extend((more > 0).then(|| format!("and {more} more")));
        let (path, preset) = (self.name(), &self.preset);
        let remedy = match self.earlier_release() {
            Some(release) => format!("Use dashr {release}, or run"),
            None => format!("Run `dashr preset install {preset}` to get what is locked, or"),
        };
        Err(Code::Config.error(inert(&format!(
            "{path} does not match what would run:\n  {}\n{remedy} `dashr preset lock {preset}` to \
             lock what is here",
            differences.join("\n  ")
        ))))
    }
}

impl Contents {
    fn is_older(&self) -> bool {
        let [locked, own] = [&self.core, CORE_VERSION].map(|it| semver::Version::parse(it).ok());
        locked.zip(own).is_some_and(|(locked, own)| locked < own)
    }

    /// What an earlier release locked runs in this one, but not what a later one did.
    fn check_core(&self, path: &Utf8Path, preset: &str) -> Result<()> {
        if self.core == CORE_VERSION || self.is_older() {
            return Ok(());
        }
        Err(Code::Config.error(format!(
            "{path} locks dashr {}, and this is {CORE_VERSION}; install that version, or run \
             `dashr preset lock {preset}`",
            self.core
        )))
    }

    fn facts(&self) -> BTreeMap<String, String> {
        let plugins = self.plugins.iter().flat_map(|(name, it)| it.facts(name));
        let python =
            self.python.iter().map(|it| (format!("the Python package `{it}`"), String::new()));
        plugins.chain(python).chain([("dashr".into(), self.core.clone())]).collect()
    }
}

impl Locked {
    pub fn of(store: &Store, added: &Added) -> Result<Self> {
        Self::at(added, &store.path(added))
    }

    /// Of a plugin whose library or folder is `content`.
    pub fn at(added: &Added, content: &Utf8Path) -> Result<Self> {
        let Added { version, source, revision, checksum, folder, listing, .. } = added.clone();
        let mut locked = Self { version, source, revision, checksum, folder, ..Self::default() };
        locked.follows = added.follows.clone().filter(|_| listing.is_none());
        match added.kind() {
            Kind::Dsh => locked.packages = Packages::read(content)?,
            Kind::Python => locked.python = python::pins(content)?,
            Kind::Pack => locked.listing = listing,
            Kind::Native => (),
        }
        Ok(locked)
    }

    /// All that decides what runs, each with its subject.
    pub fn facts(&self, name: &str) -> BTreeMap<String, String> {
        // The same checksum or revision is the same code, wherever it was fetched from.
        let content = self.checksum.as_ref().or(self.revision.as_ref()).unwrap_or(&self.source);
        let own = (format!("the plugin `{name}`"), format!("{} ({content})", self.version));
        let npm = self.packages.versions();
        let npm =
            npm.map(|(path, version)| (format!("the npm package `{path}` of `{name}`"), version));
        let python = self.python.iter().map(|pin| {
            let (package, version) = pin.split_once("==").unwrap_or((pin, ""));
            (format!("the Python package `{package}` of `{name}`"), version.to_owned())
        });
        let entry = self.listing.iter().flat_map(|it| &it.entry);
        let entry =
            entry.filter(|(key, _)| !matches!(key.as_str(), "name" | "description" | "version"));
        let entry =
            entry.map(|(key, it)| (format!("the market's `{key}` of `{name}`"), it.to_string()));
        npm.chain(python).chain(entry).chain([own]).collect()
    }
}

/// The plugins that a preset's lockfile lists, and the path that their sources are relative to.
pub(crate) fn plugins(
    paths: &Paths,
    preset: &Preset,
) -> Result<(BTreeMap<String, Locked>, Utf8PathBuf)> {
    let (path, name) = locate(paths, preset);
    if is_shipped(preset, &path) {
        return Ok((curated::locked()?, path));
    }
    let contents = read(&path, &name)?;
    contents.check_core(&path, &name)?;
    Ok((contents.plugins, path))
}

fn is_shipped(preset: &Preset, lockfile: &Utf8Path) -> bool {
    preset.file().is_none() && preset.name() == curated::PRESET && !lockfile.exists()
}

/// The lockfile's path, and what to call the preset in a command.
fn locate(paths: &Paths, preset: &Preset) -> (Utf8PathBuf, String) {
    let Some(file) = preset.file() else {
        return (paths.home.join(format!("presets/{}.lock", preset.name())), preset.name().into());
    };
    let shown =
        file.strip_prefix(&paths.workspace).map_or(file.into(), |it| Utf8Path::new(".").join(it));
    (file.with_extension("lock"), shown.into())
}

fn read(path: &Utf8Path, preset: &str) -> Result<Contents> {
    if !path.exists() {
        let problem =
            format!("there is no lockfile {path}; `dashr preset lock {preset}` writes it");
        return Err(Code::Config.error(problem));
    }
    files::read_lock(path)
}

fn portable(source: &str, lockfile: &Utf8Path) -> String {
    if let Some(package) = source.strip_prefix(npm::PREFIX) {
        return format!("{}{}", npm::PREFIX, portable(package, lockfile));
    }
    let folder = lockfile.parent().and_then(|folder| folder.canonicalize_utf8().ok());
    let is_path = source != BUNDLED && Utf8Path::new(source).is_absolute();
    let relative = folder.filter(|_| is_path).and_then(|it| pathdiff::diff_paths(source, it));
    relative.map_or_else(
        || source.into(),
        |path| format!("./{}", path.display()).replace("./../", "../"),
    )
}

fn python_packages(preset: &Preset, row: &str) -> Vec<String> {
    let pinned = dashr_ipython::PINNED_PACKAGES.lines().map(str::trim);
    let pinned =
        pinned.filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned);
    let extras = match preset.value(row, "packages") {
        Some(serde_json::Value::Array(packages)) => packages,
        variable => variable.into_iter().collect(),
    };
    pinned.chain(extras.iter().filter_map(|it| it.as_str().map(str::to_owned))).collect()
}
