//! From an npm package to a folder in which the sidecar can run it.

mod client;
mod names;
mod record;

use std::fs;

use camino::Utf8Path;
use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Result, text};
use dashr_sidecar::dsh::{self, Findings, IMPORTER};
use serde_json::Value;

pub(crate) use client::Packages;
pub(crate) use names::Origin;
use names::{is_package_name, is_word, plugin_name};
pub(crate) use record::{notes_of, plugin};

use crate::contents::Contents;
use crate::files::{self, failed};
use crate::stage::Made;
use crate::{Added, Kind};

/// The release of dsh that plugins run on, unless another is asked for.
pub const DSH_RELEASE: &str = "0.1.0-rc.8";
pub(crate) const PREFIX: &str = "npm:";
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
const MAX_ROUNDS: usize = 12;

/// A dsh plugin, and the release of dsh to run it on.
pub(crate) struct Npm {
    pub origin: Origin,
    pub release: String,
}

/// Reads the name of a release of dsh.
pub(crate) fn release(text: &str) -> Result<String> {
    match text.starts_with(|it: char| it.is_ascii_digit()) && is_word(text, "+") {
        true => Ok(text.into()),
        false => Err(Code::Config
            .error(format!("`{text}` is no release of dsh; give one like {DSH_RELEASE}"))),
    }
}

/// The files of a package's folder, less the top-level ones that its author would not publish.
pub(crate) fn published(folder: &Utf8Path) -> Result<Contents> {
    let (manifest, mut contents) = (manifest_in(folder)?, Contents::of(folder, Kind::Dsh)?);
    let patterns = manifest["files"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let tops = patterns.filter_map(|it| it.split('/').find(|it| !matches!(*it, "" | ".")));
    let tops: Vec<_> = tops.filter(|it| !it.starts_with('!')).collect();
    let is_kept = |top: &str| tops.iter().any(|it| *it == top || it.contains('*'));
    contents.files.retain(|file| {
        tops.is_empty() || file.iter().count() == 1 || file.iter().next().is_some_and(is_kept)
    });
    Ok(contents)
}

impl Npm {
    /// Installs it in `folder`, and mounts it once: with exactly the `locked` packages, or else
    /// with what npm picks.
    pub async fn make(
        &self,
        paths: &Paths,
        folder: &Utf8Path,
        locked: Option<&Packages>,
    ) -> Result<Made> {
        files::replace(&folder.join(IMPORTER.0), IMPORTER.1.as_bytes())?;
        if let Origin::Tarball(path) = &self.origin {
            fs::copy(path, folder.join(TARBALL)).map_err(failed("read", path))?;
        }
        let mut packages = match locked {
            Some(packages) => packages.clone(),
            None => {
                let runtime = self.runtime().map(|name| self.pinned(&name, "*"));
                self.resolve(folder, runtime.chain(self.specs()?).collect()).await?
            }
        };
        let name = self.package_in(&packages)?;
        for _ in 0..MAX_ROUNDS {
            client::install(folder, &packages).await?;
            if let Origin::Folder(source) = &self.origin {
                // npm would run a folder's `prepare` script, whatever it is told.
                let place = folder.join("node_modules").join(&name);
                drop(fs::remove_dir_all(&place));
                Contents::of(source, Kind::Dsh)?.copy_to(&place)?;
            }
            let findings = dsh::probe(&paths.cache, folder, &name).await;
            let mut findings = findings.unwrap_or_else(|error| Findings {
                refusal: Some(error.message),
                ..Findings::default()
            });
            if findings.install.is_empty() {
                findings.notes.extend(self.note_on_mixing(&packages));
                record::write(folder, &name, &findings)?;
                let added = vec![self.entry(folder, &name, &packages)?];
                let refusal = findings.refusal.as_deref().map(text::inert);
                return Ok(Made { added, notes: record::notes(&findings), refusal });
            }
            let providers = findings.install.iter().map(|name| self.pinned(name, "*"));
            packages = self.resolve(folder, providers.collect()).await?;
        }
        Err(endless())
    }

    /// Adds packages, and then their peers. Left to itself, npm would mix releases of dsh.
    async fn resolve(&self, folder: &Utf8Path, mut specs: Vec<String>) -> Result<Packages> {
        for _ in 0..MAX_ROUNDS {
            let (packages, peers) = match client::resolve(folder, &specs).await {
                Err(error) if error.code == Code::NoMatch && self.release != DSH_RELEASE => {
                    client::resolve(folder, &self.falling_back(specs)).await?
                }
                outcome => outcome?,
            };
            let needed = peers.iter().filter(|(name, _)| is_needed(name));
            specs = needed.map(|(name, range)| self.pinned(name, range)).collect();
            if specs.is_empty() {
                return Ok(packages);
            }
        }
        Err(endless())
    }

    fn runtime(&self) -> impl Iterator<Item = String> {
        let peers = KNOWN_PEERS.split(' ').filter(|_| self.release.starts_with("0.1.0-"));
        RUNTIME.map(String::from).into_iter().chain(peers.map(|it| format!("{DSH_PACKAGES}{it}")))
    }

    /// Not every package of dsh is in every release. Only the runtime has to be.
    fn falling_back(&self, specs: Vec<String>) -> Vec<String> {
        let is_exact = matches!(self.origin, Origin::Registry { version: Some(_), .. });
        let fall_back = |spec: String| match spec.strip_suffix(&format!("@{}", self.release)) {
            _ if is_exact && self.specs().is_ok_and(|it| it.contains(&spec)) => spec,
            Some(name) if self.runtime().all(|it| it != name) => format!("{name}@{DSH_RELEASE}"),
            _ => spec,
        };
        specs.into_iter().map(fall_back).collect()
    }

    fn note_on_mixing(&self, packages: &Packages) -> Option<String> {
        let others = packages.direct().filter(|(name, _)| {
            name.starts_with(DSH_PACKAGES) && packages.field(name, "version") != Some(&self.release)
        });
        let others: Vec<_> = others.map(|(name, _)| format!("`{}`", plugin_name(name))).collect();
        let (release, names) = (&self.release, others.join(", "));
        (!others.is_empty()).then(|| format!("These are not from dsh {release}: {names}."))
    }

    fn pinned(&self, name: &str, range: &str) -> String {
        let pin = PINS.iter().find(|(it, _)| *it == name).map(|(_, version)| *version);
        let release = name.starts_with(DSH_PACKAGES).then_some(self.release.as_str());
        format!("{name}@{}", pin.or(release).unwrap_or(range))
    }

    /// What npm is asked for: the package, or what a folder depends on.
    fn specs(&self) -> Result<Vec<String>> {
        let manifest = match &self.origin {
            Origin::Registry { name, version: Some(it) } => {
                return Ok(vec![format!("{name}@{it}")]);
            }
            Origin::Registry { name, version: None } => {
                return Ok(vec![self.pinned(name, "latest")]);
            }
            Origin::Tarball(_) => return Ok(vec![format!("./{TARBALL}")]),
            Origin::Folder(folder) => manifest_in(folder)?,
        };
        let listed = |key: &str| manifest[key].as_object().into_iter().flatten();
        let is_required = |name: &str| manifest["peerDependenciesMeta"][name]["optional"] != true;
        let peers = listed("peerDependencies").filter(|(name, _)| is_required(name));
        let needed = peers.chain(listed("dependencies")).filter(|(name, _)| is_needed(name));
        Ok(needed.map(|(name, range)| self.pinned(name, range.as_str().unwrap_or("*"))).collect())
    }

    fn package_in(&self, packages: &Packages) -> Result<String> {
        let is_tarball = |wanted: &Value| wanted.as_str().is_some_and(|it| it.ends_with(TARBALL));
        let mut direct = packages.direct();
        let found = match &self.origin {
            Origin::Registry { name, .. } => direct.find(|it| it.0 == name).map(|it| it.0.clone()),
            Origin::Tarball(_) => direct.find(|it| is_tarball(it.1)).map(|it| it.0.clone()),
            Origin::Folder(folder) => {
                let name = manifest_in(folder)?["name"].as_str().map(str::to_owned);
                let name = name.filter(|name| is_package_name(name));
                return name
                    .ok_or_else(|| Code::Config.error("its package.json has no valid `name`"));
            }
        };
        let found = found.filter(|name| is_package_name(name));
        found.ok_or_else(|| Code::Config.error("it is not among its locked packages; lock again"))
    }

    fn entry(&self, folder: &Utf8Path, package: &str, packages: &Packages) -> Result<Added> {
        let manifest = manifest_in(&folder.join("node_modules").join(package))?;
        let version = packages.field(package, "version").or(manifest["version"].as_str());
        let about = text::headline(manifest["description"].as_str().unwrap_or_default(), 200);
        let mut added = Added::new(&plugin_name(package), version.unwrap_or_default(), &about);
        added.checksum = packages.field(package, "integrity").map(str::to_owned);
        added.source = match &self.origin {
            Origin::Registry { .. } => format!("{PREFIX}{package}@{}", added.version),
            other => other.label(),
        };
        Ok(added)
    }
}

fn manifest_in(folder: &Utf8Path) -> Result<Value> {
    files::read_json(&folder.join("package.json"), "its package.json")
}

fn is_needed(package: &str) -> bool {
    is_package_name(package) && !BROWSER_PEERS.iter().any(|it| package.starts_with(it))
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
            let origin = Origin::parse(&text[PREFIX.len()..]).ok();
            let npm = origin.map(|origin| Npm { origin, release: "0.1.0-rc.6".into() });
            let found = npm.map(|npm| match &npm.origin {
                Origin::Registry { name, .. } => {
                    (npm.specs().unwrap().remove(0), plugin_name(name))
                }
                _ => panic!("{text} is no file"),
            });
            assert_eq!(found.as_ref().map(|(a, b)| (&**a, &**b)), expected, "{text}");
        }
    }
}
