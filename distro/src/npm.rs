//! From an npm package to a folder in which the sidecar can run it.

mod client;
pub(crate) mod curated;
mod names;
mod record;

use std::fs;

use camino::{Utf8Path, Utf8PathBuf};
use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Result, text};
use dashr_sidecar::{Findings, IMPORTER};
use serde_json::Value;

pub(crate) use client::Packages;
use names::{Origin, is_package_name, is_word, plugin_name};
pub(crate) use record::{notes_of, plugin};

use crate::Added;
use crate::files::{self, Scratch, failed};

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Npm {
    origin: Origin,
    pub(crate) release: String,
}

/// A package that has been installed and mounted once, and is not yet in a store.
pub(crate) struct Staged {
    pub added: Added,
    pub findings: Findings,
    pub folder: Utf8PathBuf,
    _scratch: Scratch,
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
                let runtime = self.runtime().map(|name| self.pinned(&name, "*"));
                self.resolve(&folder, runtime.chain([self.spec()]).collect()).await?
            }
        };
        let name = self.package_in(&packages)?;
        for _ in 0..MAX_ROUNDS {
            client::install(&folder, &packages).await?;
            let findings = dashr_sidecar::probe(&paths.cache, &folder, &name).await;
            let mut findings = findings.unwrap_or_else(|error| Findings {
                refusal: Some(error.message),
                ..Findings::default()
            });
            if findings.install.is_empty() {
                findings.notes.extend(self.note_on_mixing(&packages));
                record::write(&folder, &name, &findings)?;
                let added = self.entry(&folder, &name, &packages)?;
                return Ok(Staged { added, findings, folder, _scratch: scratch });
            }
            let providers = findings.install.iter().map(|name| self.pinned(name, "*"));
            packages = self.resolve(&folder, providers.collect()).await?;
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

    fn runtime(&self) -> impl Iterator<Item = String> {
        let peers = KNOWN_PEERS.split(' ').filter(|_| self.release.starts_with("0.1.0-"));
        RUNTIME.map(String::from).into_iter().chain(peers.map(|it| format!("{DSH_PACKAGES}{it}")))
    }

    /// Not every package of dsh is in every release. Only the runtime has to be.
    fn falling_back(&self, specs: Vec<String>) -> Vec<String> {
        let is_exact = matches!(self.origin, Origin::Registry { version: Some(_), .. });
        let fall_back = |spec: String| match spec.strip_suffix(&format!("@{}", self.release)) {
            _ if is_exact && spec == self.spec() => spec,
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

impl Staged {
    /// Where it runs, and what of it does not work.
    pub fn notes(&self) -> Vec<String> {
        record::notes(&self.findings)
    }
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
