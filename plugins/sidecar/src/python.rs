//! Plugins in Python.

use std::collections::BTreeSet;
use std::process::Stdio;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Process, Sandbox};
use dashr_sdk::text::{clip, inert};
use tokio::process::Command;

use crate::link::Link;
use crate::scripts::{self, File};

/// The package that an author imports.
pub const LIBRARY: &str = "dashr_plugin";
const NAMES: [&str; 7] =
    ["python3", "python", "python3.15", "python3.14", "python3.13", "python3.12", "python3.11"];

/// An installed Python plugin.
#[derive(Clone, Debug)]
pub struct Script {
    /// The folder that holds `plugin.py`.
    pub source: Utf8PathBuf,
    /// The folder that holds its dependencies.
    pub packages: Utf8PathBuf,
    /// How those came to be.
    pub installed: Installed,
    /// The JSON Schema of its config, unless its source has changed since it was probed.
    pub schema: Option<Value>,
}

/// What was installed for a plugin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Installed {
    /// The Python that it was installed for.
    pub interpreter: String,
    /// Its requirements, as written.
    pub declared: Vec<String>,
    /// Every package, as `NAME==VERSION`.
    pub pins: BTreeSet<String>,
}

/// What importing a plugin has shown.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Described {
    /// The start of its docstring.
    pub description: String,
    /// As its author gives it.
    pub version: String,
    /// The JSON Schema of its config.
    pub schema: Value,
    /// The names of its tools.
    pub tools: Vec<String>,
    /// The names of its slash commands.
    pub commands: Vec<String>,
    /// The tools whose calls it wraps. `*` is all.
    pub wraps: Vec<String>,
}

/// The files of [`LIBRARY`], for an author's editor and tests.
pub fn library() -> Vec<File> {
    scripts::python().into_iter().filter(|(path, _)| path.starts_with(LIBRARY)).collect()
}

/// Fills `packages` with exactly `pins`, or else with what the source declares. Nothing of the
/// plugin itself is run.
pub async fn install(
    cache: &Utf8Path,
    source: &Utf8Path,
    packages: &Utf8Path,
    pins: Option<&BTreeSet<String>>,
) -> Result<Installed> {
    let main = scripts::unpack(cache, &scripts::python())?.join("main.py");
    let mut python = Command::new(interpreter().await?);
    python.args(["-I", "-B", main.as_str(), "install", source.as_str(), packages.as_str()]);
    python.arg(json!(pins).to_string()).current_dir("/").stdin(Stdio::null());
    let output = python.kill_on_drop(true).output().await?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Code::Config.error(inert(&clip(said.trim(), 2_000))));
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Imports a plugin once, in the sandbox.
pub async fn probe(sandbox: &dyn Sandbox, cache: &Utf8Path, script: &Script) -> Result<Described> {
    Link::probe(sandbox.wrap(script.process(cache)?).await?.command(), Value::Null).await
}

impl Script {
    /// It sees the standard library, its own folder and its own packages, and nothing else.
    pub(crate) fn process(&self, cache: &Utf8Path) -> Result<Process> {
        let python = &self.installed.interpreter;
        if !Utf8Path::new(python).is_file() {
            return Err(Code::Config.error(format!(
                "it was installed for {python}, which is gone; `dashr plugin add` it again"
            )));
        }
        let main = scripts::unpack(cache, &scripts::python())?.join("main.py");
        let (source, packages) = (self.source.as_str(), self.packages.as_str());
        let args = ["-I", "-S", "-B", "-Xutf8", main.as_str(), "serve", source, packages];
        Ok(Process::new(python).with_args(args.map(String::from).into()))
    }
}

async fn interpreter() -> Result<String> {
    let chosen = std::env::var("DASHR_PYTHON").ok().filter(|it| !it.is_empty());
    for name in chosen.as_deref().map_or(NAMES.into(), |it| vec![it]) {
        let Ok(path) = which::which(name).map(std::path::absolute) else { continue };
        let path = path?.display().to_string();
        let mut python = Command::new(&path);
        python.args(["-I", "-S", "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]);
        if python.current_dir("/").output().await.is_ok_and(|it| it.status.success()) {
            return Ok(path);
        }
    }
    Err(Code::Config.error("it needs Python 3.11 or later; install that, or set DASHR_PYTHON"))
}
