//! From an npm package to a folder in which the sidecar can run it.

mod client;
pub(crate) mod curated;

use std::fs;

use camino::{Utf8Path, Utf8PathBuf};
use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Manifest, Plugin, Result, text};
use dashr_sidecar::{Findings, IMPORTER, Package};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use client::Packages;

use crate::Added;
use crate::files::{self, Scratch, failed};

/// The release of dsh that plugins run on, unless another is asked for.
pub const DSH_RELEASE: &str = "0.1.0-rc.8";
pub(crate) const PREFIX: &str = "npm:";
const DSH_SCOPE: &str = "@deepseek-ai/";
const DSH_PACKAGES: &str = "@deepseek-ai/dsh-";
/// What the sidecar's scripts import. Their peers are found as a plugin's are.
const RUNTIME: [&str; 5] = [
    "@deepseek-ai/cordis",
    "@deepseek-ai/dsh-session",
    "@deepseek-ai/dsh-system-prompt",
    "@deepseek-ai/dsh-tools",
    "js-yaml",
];
/// The runtime's peers in the releases of 0.1.0. Naming them at once saves rounds of npm.
const KNOWN_PEERS: &str = "agent attachment brand code-runtime invariants llm scope timeout \
                           typert-protocol user-approval";
const PINS: [(&str, &str); 3] = [
    ("@deepseek-ai/cordis", "4.0.4"),
    ("@deepseek-ai/cordis-plugin-timer", "1.1.3"),
    ("js-yaml", "4.3.3"),
];
/// Peers that only a plugin's page in dsh's web UI imports.
const BROWSER_PEERS: [&str; 2] = ["@deepseek-ai/dsh-client-", "react"];
const TARBALL: &str = "plugin.tgz";
const RECORD: &str = "dashr.json";
const MAX_ROUNDS: usize = 12;

/// A dsh plugin, and the release of dsh to run it on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Npm {
    origin: Origin,
    pub(crate) release: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Origin {
    Registry { name: String, version: Option<String> },
    Tarball(Utf8PathBuf),
}

/// A package that has been installed and mounted once, and is not yet in a store.
pub(crate) struct Staged {
    pub added: Added,
    pub findings: Findings,
    pub folder: Utf8PathBuf,
    _scratch: Scratch,
}

/// What a folder says of itself.
#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    package: String,
    findings: Findings,
}

impl Npm {
    /// Reads `npm:PACKAGE[@VERSION]` or `npm:FILE.tgz`. Any other kind of source is `None`.
    pub fn parse(text: &str, release: Option<&str>) -> Result<Option<Self>> {
        let Some(spec) = text.strip_prefix(PREFIX) else {
            return match release {
                Some(_) => Err(Code::Config.error("--dsh goes only with an `npm:` source")),
                None => Ok(None),
            };
        };
        let release = release.unwrap_or(DSH_RELEASE);
        if !release.starts_with(|it: char| it.is_ascii_digit()) || !is_word(release, "+") {
            let problem = format!("`{release}` is no release of dsh; give one like {DSH_RELEASE}");
            return Err(Code::Config.error(problem));
        }
        Ok(Some(Self { origin: Origin::parse(spec)?, release: release.into() }))
    }

    /// What to call it before its version is known.
    pub(crate) fn label(&self) -> String {
        match &self.origin {
            Origin::Registry { name, version: None } => format!("{PREFIX}{name}"),
            Origin::Registry { name, version: Some(it) } => format!("{PREFIX}{name}@{it}"),
            Origin::Tarball(path) => format!("{PREFIX}{path}"),
        }
    }

    /// Installs it under `parent`: exactly the `locked` packages, or else what npm picks.
    pub(crate) async fn stage(
        &self,
        paths: &Paths,
        parent: &Utf8Path,
        locked: Option<&Packages>,
    ) -> Result<Staged> {
        let scratch = files::scratch_in(parent)?;
        let folder = scratch.path.join("package");
        files::replace(&folder.join(IMPORTER.0), IMPORTER.1.as_bytes())?;
        if let Origin::Tarball(path) = &self.origin {
            fs::copy(path, folder.join(TARBALL)).map_err(failed("read", path))?;
        }
        let mut packages = match locked {
            Some(packages) => packages.clone(),
            None => {
                let peers = KNOWN_PEERS.split(' ').filter(|_| self.release.starts_with("0.1.0-"));
                let peers = peers.map(|name| format!("{DSH_PACKAGES}{name}"));
                let runtime = RUNTIME.map(String::from).into_iter().chain(peers);
                let runtime = runtime.map(|name| self.pinned(&name, "*"));
                self.resolve(&folder, runtime.chain([self.spec()]).collect()).await?
            }
        };
        let name = self.package_in(&packages)?;
        for _ in 0..MAX_ROUNDS {
            client::install(&folder, &packages).await?;
            let findings = dashr_sidecar::probe(&paths.cache, &folder, &name).await;
            let findings = findings.unwrap_or_else(|error| Findings {
                refusal: Some(error.message),
                ..Findings::default()
            });
            if findings.install.is_empty() {
                let record = Record { version: files::FORMAT, package: name, findings };
                files::replace(&folder.join(RECORD), &serde_json::to_vec_pretty(&record)?)?;
                let added = self.entry(&folder, &record.package, &packages)?;
                return Ok(Staged { added, findings: record.findings, folder, _scratch: scratch });
            }
            let providers = findings.install.iter().map(|name| self.pinned(name, "*"));
            packages = self.resolve(&folder, providers.collect()).await?;
        }
        Err(endless())
    }

    /// Adds packages, and then their peers. Left to itself, npm would mix releases of dsh.
    async fn resolve(&self, folder: &Utf8Path, mut specs: Vec<String>) -> Result<Packages> {
        for _ in 0..MAX_ROUNDS {
            let (packages, peers) = client::resolve(folder, &specs).await?;
            let needed = peers.iter().filter(|(name, _)| {
                is_package_name(name) && !BROWSER_PEERS.iter().any(|it| name.starts_with(it))
            });
            specs = needed.map(|(name, range)| self.pinned(name, range)).collect();
            if specs.is_empty() {
                return Ok(packages);
            }
        }
        Err(endless())
    }

    fn pinned(&self, name: &str, range: &str) -> String {
        let pin = PINS.iter().find(|(it, _)| *it == name).map(|(_, version)| *version);
        let release = name.starts_with(DSH_PACKAGES).then_some(self.release.as_str());
        format!("{name}@{}", pin.or(release).unwrap_or(range))
    }

    fn spec(&self) -> String {
        match &self.origin {
            Origin::Registry { name, version: Some(version) } => format!("{name}@{version}"),
            Origin::Registry { name, version: None } => self.pinned(name, "latest"),
            Origin::Tarball(_) => format!("./{TARBALL}"),
        }
    }

    fn package_in(&self, packages: &Packages) -> Result<String> {
        let is_it = |(name, wanted): &(&String, &Value)| match &self.origin {
            Origin::Registry { name: own, .. } => *name == own,
            Origin::Tarball(_) => wanted.as_str().is_some_and(|it| it.ends_with(TARBALL)),
        };
        let found = packages.direct().find(is_it).map(|(name, _)| name.clone());
        let found = found.filter(|name| is_package_name(name));
        found.ok_or_else(|| Code::Config.error("it is not among its locked packages; lock again"))
    }

    fn entry(&self, folder: &Utf8Path, package: &str, packages: &Packages) -> Result<Added> {
        let path = folder.join(format!("node_modules/{package}/package.json"));
        let manifest = fs::read_to_string(&path).map_err(failed("read", &path))?;
        let manifest: Value = serde_json::from_str(manifest.trim_start_matches('\u{feff}'))?;
        let version = text::inert(packages.field(package, "version").unwrap_or_default());
        let about = manifest["description"].as_str().unwrap_or_default();
        Ok(Added {
            name: plugin_name(package),
            description: text::inert(&text::headline(about, 200)),
            source: match &self.origin {
                Origin::Registry { .. } => format!("{PREFIX}{package}@{version}"),
                Origin::Tarball(_) => self.label(),
            },
            version,
            revision: None,
            checksum: packages.field(package, "integrity").map(str::to_owned),
            sha256: files::sha256_of_tree(folder).map_err(failed("read", folder))?,
        })
    }
}

impl Origin {
    fn parse(spec: &str) -> Result<Self> {
        if spec.ends_with(".tgz") {
            let path = Utf8Path::new(spec);
            let unreadable = |it| Code::Config.error(format!("cannot read {spec}: {it}"));
            return Ok(Self::Tarball(path.canonicalize_utf8().map_err(unreadable)?));
        }
        let (name, version) = match spec.rsplit_once('@') {
            Some((name, version)) if !name.is_empty() => (name, Some(version)),
            _ => (spec, None),
        };
        let is_version = |it: &str| is_word(it.trim_start_matches(['^', '~']), "+");
        if !is_package_name(name) || !version.is_none_or(is_version) {
            return Err(Code::Config.error(format!(
                "`{PREFIX}{spec}` names no package; write npm:PACKAGE, npm:PACKAGE@VERSION, or \
                 npm:FILE.tgz for what `npm pack` made"
            )));
        }
        Ok(Self::Registry { name: name.into(), version: version.map(str::to_owned) })
    }
}

impl Staged {
    /// Where it runs, and what of it does not work.
    pub fn notes(&self) -> Vec<String> {
        notes(&self.findings)
    }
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

/// As [`Staged::notes`], for a stored folder.
pub(crate) fn notes_of(folder: &Utf8Path) -> Result<Vec<String>> {
    Ok(notes(&read_record(folder)?.findings))
}

fn read_record(folder: &Utf8Path) -> Result<Record> {
    let path = folder.join(RECORD);
    Ok(serde_json::from_slice(&fs::read(&path).map_err(failed("read", &path))?)?)
}

fn notes(findings: &Findings) -> Vec<String> {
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

/// What a row calls a package. A package must not replace a bundled plugin by having its name.
fn plugin_name(package: &str) -> String {
    let name = package.strip_prefix(DSH_SCOPE).unwrap_or(package).trim_start_matches('@');
    let name = name.replace(['/', '.'], "-");
    let is_taken = dashr_sdk::linked().iter().any(|it| it.manifest.name == name);
    if is_taken { format!("dsh-{name}") } else { name }
}

fn is_package_name(name: &str) -> bool {
    match name.strip_prefix('@').and_then(|it| it.split_once('/')) {
        Some((scope, name)) => is_word(scope, "") && is_word(name, ""),
        None => is_word(name, ""),
    }
}

/// Nothing that npm could take for a flag, a path or a URL.
fn is_word(text: &str, also: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it) || also.contains(it))
}

fn endless() -> dashr_sdk::Error {
    Code::Config.error(format!("it still needs more packages after {MAX_ROUNDS} rounds of npm"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_package_of_the_registry_reaches_npm() {
        let cases = [
            ("npm:tides", Some(("tides@latest", "tides"))),
            ("npm:tides@^1.2.0-rc.1", Some(("tides@^1.2.0-rc.1", "tides"))),
            ("npm:@port/tide.js@next", Some(("@port/tide.js@next", "port-tide-js"))),
            ("npm:@deepseek-ai/dsh-x", Some(("@deepseek-ai/dsh-x@0.1.0-rc.6", "dsh-x"))),
            ("npm:sandbox", Some(("sandbox@latest", "dsh-sandbox"))),
            ("npm:", None),
            ("npm:tides@", None),
            ("npm:--global", None),
            ("npm:../tides", None),
            ("npm:port/tides", None),
            ("npm:tides@github:port/tides", None),
        ];
        for (text, expected) in cases {
            let npm = Npm::parse(text, Some("0.1.0-rc.6")).ok().flatten();
            let found = npm.map(|npm| match &npm.origin {
                Origin::Registry { name, .. } => (npm.spec(), plugin_name(name)),
                Origin::Tarball(_) => panic!("{text} is no file"),
            });
            assert_eq!(found.as_ref().map(|(a, b)| (&**a, &**b)), expected, "{text}");
        }
    }
}
