//! Plugins in Python: a copy of the folder, beside the packages that it declares.

use std::collections::BTreeSet;
use std::sync::Arc;

use camino::Utf8Path;
use dashr_preset::{Preset, Tree, Variables};
use dashr_registry::Registry;
use dashr_sdk::host::{Host, Paths};
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::{Code, Manifest, Plugin, Result, async_trait, text};
use dashr_sidecar::Guest;
use dashr_sidecar::python::{self, Described, Installed, Script};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::contents::Contents;
use crate::files::{self, FORMAT};
use crate::stage::{Made, SOURCE, is_bundled, is_row_name, listed, smoke_in};
use crate::{Added, Kind};

pub(crate) const MAIN: &str = "plugin.py";
const PACKAGES: &str = "packages";

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    installed: Installed,
    described: Described,
}

/// The launcher, as the sandbox of a first import sees it.
struct Aside(Paths);

/// What a row calls the plugin in a folder of this name.
pub(crate) fn name_for(folder: &str) -> Result<String> {
    let name = folder.to_lowercase().replace([' ', '.'], "-");
    let problem = match is_row_name(&name) {
        true if is_bundled(&name) => "is the name of a bundled plugin",
        true => return Ok(name),
        false => "cannot name a plugin, as it has more than letters, digits, `-` and `_`",
    };
    Err(Code::Config.error(format!("`{name}` {problem}; give the folder another name")))
}

/// Completes a folder that holds the source.
pub(crate) async fn make(
    paths: &Paths,
    name: &str,
    folder: &Utf8Path,
    pins: Option<&BTreeSet<String>>,
) -> Result<Made> {
    let name = name_for(name)?;
    let (source, packages) = (folder.join(SOURCE), folder.join(PACKAGES));
    let installed = python::install(&paths.cache, &source, &packages, pins).await?;
    let script = Script { source, packages, installed, schema: None };
    let described = match probe(paths, &script).await {
        Ok(described) => described,
        Err(error) => return Ok(Made::refused(&error.message)),
    };
    let about = text::headline(&described.description, 200);
    let added = vec![Added::new(&name, &described.version, &about)];
    files::write_record(
        folder,
        &Record { version: FORMAT, installed: script.installed, described },
    )?;
    Ok(Made { added, notes: notes(folder)?, refusal: None })
}

/// The plugin in a stored folder, whose hash has been checked. `edited` stands in for its source.
pub(crate) fn plugin(
    added: &Added,
    folder: &Utf8Path,
    edited: Option<&Utf8Path>,
) -> Result<Plugin> {
    let Record { installed, described, .. } = files::read_record(folder)?;
    let folder = folder.canonicalize_utf8()?;
    let source = edited.map_or_else(|| folder.join(SOURCE), Utf8Path::to_owned);
    let manifest = Manifest::new(&added.name, &added.version)
        .with_description(&added.description)
        .with_smoke(smoke_in(&source)?.unwrap_or_default());
    let schema = edited.is_none().then_some(described.schema);
    let script = Script { source, packages: folder.join(PACKAGES), installed, schema };
    Ok(dashr_sidecar::plugin(manifest, Guest::Python(script)))
}

/// The files of the folder that a plugin was added from, if they have changed since.
pub(crate) fn edit_of(added: &Added) -> Result<Option<Contents>> {
    let folder = Utf8Path::new(&added.source);
    let is_own = added.revision.is_none() && added.listing.is_none();
    if added.kind() != Kind::Python || !is_own || !folder.join(MAIN).is_file() {
        return Ok(None);
    }
    let contents = Contents::of(folder, Kind::Python)?;
    let checksum = Some(contents.checksum()?);
    Ok((checksum != added.checksum && checksum != added.rejected).then_some(contents))
}

/// The plugin as its folder is now, if that differs. It runs from a copy, so that a restart after
/// a crash takes no later edit. `added` gets the copy's checksum.
pub(crate) fn edited(
    paths: &Paths,
    added: &mut Added,
    stored: &Utf8Path,
) -> Result<Option<Plugin>> {
    let Some(contents) = edit_of(added)? else { return Ok(None) };
    let parent = paths.cache.join("plugin-edits");
    let scratch = files::scratch_in(&parent)?;
    let draft = scratch.path.join(SOURCE);
    let checksum = contents.copy_to(&draft)?.checksum()?;
    let copy = parent.join(&checksum);
    // An earlier launch may have made it.
    std::fs::rename(&draft, &copy).or_else(|it| copy.exists().then_some(()).ok_or(it))?;
    added.checksum = Some(checksum);
    plugin(added, stored, Some(&copy)).map(Some)
}

/// Every package of a stored folder, as `NAME==VERSION`.
pub(crate) fn pins(folder: &Utf8Path) -> Result<BTreeSet<String>> {
    Ok(files::read_record::<Record>(folder)?.installed.pins)
}

pub(crate) fn notes(folder: &Utf8Path) -> Result<Vec<String>> {
    let Record { installed, described, .. } = files::read_record(folder)?;
    let notes = [
        listed("Its tools:", &described.tools),
        listed("Its commands:", &described.commands),
        listed("It wraps the calls of", &described.wraps),
        listed("Its packages:", &Vec::from_iter(installed.pins)),
    ];
    Ok(notes.into_iter().flatten().collect())
}

/// Imports it in a sandbox around an empty workspace, unless the person does without a sandbox.
async fn probe(paths: &Paths, script: &Script) -> Result<Described> {
    let temporary = camino::Utf8PathBuf::try_from(std::env::temp_dir());
    let workspace = files::scratch_in(&temporary.map_err(|it| it.into_io_error())?)?;
    let aside = Aside(Paths::new(&workspace.path, &paths.home, &paths.cache, &paths.launcher));
    let own = crate::finder(paths).load("default").ok();
    let mode =
        own.and_then(|it| it.value("sandbox", "mode")).filter(|it| it == "danger-full-access");
    let sandbox =
        json!({ "id": "sandbox", "config": { "mode": mode.unwrap_or("workspace-write".into()) } });
    let rows = json!([{ "id": "credentials" }, { "id": "prompt" }, sandbox]);
    let preset = Preset::from_record(&json!({ "version": 1, "preset": { "plugins": rows } }))?;
    let rows = preset.resolve(&crate::plan::bundled_catalog(), &Variables::default())?;
    let registry = Registry::new(drop);
    let probing = async {
        registry.root().provide::<dyn Host>(Arc::new(aside)).await?;
        let tree = Tree::new(&registry);
        tree.reconcile(rows).await?;
        let sandbox = registry.root().optional::<dyn Sandbox>().await?;
        let sandbox = sandbox.ok_or_else(|| Code::Unavailable.error("there is no sandbox"))?;
        python::probe(&*sandbox, &paths.cache, script).await
    };
    let described = probing.await;
    registry.clear().await;
    described
}

#[async_trait]
impl Host for Aside {
    async fn paths(&self) -> Result<Paths> {
        Ok(self.0.clone())
    }

    async fn key(&self, _: &str, _: &str) -> Result<Option<String>> {
        Ok(None)
    }
}
