//! What an installed folder says of itself, so that a preset can be checked without Node.

use camino::Utf8Path;
use dashr_sdk::{Manifest, Plugin, Result, text};
use dashr_sidecar::Guest;
use dashr_sidecar::dsh::{Findings, Package};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::files::{self, FORMAT, read_record};
use crate::stage::listed;
use crate::{Added, curated};

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    package: String,
    findings: Findings,
}

pub(super) fn write(folder: &Utf8Path, package: &str, findings: &Findings) -> Result<()> {
    let record = Record { version: FORMAT, package: package.into(), findings: findings.clone() };
    files::write_record(folder, &record)
}

/// The plugin in a stored folder, whose hash has been checked.
pub(crate) fn plugin(added: &Added, folder: &Utf8Path) -> Result<Plugin> {
    let Record { package, findings, .. } = read_record(folder)?;
    // dsh's tools have the same names as ours, and a check should not fail for that alone.
    let mut config = findings.sample.clone();
    config.insert("sidecar".into(), json!({ "prefix": "dsh_" }));
    let smoke = curated::smoke(&added.name)?.unwrap_or_else(|| {
        let script = json!({ "replies": [{ "say": "Ready." }] });
        json!({ "preset": "minimal", "config": config, "script": script })
    });
    let manifest = Manifest::new(&added.name, &added.version).with_description(&added.description);
    let package = Package { name: package, folder: folder.into(), findings };
    Ok(dashr_sidecar::plugin(manifest.with_smoke(smoke.to_string()), Guest::Dsh(package)))
}

/// Where the plugin in a stored folder runs, and what of it does not work.
pub(crate) fn notes_of(folder: &Utf8Path) -> Result<Vec<String>> {
    Ok(notes(&read_record::<Record>(folder)?.findings))
}

pub(super) fn notes(findings: &Findings) -> Vec<String> {
    let mut notes = Vec::new();
    if findings.refusal.is_none() {
        notes.extend(listed("Its tools:", &findings.tools));
        notes.extend(listed("Its commands:", &findings.commands));
        notes.extend(listed("Its skills:", &findings.skills));
        notes.extend(listed("Its row must set", &Vec::from_iter(findings.sample.keys().cloned())));
        notes.push(match findings.is_confined() {
            true => "It uses dsh's files or commands, so its rows run inside the sandbox.".into(),
            false => "Its rows run outside the sandbox, with all your rights.".into(),
        });
    }
    notes.iter().chain(&findings.notes).map(|note| text::inert(note)).collect()
}
