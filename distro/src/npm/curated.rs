//! The dsh plugins that are known to work, and the `community` preset that mounts them.

use std::collections::BTreeMap;

use dashr_preset::yaml;
use dashr_sdk::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lockfile::Locked;

pub(crate) const PRESET: &str = "community";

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
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    description: String,
    smoke: Value,
}

/// The curated plugins, by name.
pub fn available() -> Result<Vec<Available>> {
    let mut written = written()?;
    let describe = |(name, it): (String, Locked)| {
        let description = written.remove(&name)?.description;
        Some(Available { name, version: it.version, description, source: it.source })
    };
    Ok(locked()?.into_iter().filter_map(describe).collect())
}

/// The preset's lockfile, less what is the same in every copy of this launcher.
pub(crate) fn locked() -> Result<BTreeMap<String, Locked>> {
    yaml::parse("community.lock", include_str!("../../community.lock"))
}

/// The scenario of a package, in any version.
pub(super) fn smoke(package: &str) -> Result<Option<Value>> {
    Ok(written()?.remove(&super::plugin_name(package)).map(|it| it.smoke))
}

fn written() -> Result<BTreeMap<String, Written>> {
    yaml::parse("community.yml", include_str!("../../community.yml"))
}
