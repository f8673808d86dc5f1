//! Clients for model APIs, and a scripted model.
//!
//! Each API is a function that writes a request and a state machine that reads the events of a
//! reply. Neither does I/O. What differs between vendors of one API is data, in [`vendors`].

mod anthropic;
mod api;
mod chat;
mod config;
mod endpoint;
mod failure;
mod history;
mod http;
mod images;
mod responses;
mod script;
mod sse;
#[cfg(test)]
mod tests;
mod vendors;

use dashr_sdk::host::Host;
use dashr_sdk::llm::{Llm, Provider};
use dashr_sdk::prelude::*;

use crate::config::Config;
use crate::endpoint::{Endpoint, Shared};

/// Reaches DeepSeek, Anthropic, OpenAI, Gemini, OpenRouter, Ollama, compatible servers and scripts.
#[plugin(name = "providers", inject = [Llm, Host], smoke = include_str!("../smoke.yml"))]
async fn providers(ctx: Context, config: Config) -> Result<()> {
    let (llm, host) = (ctx.service::<dyn Llm>().await?, ctx.service::<dyn Host>().await?);
    let shared = Arc::new(Shared::new(ctx.clone(), host.clone(), config.idle_timeout));
    // The order decides whose model is the default when several have a key.
    for (order, (name, vendor, settings)) in (1..).zip(config.endpoints()?) {
        let endpoint: Arc<dyn Provider> =
            Arc::new(Endpoint::new(&name, vendor, settings, shared.clone()));
        llm.register(&ctx.ordered(order), &name, Handle::new(endpoint)).await?;
    }
    let script: Arc<dyn Provider> = Arc::new(script::Scripted::new(host));
    llm.register(&ctx.ordered(i32::MAX), script::NAME, Handle::new(script)).await?;
    Ok(())
}
