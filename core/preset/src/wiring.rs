//! Whether each row will get the services that it injects.

use std::collections::{BTreeSet, HashMap};

use dashr_sdk::{Error, Result};

use crate::layer::Word;
use crate::origin::{Origin, suggest};
use crate::{Catalog, Row};

/// A service's name and its realm.
type Slot<'a> = (&'a str, Option<&'a String>);

impl Row {
    /// The rows that provide these services outside any group, and all that those inject.
    pub fn needed_for(rows: &[Self], services: &[&str]) -> Vec<Self> {
        let mut wanted: Vec<Slot> = services.iter().map(|name| (*name, None)).collect();
        let mut kept = BTreeSet::new();
        while let Some(slot) = wanted.pop() {
            let provider = rows.iter().position(|row| row.provided().any(|it| it == slot));
            if let Some(index) = provider.filter(|index| kept.insert(*index)) {
                wanted.extend(rows[index].injected());
            }
        }
        kept.into_iter().map(|index| rows[index].clone()).collect()
    }

    /// The rows that can run without those of a plugin.
    pub fn independent_of(rows: &[Self], plugin: &str) -> Vec<Self> {
        let (mut gone, mut kept): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| row.plugin.manifest.name == plugin);
        while let Some(provider) = gone.pop() {
            let depends = |row: &mut &Self| {
                row.injected().any(|slot| provider.provided().any(|it| it == slot))
            };
            gone.extend(kept.extract_if(.., depends));
        }
        kept.into_iter().cloned().collect()
    }

    fn injected(&self) -> impl Iterator<Item = Slot<'_>> {
        self.plugin.manifest.inject.iter().map(|name| (name.as_str(), self.realms.get(name)))
    }

    fn provided(&self) -> impl Iterator<Item = Slot<'_>> {
        self.plugin.manifest.provide.iter().map(|name| (name.as_str(), self.realms.get(name)))
    }
}

pub(crate) fn check_name(service: &Word, catalog: &Catalog) -> Result<()> {
    let declared = catalog.manifests().flat_map(|it| it.provide.iter().chain(&it.inject));
    let known: BTreeSet<_> = declared.chain(&catalog.ambient).map(String::as_str).collect();
    if known.contains(&*service.text) {
        return Ok(());
    }
    let hint = suggest(&service.text, known);
    Err(service.origin.error(format!("there is no service `{}`; {hint}", service.text)))
}

/// `switch_of` says where a plugin's row is disabled.
pub(crate) fn check(
    rows: &[Row],
    catalog: &Catalog,
    switch_of: &dyn Fn(&str) -> Option<Origin>,
) -> Result<()> {
    let mut providers: HashMap<Slot, &Row> = HashMap::new();
    for (row, slot) in rows.iter().flat_map(|row| row.provided().map(move |slot| (row, slot))) {
        if let Some(first) = providers.insert(slot, row) {
            return Err(row.origin.error(format!(
                "`{}` provides the service `{}`, and so does `{}` at {}; disable one of them, or \
                 put this one in a group that isolates the service",
                row.id, slot.0, first.id, first.origin
            )));
        }
    }
    let is_ambient =
        |slot: &Slot| slot.1.is_none() && catalog.ambient.iter().any(|it| it == slot.0);
    for row in rows {
        if let Some(slot) = row.injected().find(|it| !is_ambient(it) && !providers.contains_key(it))
        {
            return Err(unprovided(row, slot, catalog, switch_of));
        }
    }
    refuse_circles(rows, providers)
}

fn unprovided(
    row: &Row,
    (service, realm): Slot,
    catalog: &Catalog,
    switch_of: &dyn Fn(&str) -> Option<Origin>,
) -> Error {
    let need = format!("`{}` needs the service `{service}`", row.id);
    let able = catalog.manifests().filter(|it| it.provide.iter().any(|name| name == service));
    let able: Vec<_> = able.map(|manifest| manifest.name.as_str()).collect();
    let remedy = match able.as_slice() {
        [] => "add a plugin that provides it".into(),
        names => format!("add a row for the plugin `{}`", names.join("` or `")),
    };
    if let Some(group) = realm {
        return row.origin.error(format!(
            "{need}, which the group `{group}` isolates and no row in it provides; {remedy}"
        ));
    }
    match able.iter().find_map(|plugin| switch_of(plugin)) {
        Some(switch) => switch.error(format!(
            "{need}, and its provider is disabled here; enable it, or disable `{}` too",
            row.id
        )),
        None => row.origin.error(format!("{need}, which no row provides; {remedy}")),
    }
}

/// Starts the rows on paper. Any that are left wait for one another.
fn refuse_circles<'a>(rows: &'a [Row], mut unstarted: HashMap<Slot<'a>, &'a Row>) -> Result<()> {
    let mut waiting: Vec<_> = rows.iter().filter(|row| row.provided().next().is_some()).collect();
    loop {
        let is_blocked = |row: &&Row| row.injected().any(|slot| unstarted.contains_key(&slot));
        let (blocked, ready): (Vec<_>, Vec<_>) = waiting.into_iter().partition(is_blocked);
        match blocked.last() {
            None => return Ok(()),
            Some(last) if ready.is_empty() => {
                let ids: Vec<_> = blocked.iter().map(|row| row.id.as_str()).collect();
                return Err(last.origin.error(format!(
                    "these rows wait for one another's services, so none can start: {}",
                    ids.join(", ")
                )));
            }
            Some(_) => {}
        }
        for slot in ready.into_iter().flat_map(Row::provided) {
            unstarted.remove(&slot);
        }
        waiting = blocked;
    }
}
