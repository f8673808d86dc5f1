//! What is mounted, and the handle to it afterwards.

use std::collections::BTreeMap;

use dashr_macros::{core_service as service, data};
use dashr_wire::{Callback, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Context;

/// What can be known of a plugin without running it.
#[data]
#[derive(PartialEq)]
pub struct Manifest {
    /// What a preset row calls it.
    pub name: String,
    /// The version of its crate.
    pub version: String,
    /// One sentence for a person.
    #[optional]
    pub description: String,
    /// The services that it needs.
    #[optional]
    pub inject: Vec<String>,
    /// The services that it provides.
    #[optional]
    pub provide: Vec<String>,
    /// The JSON Schema of its config.
    #[optional]
    pub config_schema: Value,
    /// The scenario that shows it working.
    #[optional]
    pub smoke: String,
}

/// A unit of behaviour.
#[data]
pub struct Plugin {
    /// Its name and needs.
    pub manifest: Manifest,
    /// Its setup, which is given a context and a config.
    pub apply: Callback<(Context, Value), ()>,
}

/// For each private service, the label of the realm that it resolves in. Nothing falls back to
/// an outer realm.
pub type Realms = BTreeMap<String, String>;

/// A request to run a plugin.
#[data]
pub struct Mount {
    /// The row's id, which orders its listeners and names it in errors.
    pub id: String,
    /// What to run.
    pub plugin: Plugin,
    /// What its setup is given.
    #[optional]
    pub config: Value,
    /// Its private services, on top of those of the context that mounts it.
    #[optional]
    pub realms: Realms,
}

/// Where a fiber is in its life.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// A service that it injects has no provider.
    Pending,
    /// Its setup is running.
    Loading,
    /// Its setup has ended, and its services count.
    Active,
    /// Its effects are being undone.
    Unloading,
    /// Its setup failed. It is tried again when its config or a provider changes.
    Failed,
    /// It is gone for good.
    Disposed,
    /// A status that this version does not know.
    #[serde(untagged)]
    Other(String),
}

/// A mounted plugin.
#[service("fiber")]
pub trait Fiber {
    /// Waits until no transition is running, and returns the error of a failed setup. A pending
    /// fiber is at rest.
    async fn rest(&self) -> Result<Status>;

    /// Restarts it with this config, and waits for it to rest.
    async fn update(&self, config: Value) -> Result<Status>;

    /// Moves it to other realms. Only fibers whose providers change are restarted.
    async fn rebind(&self, realms: Realms) -> Result<()>;

    /// Undoes its effects and removes it. A second call joins the first.
    async fn dispose(&self) -> Result<()>;
}
