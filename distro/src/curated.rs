//! The plugins that are known to work, and the `community` preset that mounts those of dsh.

use std::collections::BTreeMap;

use dashr_preset::{Preset, Setting, Variables, yaml};
use dashr_sdk::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::lockfile::Locked;

pub(crate) const PRESET: &str = "community";
/// The name of the index as a market.
pub(crate) const MARKET: &str = "dashr";
/// What `community` had in 0.1.0, and a preset that extends it may still name.
pub(crate) const RETIRED: [&str; 2] = ["dsh-tool-fs-search", "dsh-tool-str-replace-editor"];

/// A plugin that `dashr plugin add` can fetch.
#[derive(Serialize)]
pub struct Available {
    /// What a row calls it.
    pub name: String,
    /// The version that was tried.
    pub version: String,
    /// One sentence for a person.
    pub description: String,
    /// What to give `dashr plugin add`.
    pub source: String,
    /// What was tried, beyond the steps of a check.
    pub checked: String,
    /// The version of the launcher that it was tried in.
    pub core: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    description: String,
    version: String,
    source: String,
    checked: String,
    core: String,
    smoke: Option<Value>,
}

/// The curated plugins, by name.
pub fn available() -> Result<Vec<Available>> {
    let current = written()?.into_iter().filter(|(name, _)| !RETIRED.contains(&name.as_str()));
    let describe = |(name, it): (String, Written)| {
        let Written { description, version, source, checked, core, .. } = it;
        Available { name, version, description, source, checked, core }
    };
    Ok(current.map(describe).collect())
}

/// The same, as the entries of a market.
pub(crate) fn entries() -> Result<Vec<Map<String, Value>>> {
    let entry = |it: Available| {
        let checked = format!("{} (dashr {})", it.checked, it.core);
        let Available { name, version, description, source, .. } = it;
        let keys = ["name", "version", "description", "source", "checked"].map(String::from);
        keys.into_iter()
            .zip([name, version, description, source, checked].map(Value::from))
            .collect()
    };
    Ok(available()?.into_iter().map(entry).collect())
}

/// The preset's lockfile, less what is the same in every copy of this launcher.
pub(crate) fn locked() -> Result<BTreeMap<String, Locked>> {
    yaml::parse("community.lock", include_str!("../community.lock"))
}

/// The scenario of a plugin, in any version.
pub(crate) fn smoke(name: &str) -> Result<Option<Value>> {
    Ok(written()?.remove(name).and_then(|it| it.smoke))
}

/// How to get a plugin that a row names and the store lacks, if it is or was curated.
pub(crate) fn remedy(name: &str) -> Result<Option<String>> {
    if locked()?.contains_key(name) {
        return Ok(Some(format!("`dashr preset install {PRESET}` fetches it")));
    }
    let source = |it: Written| match RETIRED.contains(&name) {
        true => it.source,
        false => format!("{name}@{MARKET}"),
    };
    Ok(written()?.remove(name).map(|it| format!("`dashr plugin add {}` fetches it", source(it))))
}

/// Gives a row that was written as a change to one of `community`'s what that row used to set.
pub(crate) fn complete_retired(preset: &mut Preset, variables: &Variables) -> Result<()> {
    let (plugins, row) = (preset.plugins(variables)?, RETIRED[0]);
    if !plugins.contains(row) || !locked()?.keys().any(|it| preset.has_row(it)) {
        return Ok(());
    }
    let prefix = preset.value(row, "sidecar").and_then(|it| it.get("prefix").cloned());
    let sample = preset.value(row, "sampleOverCapGlobResults");
    let settings = [
        ("sidecar.prefix", prefix, json!("dsh_")),
        ("sampleOverCapGlobResults", sample, json!(false)),
    ];
    for (key, given, value) in settings {
        if given.is_none() && preset.has_row(row) {
            preset.set(&Setting::literal(PRESET, row, key, value), variables)?;
        }
    }
    Ok(())
}

fn written() -> Result<BTreeMap<String, Written>> {
    yaml::parse("curated.yml", include_str!("../curated.yml"))
}
