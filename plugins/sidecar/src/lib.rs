//! Runs dsh's npm plugins in Node, and offers their tools and prompt sections.
//!
//! Nothing here is mounted by itself: [`plugin`] makes a plugin of each package that was added.
//! Each of its rows has a process of its own, so that one crash costs one row.

mod link;
mod node;
mod offer;
mod row;

use std::time::Duration;

use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::tools::Tools;
use dashr_sdk::{Manifest, Plugin, Service, schema};

use crate::link::Link;

/// The config key that is ours. Every other is the package's.
const SETTINGS_KEY: &str = "sidecar";
/// With these a model can name any file or program, which is what the sandbox is for.
const CONFINED_SERVICES: [&str; 3] = ["fs", "shell", "subprocess"];
const PROBE_TIME_LIMIT: Duration = Duration::from_secs(60);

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
    /// The dsh services that are mounted for it.
    pub services: Vec<String>,
    /// The JSON Schema of its config.
    pub schema: Value,
    /// Made-up values for the config keys that it requires.
    pub sample: serde_json::Map<String, Value>,
}

/// How DASHR runs this plugin.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// Put before the name of each of its tools.
    prefix: String,
    /// The most seconds that a call takes.
    #[schemars(range(min = 1))]
    timeout: u32,
    /// The most seconds that it takes to start.
    #[schemars(range(min = 1))]
    start_timeout: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { prefix: String::new(), timeout: 120, start_timeout: 60 }
    }
}

impl Findings {
    /// Whether its rows run inside the sandbox.
    pub fn is_confined(&self) -> bool {
        self.services.iter().any(|service| CONFINED_SERVICES.contains(&service.as_str()))
    }
}

/// The plugin that runs a package. The manifest's services and config schema are filled in.
pub fn plugin(manifest: Manifest, package: Package) -> Plugin {
    let mut config_schema = package.findings.schema.clone();
    if let Some(properties) = config_schema.get_mut("properties").and_then(Value::as_object_mut) {
        properties.insert(SETTINGS_KEY.into(), schema::of_input::<Settings>());
    }
    let inject = [<dyn Prompt>::NAME, <dyn Sandbox>::NAME, <dyn Tools>::NAME].map(String::from);
    let apply = Callback::with(package, |package, (ctx, config): (Context, Value)| async move {
        let mut config = config.as_object().cloned().unwrap_or_default();
        let settings = schema::parse(&config.remove(SETTINGS_KEY).unwrap_or(json!({})))?;
        offer::mount(row::Row::new(&ctx, package, config.into(), settings)).await
    });
    Plugin::new(manifest.with_inject(inject.into()).with_config_schema(config_schema), apply)
}

/// Mounts the package `name` of `folder` once, outside the sandbox and in an empty scratch folder.
pub async fn probe(cache: &Utf8Path, folder: &Utf8Path, name: &str) -> Result<Findings> {
    let scratch = tempfile::tempdir()?;
    let mut command = node::process(cache, folder)?.command();
    command.current_dir(&scratch).env("DSH_HOME", scratch.path().join("dsh"));
    // No row is mounted to say which variables are secret, and a probe needs none of these.
    for (name, _) in std::env::vars_os() {
        if dashr_sdk::credentials::is_secret_name(&name.to_string_lossy()) {
            command.env_remove(name);
        }
    }
    let link = Link::open(command, tokio::sync::watch::Sender::default())?;
    let findings = link.ask("probe", json!({ "name": name }));
    let findings = tokio::time::timeout(PROBE_TIME_LIMIT, findings).await;
    link.close().await;
    findings.map_err(|_| Code::Config.error("it hangs when it starts"))?
}
