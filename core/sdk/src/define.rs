//! What `#[plugin]` expands to.

use dashr_api::schema;
use dashr_registry::{Context, Manifest, Plugin};
use dashr_wire::{Callback, Code, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// One plugin in the inventory.
pub struct Entry(pub fn() -> Plugin);

inventory::collect!(Entry);

/// The config of a plugin that takes none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoConfig {}

/// Every plugin that is linked into this binary or library, by name.
pub fn linked() -> Vec<Plugin> {
    let mut plugins: Vec<_> = inventory::iter::<Entry>().map(|entry| (entry.0)()).collect();
    plugins.sort_by(|a, b| a.manifest.name.cmp(&b.manifest.name));
    plugins
}

/// Pairs a manifest with the function that sets the plugin up.
pub fn define<C, F>(manifest: Manifest, apply: fn(Context, C) -> F) -> Plugin
where
    C: DeserializeOwned + JsonSchema + 'static,
    F: Future<Output = Result<()>> + Send + 'static,
{
    let apply = Callback::new(move |(ctx, config): (Context, Value)| {
        let config = schema::parse(&if config.is_null() { json!({}) } else { config });
        let setup = config.map(|config| apply(ctx, config));
        async move { setup.map_err(|error| Code::Config.error(format!("bad config: {error}")))?.await }
    });
    Plugin::new(manifest.with_config_schema(schema::of_input::<C>()), apply)
}
