//! Putting plugins in the store: one that a person names, or those that a lockfile lists.

use std::process::Stdio;
use std::time::Duration;

use camino::Utf8Path;
use dashr_abi::Library;
use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Manifest, Result, text};
use tokio::process::Command;

use crate::files::{self, failed};
use crate::lockfile::{self, Locked};
use crate::npm::{self, Packages};
use crate::source::Built;
use crate::{Added, BUNDLED, Npm, Profile, Source, Store};

const LOAD_TIME_LIMIT: Duration = Duration::from_secs(60);

/// Builds a source, and stores each plugin of its library.
pub async fn add(paths: &Paths, source: &Source, profile: Profile) -> Result<Vec<Added>> {
    let built = source.build(paths, profile).await?;
    let added = entries(paths, source, &built).await?;
    Store::new(&paths.home).insert(&built.library, &added)?;
    Ok(added)
}

/// Installs a dsh plugin, and stores it if it can work here. Also returns what a person should
/// know of it.
pub async fn add_npm(paths: &Paths, source: &Npm) -> Result<(Added, Vec<String>)> {
    add_packages(paths, source, None).await
}

async fn add_packages(
    paths: &Paths,
    source: &Npm,
    locked: Option<&Packages>,
) -> Result<(Added, Vec<String>)> {
    let store = Store::new(&paths.home);
    let staged = source.stage(paths, &store.folder, locked).await;
    let staged =
        staged.map_err(|error| Code::Config.error(error.message).context(source.label()))?;
    if let Some(why) = &staged.findings.refusal {
        let refusal = format!("{} is refused: {}", staged.added.source, text::inert(why));
        return Err(Code::Config.error([vec![refusal], staged.notes()].concat().join("\n  ")));
    }
    store.insert_staged(&staged)?;
    Ok((staged.added.clone(), staged.notes()))
}

/// Adds each plugin that a preset's lockfile lists and the store lacks. `announce` hears of each
/// source before it is built.
pub async fn install(
    paths: &Paths,
    preset: &str,
    profile: Profile,
    announce: impl Fn(&str, &str),
) -> Result<()> {
    let (plugins, path) = lockfile::plugins(paths, &crate::finder(paths).load(preset)?)?;
    let store = Store::new(&paths.home);
    for (name, locked) in plugins.iter().filter(|(_, it)| it.source != BUNDLED) {
        let has_packages = |added: &Added| {
            let packages = Packages::read(&store.path(added)).unwrap_or_default();
            packages.versions().eq(locked.packages.versions())
        };
        let is_locked = |added: &Added| {
            (&added.name, &added.revision, &added.checksum)
                == (name, &locked.revision, &locked.checksum)
                && has_packages(added)
        };
        if store.list()?.iter().any(|added| is_locked(added) && store.verify(added).is_ok()) {
            continue;
        }
        if let Some(source) = locked_npm(locked, &path)? {
            announce(name, &source.label());
            add_packages(paths, &source, Some(&locked.packages)).await?;
            continue;
        }
        let source = locked_source(locked, &path)
            .map_err(|it| it.context(format!("the plugin `{name}`")))?;
        announce(name, &source.label());
        add(paths, &source, profile).await?;
    }
    Ok(())
}

/// Loads and starts a library in this process, and writes its manifests beside it. This is what
/// `dashr plugin describe` does, because a damaged library can crash whoever loads it.
pub async fn describe(library: &Utf8Path) -> Result<()> {
    let manifests = async {
        let loaded = Library::load(library.as_std_path());
        let plugins = loaded.map_err(|it| Code::Config.error(it.to_string()))?.plugins().await?;
        Ok(plugins.into_iter().map(|plugin| plugin.manifest).collect())
    };
    let manifests: Result<Vec<Manifest>> = manifests.await;
    files::replace(&library.with_extension("json"), &serde_json::to_vec(&manifests)?)
}

/// What the store would record for each plugin of a library.
pub(crate) async fn entries(paths: &Paths, source: &Source, built: &Built) -> Result<Vec<Added>> {
    let (label, checksum) = (source.label(), source.checksum()?);
    let manifests = manifests(paths, &built.library).await.map_err(|error| {
        let why = error.message.replace(&format!("{}: ", built.library), "");
        Code::Config.error(format!("{label} is refused: {why}"))
    })?;
    let sha256 = files::sha256(&built.library).map_err(failed("read", &built.library))?;
    let entry = |manifest: Manifest| Added {
        name: manifest.name,
        version: manifest.version,
        description: manifest.description,
        source: label.clone(),
        revision: built.revision.clone(),
        checksum: checksum.clone(),
        sha256: sha256.clone(),
    };
    Ok(manifests.into_iter().map(entry).collect())
}

async fn manifests(paths: &Paths, library: &Utf8Path) -> Result<Vec<Manifest>> {
    let mut describe = Command::new(&paths.launcher);
    describe.args(["plugin", "describe", library.as_str()]).kill_on_drop(true);
    let status = describe.stdin(Stdio::null()).stdout(Stdio::null()).status();
    let status = tokio::time::timeout(LOAD_TIME_LIMIT, status).await;
    let status =
        status.map_err(|_| Code::Config.error("it hangs when loaded; tell its author"))??;
    let described = std::fs::read(library.with_extension("json")).map_err(|_| {
        Code::Config.error(format!("loading it crashes ({status}); build or download it again"))
    })?;
    let manifests = serde_json::from_slice::<Result<Vec<Manifest>>>(&described)??;
    let is_plain = |it: char| it.is_alphanumeric() || matches!(it, '-' | '_');
    for (index, Manifest { name, .. }) in manifests.iter().enumerate() {
        if name.is_empty() || !name.chars().all(is_plain) {
            return Err(Code::Config.error(format!(
                "`{name}` cannot name a plugin; use letters, digits, `-` and `_`"
            )));
        }
        if manifests[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(
                Code::Config.error(format!("it has two plugins named `{name}`; rename one"))
            );
        }
    }
    if manifests.is_empty() {
        return Err(Code::Config.error("it holds no plugin; mark a function with `#[plugin]`"));
    }
    Ok(manifests)
}

fn locked_npm(locked: &Locked, lockfile: &Utf8Path) -> Result<Option<Npm>> {
    let source = match locked.source.strip_prefix(npm::PREFIX).filter(|it| it.starts_with('.')) {
        Some(tarball) => format!("{}{}", npm::PREFIX, lockfile.with_file_name(tarball)),
        None => locked.source.clone(),
    };
    Npm::parse(&source, locked.packages.field("@deepseek-ai/dsh-tools", "version"))
}

/// The checksum is compared before the build, since a build already runs the crate's code.
fn locked_source(locked: &Locked, lockfile: &Utf8Path) -> Result<Source> {
    if let Some(revision) = &locked.revision {
        return Source::parse(&format!("{}#{revision}", locked.source));
    }
    let source = Source::parse(lockfile.with_file_name(&locked.source).as_str())?;
    if source.checksum()? != locked.checksum {
        return Err(Code::Config.error(format!(
            "{} is not what {lockfile} locks; restore it, or `dashr plugin add` it and lock again",
            source.label()
        )));
    }
    Ok(source)
}
