//! From a merged preset to rows that are ready to mount.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dashr_registry::Realms;
use dashr_sdk::{Error, Manifest, Plugin, Result};
use serde_json::Value;

use crate::layer::{Draft, Word};
use crate::origin::{Origin, suggest};
use crate::{Preset, Variables, config, wiring};

/// The plugins that rows can name, and the services that the host provides.
#[derive(Clone, Default)]
pub struct Catalog {
    /// A plugin and its build, or nothing for one that no row needs and that was left unloaded.
    plugins: BTreeMap<String, Option<(Plugin, String)>>,
    pub(crate) ambient: Vec<String>,
}

/// An enabled row, with its groups flattened into realms.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// Its id.
    pub id: String,
    /// What it runs.
    pub plugin: Plugin,
    /// What tells two builds of one plugin apart.
    pub build: String,
    /// Its config, expanded and checked.
    pub config: Value,
    /// For each service that a group around it isolates, the id of the nearest such group.
    pub realms: Realms,
    pub(crate) origin: Origin,
}

impl Catalog {
    /// A catalog with no plugins, for a host that provides these services itself.
    pub fn new(ambient: &[&str]) -> Self {
        Self { plugins: BTreeMap::new(), ambient: ambient.iter().map(|it| (*it).into()).collect() }
    }

    /// Adds a plugin, in place of any of its name.
    pub fn insert(&mut self, plugin: Plugin, build: &str) {
        self.plugins.insert(plugin.manifest.name.clone(), Some((plugin, build.into())));
    }

    /// Notes that a plugin exists, although it is not loaded.
    pub fn mention(&mut self, name: &str) {
        self.plugins.entry(name.into()).or_default();
    }

    /// The manifest of each loaded plugin, by name.
    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.plugins.values().flatten().map(|(plugin, _)| &plugin.manifest)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.plugins.keys().map(String::as_str)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&(Plugin, String)> {
        self.plugins.get(name)?.as_ref()
    }
}

impl Preset {
    /// The plugins that its enabled rows name.
    pub fn plugins(&self, variables: &Variables) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for row in self.rows.values().filter(|row| !row.is_group) {
            if self.disabled_by(row, variables)?.is_none() {
                names.insert(row.plugin().text.clone());
            }
        }
        Ok(names)
    }

    /// Its enabled rows, once their plugins, configs and services have been checked.
    pub fn resolve(&self, catalog: &Catalog, variables: &Variables) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for row in self.rows.values() {
            if self.disabled_by(row, variables)?.is_some() {
                self.refuse_mistyped_switch(row, catalog)?;
            } else if row.is_group {
                row.isolate.iter().flatten().try_for_each(|it| wiring::check_name(it, catalog))?;
            } else {
                let found = catalog.get(&row.plugin().text);
                let (plugin, build) = found.ok_or_else(|| self.unknown_plugin(row, catalog))?;
                rows.push(Row {
                    id: row.id.text.clone(),
                    config: config::resolve(row, &plugin.manifest, variables)?,
                    plugin: plugin.clone(),
                    build: build.clone(),
                    realms: self.realms(row),
                    origin: row.plugin().origin.clone(),
                });
            }
        }
        wiring::check(&rows, catalog, &|name| self.switch_of(name, variables))?;
        Ok(rows)
    }

    fn realms(&self, row: &Draft) -> Realms {
        let mut realms = Realms::new();
        for group in self.lineage(row) {
            for service in group.isolate.iter().flatten() {
                realms.entry(service.text.clone()).or_insert_with(|| group.id.text.clone());
            }
        }
        realms
    }

    /// A disabled row's plugin need not be installed. But a row that is born disabled and names no
    /// plugin is a mistyped attempt to switch off another, which would silently stay on.
    fn refuse_mistyped_switch(&self, row: &Draft, catalog: &Catalog) -> Result<()> {
        let is_born_disabled = (row.disabled.as_ref())
            .is_some_and(|switch| Arc::ptr_eq(&switch.origin.source, &row.id.origin.source));
        let is_known =
            row.is_group || row.plugin.is_some() || catalog.plugins.contains_key(&row.id.text);
        if is_born_disabled && !is_known { Err(self.unknown_plugin(row, catalog)) } else { Ok(()) }
    }

    fn unknown_plugin(&self, row: &Draft, catalog: &Catalog) -> Error {
        let Word { text: name, origin } = row.plugin();
        let other_rows = self.rows.keys().filter(|id| row.plugin.is_none() && *id != name);
        let known: BTreeSet<_> = catalog.names().chain(other_rows.map(String::as_str)).collect();
        let hint = suggest(name, known);
        origin
            .error(format!("there is no plugin `{name}` (`dashr plugin add` installs one); {hint}"))
    }

    /// Where a row of this plugin is switched off.
    fn switch_of(&self, plugin: &str, variables: &Variables) -> Option<Origin> {
        let mut rows = self.rows.values().filter(|row| row.plugin().text == plugin);
        rows.find_map(|row| self.disabled_by(row, variables).ok().flatten().cloned())
    }
}

impl Draft {
    pub(crate) fn plugin(&self) -> &Word {
        self.plugin.as_ref().unwrap_or(&self.id)
    }
}
