//! Runs Python plugins and dsh's npm plugins, and offers what they bring.
//!
//! Nothing here is mounted by itself: [`plugin`] makes a plugin of each guest that was added.
//! Each of its rows has a process of its own, so that one crash costs one row.

mod asks;
pub mod dsh;
mod extras;
mod link;
mod offer;
pub mod python;
mod row;
mod scripts;

use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::tools::Tools;
use dashr_sdk::{Manifest, Plugin, Service, schema};

/// The config key that is ours. Every other is the guest's.
const SETTINGS_KEY: &str = "sidecar";

/// What a sidecar runs.
#[derive(Clone, Debug)]
pub enum Guest {
    /// One of dsh's plugins.
    Dsh(dsh::Package),
    /// A plugin in Python.
    Python(python::Script),
}

/// How DASHR runs this plugin.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// Put before the name of each of its tools.
    prefix: String,
    /// Whether it runs inside the sandbox. `dashr plugin add` says what it does by default.
    sandbox: Option<bool>,
    /// The most seconds that a call takes, not counting the tools that it calls.
    #[schemars(range(min = 1))]
    timeout: u32,
    /// The most seconds that it takes to start.
    #[schemars(range(min = 1))]
    start_timeout: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { prefix: String::new(), sandbox: None, timeout: 120, start_timeout: 60 }
    }
}

impl Guest {
    /// What a message calls it.
    fn kind(&self) -> &'static str {
        match self {
            Self::Dsh(_) => "dsh",
            Self::Python(_) => "Python",
        }
    }

    fn is_confined(&self) -> bool {
        match self {
            Self::Dsh(package) => package.findings.is_confined(),
            Self::Python(_) => true,
        }
    }
}

/// The plugin that runs a guest. The manifest's services and config schema are filled in.
pub fn plugin(manifest: Manifest, guest: Guest) -> Plugin {
    let mut config_schema = match &guest {
        Guest::Dsh(package) => package.findings.schema.clone(),
        Guest::Python(script) => script.schema.clone().unwrap_or(json!({ "properties": {} })),
    };
    if let Some(properties) = config_schema.get_mut("properties").and_then(Value::as_object_mut) {
        properties.insert(SETTINGS_KEY.into(), schema::of_input::<Settings>());
    }
    let inject = [<dyn Prompt>::NAME, <dyn Sandbox>::NAME, <dyn Tools>::NAME].map(String::from);
    let apply = Callback::with(guest, |guest, (ctx, config): (Context, Value)| async move {
        let mut config = config.as_object().cloned().unwrap_or_default();
        let settings = schema::parse(&config.remove(SETTINGS_KEY).unwrap_or(json!({})))?;
        offer::mount(row::Row::new(&ctx, guest, config.into(), settings).await?).await
    });
    Plugin::new(manifest.with_inject(inject.into()).with_config_schema(config_schema), apply)
}
