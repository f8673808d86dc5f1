//! What an installed folder says of itself, so that a preset can be checked without Node.

use std::fs;

use camino::Utf8Path;
use dashr_sdk::{Manifest, Plugin, Result, text};
use dashr_sidecar::{Findings, Package};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::curated;
use crate::Added;
use crate::files::{self, FORMAT, failed};

const RECORD: &str = "dashr.json";

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    package: String,
    findings: Findings,
}

pub(super) fn write(folder: &Utf8Path, package: &str, findings: &Findings) -> Result<()> {
    let record = Record { version: FORMAT, package: package.into(), findings: findings.clone() };
    files::replace(&folder.join(RECORD), &serde_json::to_vec_pretty(&record)?)
}

/// The plugin in a stored folder, whose hash has been checked.
pub(crate) fn plugin(added: &Added, folder: &Utf8Path) -> Result<Plugin> {
    let Record { package, findings, .. } = read_record(folder)?;
    // dsh's tools have the same names as ours, and a check should not fail for that alone.
    let mut config = findings.sample.clone();
    config.insert("sidecar".into(), json!({ "prefix": "dsh_" }));
    let smoke = curated::smoke(&package)?.unwrap_or_else(|| {
        let script = json!({ "replies": [{ "say": "Ready." }] });
        json!({ "preset": "minimal", "config": config, "script": script })
    });
    let manifest = Manifest::new(&added.name, &added.version).with_description(&added.description);
    let package = Package { name: package, folder: folder.into(), findings };
    Ok(dashr_sidecar::plugin(manifest.with_smoke(smoke.to_string()), package))
}

/// Where the plugin in a stored folder runs, and what of it does not work.
pub(crate) fn notes_of(folder: &Utf8Path) -> Result<Vec<String>> {
    Ok(notes(&read_record(folder)?.findings))
}

fn read_record(folder: &Utf8Path) -> Result<Record> {
    let path = folder.join(RECORD);
    Ok(serde_json::from_slice(&fs::read(&path).map_err(failed("read", &path))?)?)
}

pub(super) fn notes(findings: &Findings) -> Vec<String> {
    let listed = |names: Vec<&String>| {
        names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
    };
    let mut notes = Vec::new();
    if findings.refusal.is_none() {
        if !findings.tools.is_empty() {
            notes.push(format!("Its tools: {}.", listed(findings.tools.iter().collect())));
        }
        if !findings.sample.is_empty() {
            notes.push(format!("Its row must set {}.", listed(findings.sample.keys().collect())));
        }
        notes.push(match findings.is_confined() {
            true => "It uses dsh's files or commands, so its rows run inside the sandbox.".into(),
            false => "Its rows run outside the sandbox, with all your rights.".into(),
        });
    }
    notes.iter().chain(&findings.notes).map(|note| text::inert(note)).collect()
}
