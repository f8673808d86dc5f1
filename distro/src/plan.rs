//! From the command line's selection to rows that are ready to mount.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use dashr_preset::{Catalog, Finder, Preset, Row, Variables, secrets};
use dashr_registry::Registry;
use dashr_sdk::credentials::Credentials;
use dashr_sdk::host::{Host, Paths};
use dashr_sdk::user::User;
use dashr_sdk::{Code, Result, Service};
use serde_json::{Value, json};

use crate::{Added, BUNDLED, Lockfile, Selection, Store, curated, python};

/// Smallest first.
pub(crate) const SHIPPED: [(&str, &str); 6] = [
    ("minimal", include_str!("../../presets/minimal.yml")),
    ("standard", include_str!("../../presets/standard.yml")),
    ("rlm", include_str!("../../presets/rlm.yml")),
    ("hybrid", include_str!("../../presets/hybrid.yml")),
    ("guarded", include_str!("../../presets/guarded.yml")),
    (curated::PRESET, include_str!("../../presets/community.yml")),
];

/// The services that the launcher provides itself.
pub(crate) const AMBIENT: [&str; 2] = [<dyn Host>::NAME, <dyn User>::NAME];

/// A service and its plugin that every tree has. A preset of 0.1.0 has no row for it, and its
/// secrets must stay hidden all the same.
pub(crate) const IMPLIED: &str = <dyn Credentials>::NAME;

/// A preset that has been checked, with its plugins loaded.
#[derive(Clone)]
pub struct Plan {
    pub(crate) preset: Preset,
    pub(crate) rows: Vec<Row>,
    /// The plugins of its rows that are not bundled, by name.
    pub(crate) added: BTreeMap<String, Added>,
    catalog: Arc<Catalog>,
    record: Value,
    /// The row and key of each override that the record leaves out.
    unrecorded: Vec<(String, String)>,
}

/// What a row of a plan runs.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct PlannedRow {
    /// The row's id.
    pub id: String,
    /// Its plugin's name.
    pub plugin: String,
    /// The version of the plugin's crate.
    pub version: String,
    /// `bundled`, or where the plugin was added from.
    pub source: String,
}

/// The rows that are mounted in a registry. Clones share them.
#[derive(Clone)]
pub struct Tree(dashr_preset::Tree);

/// Finds a person's presets and the shipped ones.
pub fn finder(paths: &Paths) -> Finder {
    Finder::new(paths.home.join("presets"), SHIPPED.to_vec())
}

/// Reads and checks a preset, and loads the libraries that its rows name. No plugin is started.
pub async fn plan(paths: &Paths, selection: &Selection) -> Result<Plan> {
    let started = Instant::now();
    // Making the plugins' schemas takes as long as reading the preset.
    let bundled = tokio::task::spawn_blocking(bundled_catalog);
    let (finder, variables) = (finder(paths), Variables::from_environment());
    let mut preset = match (&selection.preset, &selection.recorded) {
        (Some(wanted), _) => finder.load(wanted)?,
        (None, Some(record)) => from_record(record, &finder)?,
        (None, None) if finder.own("default").is_some() => finder.load("default")?,
        (None, None) => finder.load("rlm")?,
    };
    curated::complete_retired(&mut preset, &variables)?;
    let (mut recorded, mut unrecorded) = (preset.clone(), Vec::new());
    for change in &selection.overrides {
        preset.set(&change.setting, &variables)?;
        if change.is_recorded(&recorded) {
            recorded.set(&change.setting, &variables)?;
        } else {
            let (row, key, _) = change.setting.parts();
            unrecorded.push((row.to_owned(), key.split('.').next().unwrap_or(key).to_owned()));
        }
    }
    let (wanted, store) = (preset.plugins(&variables)?, Store::new(&paths.home));
    let (mut added, unused): (Vec<_>, Vec<_>) =
        store.list()?.into_iter().partition(|added| wanted.contains(&added.name));
    let mut catalog = store.load_over(bundled.await?, &added).await?;
    for added in &mut added {
        let stored = store.path(added);
        if let Some(plugin) = python::edited(paths, added, &stored)? {
            catalog.insert(plugin, added.checksum.as_deref().unwrap_or_default());
        }
    }
    let absent = wanted.iter().filter(|name| catalog.manifests().all(|it| it.name != **name));
    for name in absent {
        if let Some(remedy) = curated::remedy(name)? {
            return Err(
                Code::Config.error(format!("the plugin `{name}` is not installed; {remedy}"))
            );
        }
    }
    unused.iter().for_each(|added| catalog.mention(&added.name));
    curated::RETIRED.iter().filter(|it| preset.has_row(it)).for_each(|it| catalog.mention(it));
    let plan = Plan {
        rows: with_implied(preset.resolve(&catalog, &variables)?, &catalog)?,
        added: added.into_iter().map(|added| (added.name.clone(), added)).collect(),
        record: secrets::leave_out(recorded.record()),
        unrecorded,
        preset,
        catalog: Arc::new(catalog),
    };
    if selection.locked {
        Lockfile::of(paths, &plan)?.verify()?;
    }
    tracing::debug!("planned in {} µs", started.elapsed().as_micros());
    Ok(plan)
}

/// A bundled plugin, for a row that is no part of a preset.
pub fn bundled_plugin(name: &str) -> Result<dashr_sdk::Plugin> {
    let found = dashr_sdk::linked().into_iter().find(|plugin| plugin.manifest.name == name);
    found.ok_or_else(|| Code::Unavailable.error(format!("this build has no `{name}` plugin")))
}

/// A record holds no secret, so those are read again from the preset's file while that is there.
fn from_record(record: &Value, finder: &Finder) -> Result<Preset> {
    let current = record["file"].as_str().and_then(|file| finder.load(file).ok());
    match current {
        Some(current) => Preset::from_record(&secrets::put_back(record.clone(), current.record())),
        None => Preset::from_record(record),
    }
}

fn with_implied(mut rows: Vec<Row>, catalog: &Catalog) -> Result<Vec<Row>> {
    if Row::needed_for(&rows, &[IMPLIED]).is_empty() {
        let row = json!({ "id": format!("implied-{IMPLIED}"), "plugin": IMPLIED });
        let preset = Preset::from_record(&json!({ "version": 1, "preset": { "plugins": [row] } }))?;
        rows.splice(..0, preset.resolve(catalog, &Variables::default())?);
    }
    Ok(rows)
}

pub(crate) fn bundled_catalog() -> Catalog {
    let mut catalog = Catalog::new(&[&AMBIENT[..], &[IMPLIED]].concat());
    dashr_sdk::linked().into_iter().for_each(|plugin| catalog.insert(plugin, BUNDLED));
    catalog
}

impl Plan {
    /// The preset's name.
    pub fn name(&self) -> &str {
        self.preset.name()
    }

    /// What a session stores: merged, with its version, and with `${VAR}` unexpanded.
    pub fn record(&self) -> Value {
        self.record.clone()
    }

    /// The row, key and value of each flag that a resume forgets: a limit, or a wider sandbox.
    pub fn unrecorded(&self) -> Vec<(String, String, Value)> {
        let value = |(row, key): &(String, String)| {
            Some((row.clone(), key.clone(), self.config(row)?.get(key)?.clone()))
        };
        self.unrecorded.iter().filter_map(value).collect()
    }

    /// Just the rows that provide these services, and what those inject.
    #[must_use]
    pub fn only(&self, services: &[&str]) -> Self {
        Self { rows: Row::needed_for(&self.rows, services), ..self.clone() }
    }

    /// Just the rows that need no sandbox, and so start no process. Providers are among them.
    #[must_use]
    pub fn without_processes(&self) -> Self {
        Self { rows: Row::independent_of(&self.rows, "sandbox"), ..self.clone() }
    }

    /// What the person should hear of the preset, though it is valid.
    pub fn warnings(&self) -> &[String] {
        self.preset.warnings()
    }

    /// The enabled rows.
    pub fn rows(&self) -> Vec<PlannedRow> {
        let describe = |row: &Row| {
            let manifest = &row.plugin.manifest;
            let source = self.added.get(&manifest.name).map_or(BUNDLED, |added| &added.source);
            PlannedRow {
                id: row.id.clone(),
                plugin: manifest.name.clone(),
                version: manifest.version.clone(),
                source: source.into(),
            }
        };
        self.rows.iter().map(describe).collect()
    }

    /// An enabled row's config, expanded. It may hold secrets.
    pub fn config(&self, id: &str) -> Option<&Value> {
        self.rows.iter().find(|row| row.id == id).map(|row| &row.config)
    }

    /// The resolved tree, with each value's origin.
    pub fn show(&self) -> Result<String> {
        self.preset.show(&self.catalog, &Variables::from_environment())
    }
}

impl Tree {
    /// A tree with no rows. The registry's root must provide `host` and `user`.
    pub fn new(registry: &Registry) -> Self {
        Self(dashr_preset::Tree::new(registry))
    }

    /// Makes the plan's rows the running ones. If that fails, those that ran before still do.
    pub async fn reconcile(&self, plan: Plan) -> Result<()> {
        let started = Instant::now();
        self.0.reconcile(plan.rows).await?;
        tracing::debug!("mounted in {} µs", started.elapsed().as_micros());
        Ok(())
    }
}
