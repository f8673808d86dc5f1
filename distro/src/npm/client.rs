//! npm, in two steps: choosing versions, which unpacks nothing, and installing exactly those.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use camino::Utf8Path;
use dashr_sdk::{Code, Result, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::files::{self, failed};

const TIME_LIMIT: Duration = Duration::from_secs(900);
const FLAGS: [&str; 7] = [
    "--ignore-scripts",
    "--legacy-peer-deps",
    "--omit-lockfile-registry-resolved",
    "--include=optional",
    "--package-lock",
    "--no-audit",
    "--loglevel=error",
];
/// The keys of npm's lockfile that decide what is installed.
const KEPT: [&str; 12] = [
    "bin",
    "cpu",
    "dependencies",
    "inBundle",
    "integrity",
    "libc",
    "name",
    "optional",
    "optionalDependencies",
    "os",
    "resolved",
    "version",
];

type Entry = BTreeMap<String, Value>;

/// The `packages` of npm's lockfile: each by its path, with the folder's own under the empty one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Packages(BTreeMap<String, Entry>);

impl Packages {
    /// Those of an installed folder.
    pub fn read(folder: &Utf8Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Lock {
            packages: Packages,
        }
        let path = folder.join("package-lock.json");
        let lock = std::fs::read(&path).map_err(failed("read", &path))?;
        Ok(serde_json::from_slice::<Lock>(&lock)?.packages)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The packages that were asked for, each with what was asked.
    pub fn direct(&self) -> impl Iterator<Item = (&String, &Value)> {
        let root = self.0.get("").and_then(|root| root.get("dependencies")?.as_object());
        root.into_iter().flatten()
    }

    pub fn field(&self, package: &str, key: &str) -> Option<&str> {
        self.0.get(&format!("node_modules/{package}"))?.get(key)?.as_str()
    }

    /// The release of dsh that is among them, or else the usual one.
    pub fn release(&self) -> &str {
        self.field("@deepseek-ai/dsh-tools", "version").unwrap_or(super::DSH_RELEASE)
    }

    /// Each path, with its version and hash.
    pub fn versions(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().filter_map(|(path, entry)| {
            let text = |key| entry.get(key).and_then(Value::as_str).unwrap_or_default();
            let path = path.strip_prefix("node_modules/")?;
            Some((path, format!("{} ({})", text("version"), text("integrity"))))
        })
    }

    /// The required peers that are not at the top, each with a range.
    fn missing_peers(&self) -> BTreeMap<String, String> {
        let mut missing = BTreeMap::new();
        for entry in self.0.values() {
            let peers = entry.get("peerDependencies").and_then(Value::as_object);
            for (name, range) in peers.into_iter().flatten() {
                let meta = entry.get("peerDependenciesMeta").unwrap_or(&Value::Null);
                if meta[name]["optional"] != true && self.field(name, "version").is_none() {
                    missing.insert(name.clone(), range.as_str().unwrap_or("*").to_owned());
                }
            }
        }
        missing
    }

    /// npm builds a repository or a folder with its scripts, whatever it is told.
    fn refuse_unhashed(&self) -> Result<()> {
        for (path, entry) in self.0.iter().filter(|(path, _)| !path.is_empty()) {
            let from = entry.get("resolved").and_then(Value::as_str);
            let is_archive = from.is_none_or(|it| it.ends_with(".tgz") && !it.starts_with("git"));
            let is_hashed = entry.contains_key("integrity") || entry.contains_key("inBundle");
            if !is_archive || !is_hashed || !path.starts_with("node_modules/") {
                return Err(Code::Config.error(text::inert(&format!(
                    "it depends on `{}`, which is not a published package and cannot be installed \
                     with scripts off; ask its author to publish that",
                    path.rsplit("node_modules/").next().unwrap_or(path)
                ))));
            }
        }
        Ok(())
    }
}

/// Adds these to the folder's lockfile. Returns all that it holds, and the peers that it lacks.
pub(super) async fn resolve(
    folder: &Utf8Path,
    specs: &[String],
) -> Result<(Packages, BTreeMap<String, String>)> {
    if !folder.join("package.json").exists() {
        files::replace(&folder.join("package.json"), b"{}")?;
    }
    let command =
        ["install", "--package-lock-only", "--save-exact", "--save-prod", "--lockfile-version=3"];
    npm(folder, &command, specs).await?;
    let mut packages = Packages::read(folder)?;
    let peers = packages.missing_peers();
    for (path, entry) in &mut packages.0 {
        // The folder's own name is that of a scratch folder.
        entry.retain(|key, _| KEPT.contains(&key.as_str()) && !(path.is_empty() && key == "name"));
    }
    Ok((packages, peers))
}

/// Makes the folder hold exactly these. npm checks each hash.
pub(super) async fn install(folder: &Utf8Path, packages: &Packages) -> Result<()> {
    packages.refuse_unhashed()?;
    let direct: BTreeMap<_, _> = packages.direct().collect();
    let lock = json!({ "lockfileVersion": 3, "requires": true, "packages": packages });
    for (name, content) in
        [("package.json", json!({ "dependencies": direct })), ("package-lock.json", lock)]
    {
        files::replace(&folder.join(name), &serde_json::to_vec_pretty(&content)?)?;
    }
    npm(folder, &["ci"], &[]).await
}

async fn npm(folder: &Utf8Path, command: &[&str], specs: &[String]) -> Result<()> {
    let mut npm = Command::new("npm");
    // With no git, a repository is refused before it is cloned.
    npm.args(command)
        .args(FLAGS)
        .args(["--git=false", "--prefix", folder.as_str(), "--"])
        .args(specs);
    let output = npm.current_dir(folder).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(TIME_LIMIT, output).await;
    let output =
        output.map_err(|_| Code::Limit.error(format!("npm did not end in {TIME_LIMIT:?}")))?;
    let output = output.map_err(|error| {
        Code::Config
            .error(format!("`npm` cannot be run ({error}); install Node 20 or later, with npm"))
    })?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let lines = said.lines().map(|it| it.trim_start_matches("npm error").trim());
    let said: Vec<_> =
        lines.filter(|it| !it.is_empty() && !it.contains("complete log")).take(4).collect();
    let said = text::inert(&text::clip(&said.join("; "), 600));
    if said.contains("command false") || said.contains("EALLOWGIT") {
        let problem = "it depends on a git repository, which cannot be installed with scripts off";
        return Err(Code::Config.error(problem));
    }
    let code = if said.contains("ETARGET") { Code::NoMatch } else { Code::Config };
    Err(code.error(format!("npm cannot install it: {said}")))
}
