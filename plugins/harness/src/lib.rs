//! The Continual Harness: notes, memories, skills and subagent specs.

mod approval;
mod context;
mod draft;
mod journal;
mod refine;
mod service;
mod store;
mod tools;
mod view;

use dashr_sdk::commands::Commands;
use dashr_sdk::harness::Harness;
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::sessions::Sessions;
use dashr_sdk::tools::Tools;

use crate::service::Stores;

const ORDER: i32 = 50;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Whether a confined agent needs approval to change the global scope. It does in a read-only
    /// sandbox anyway.
    approve_global: bool,
}

/// Keeps notes, memories, skills and subagent specs that the agent can edit, and their history.
#[plugin(
    name = "harness",
    inject = [Commands, Host, Prompt, Sessions, Tools],
    provide = [Harness],
    smoke = include_str!("../smoke.yml"),
)]
async fn harness(ctx: Context, config: Config) -> Result<()> {
    let ctx = ctx.ordered(ORDER);
    let stores = Stores::start(&ctx, config.approve_global).await?;
    tools::register(&ctx, &stores).await?;
    refine::register(&ctx, &stores).await?;
    context::register(&ctx, &stores).await?;
    ctx.provide::<dyn Harness>(stores).await?;
    Ok(())
}
