//! dsh's npm plugins, which run in Node.

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Process;

use crate::link::Link;
use crate::scripts;

/// With these a model can name any file or program, which is what the sandbox is for.
const CONFINED_SERVICES: [&str; 3] = ["fs", "shell", "subprocess"];

/// What an installed folder must hold beside `node_modules`, as a name and a text.
pub const IMPORTER: (&str, &str) = ("import.mjs", "export default (name) => import(name);\n");

/// An installed dsh plugin.
#[derive(Clone, Debug)]
pub struct Package {
    /// Its name on npm.
    pub name: String,
    /// The folder that holds `node_modules`.
    pub folder: Utf8PathBuf,
    /// What it was found to need.
    pub findings: Findings,
}

/// What mounting a package has shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    /// The packages that must be installed before anything else can be said.
    pub install: Vec<String>,
    /// Why it cannot work here.
    pub refusal: Option<String>,
    /// A sentence for each thing that it asks for in vain.
    pub notes: Vec<String>,
    /// The names of its tools.
    pub tools: Vec<String>,
    /// The names of its slash commands.
    pub commands: Vec<String>,
    /// The names of its skills.
    pub skills: Vec<String>,
    /// The dsh services that are mounted for it.
    pub services: Vec<String>,
    /// The JSON Schema of its config.
    pub schema: Value,
    /// Made-up values for the config keys that it requires.
    pub sample: serde_json::Map<String, Value>,
}

impl Findings {
    /// Whether its rows run inside the sandbox, unless they say otherwise.
    pub fn is_confined(&self) -> bool {
        self.services.iter().any(|service| CONFINED_SERVICES.contains(&service.as_str()))
    }
}

/// Mounts the package `name` of `folder` once, outside the sandbox and in an empty scratch folder.
pub async fn probe(cache: &Utf8Path, folder: &Utf8Path, name: &str) -> Result<Findings> {
    let scratch = tempfile::tempdir()?;
    let mut command = process(cache, folder)?.command();
    command.current_dir(&scratch).env("DSH_HOME", scratch.path().join("dsh"));
    // No row is mounted to say which variables are secret, and a probe needs none of these.
    for (name, _) in std::env::vars_os() {
        if dashr_sdk::credentials::is_secret_name(&name.to_string_lossy()) {
            command.env_remove(name);
        }
    }
    Link::probe(command, json!({ "name": name })).await
}

pub(crate) fn process(cache: &Utf8Path, folder: &Utf8Path) -> Result<Process> {
    let named = std::env::var("DASHR_NODE").ok().filter(|it| !it.is_empty());
    let node = named.as_deref().unwrap_or("node");
    let node = which::which(node).map_err(|_| {
        Code::Config.error(format!(
            "a dsh plugin needs Node, and there is no `{node}`; install Node 20 or later, or set \
             DASHR_NODE to its path"
        ))
    })?;
    let main = scripts::unpack(cache, &scripts::node())?.join("main.mjs");
    let args = vec![main.into(), folder.canonicalize_utf8()?.into()];
    Ok(Process::new(std::path::absolute(node)?.display().to_string()).with_args(args))
}
