//! The choice of model, retries and fallbacks.

mod fallback;
mod retry;
mod router;

use std::num::NonZeroU64;

use dashr_sdk::llm::Llm;
use dashr_sdk::prelude::*;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The model, as `provider/model`. The default is that of the first provider with a key.
    model: Option<String>,
    /// Where that provider's requests go, instead of its own URL.
    base_url: Option<String>,
    /// The most tokens in a request and its reply together, instead of the known figure.
    context_window: Option<NonZeroU64>,
    /// The most tokens in a reply, instead of the known figure.
    max_output_tokens: Option<NonZeroU64>,
    /// How hard the model thinks: `none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`.
    effort: Option<String>,
    /// Whether the model is sent images, instead of what is known of it.
    vision: Option<bool>,
    /// The models to go on with, in order, once retries have run out. Each is `provider/model`.
    fallback: Vec<String>,
}

/// Chooses the model, and sends every call of one to its provider.
#[plugin(name = "llm", provide = [Llm], smoke = include_str!("../smoke.yml"))]
async fn llm(ctx: Context, config: Config) -> Result<()> {
    ctx.provide::<dyn Llm>(Arc::new(router::Router::new(ctx.clone(), config))).await?;
    Ok(())
}
