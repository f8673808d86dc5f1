//! Clients for model APIs, and a scripted model.
//!
//! Each API is a function that writes a request and a state machine that reads the events of a
//! reply. Neither does I/O. What differs between vendors of one API is data, in [`vendors`], and
//! so is what differs between models, in [`catalogue`].

mod anthropic;
mod api;
mod catalogue;
mod chat;
mod config;
mod draft;
mod endpoint;
mod facts;
mod failure;
mod history;
mod http;
mod images;
mod responses;
mod schema;
mod script;
mod servers;
mod sign_in;
mod sse;
mod stream;
#[cfg(test)]
mod tests;
mod vendors;

use dashr_sdk::credentials::Credentials;
use dashr_sdk::host::Host;
use dashr_sdk::llm::{Catalogue, Llm, Provider};
use dashr_sdk::prelude::*;

use crate::config::Config;
use crate::endpoint::{Endpoint, Shared};

/// Reaches the hosted providers, Ollama, compatible servers and scripts.
#[plugin(name = "providers", inject = [Llm, Host, Credentials], provide = [Catalogue], smoke = include_str!("../smoke.yml"))]
async fn providers(ctx: Context, config: Config) -> Result<()> {
    let (llm, host) = (ctx.service::<dyn Llm>().await?, ctx.service::<dyn Host>().await?);
    let home = host.paths().await?.home;
    let shared = Arc::new(Shared::new(ctx.clone(), home, config.idle_timeout).await?);
    // The order decides whose model is the default when several have a key.
    for (order, (name, vendor, settings)) in (1..).zip(config.endpoints()?) {
        let ctx = ctx.ordered(order);
        let endpoint = Endpoint::new(&name, vendor, settings, shared.clone());
        endpoint.declare_secrets(&ctx).await?;
        llm.register(&ctx, &name, Handle::new(Arc::new(endpoint) as Arc<dyn Provider>)).await?;
    }
    let script: Arc<dyn Provider> = Arc::new(script::Scripted::new(host));
    llm.register(&ctx.ordered(i32::MAX), script::NAME, Handle::new(script)).await?;
    ctx.provide::<dyn Catalogue>(shared.catalogue.clone()).await?;
    Ok(())
}
