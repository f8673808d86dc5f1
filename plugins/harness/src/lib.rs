//! The Continual Harness: notes, memories, skills and subagent specs.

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

/// Keeps notes, memories, skills and subagent specs that the agent can edit, and their history.
#[plugin(
    name = "harness",
    inject = [Commands, Host, Prompt, Sessions, Tools],
    provide = [Harness],
    smoke = include_str!("../smoke.yml"),
)]
async fn harness(ctx: Context) -> Result<()> {
    let ctx = ctx.ordered(ORDER);
    let stores = Stores::start(&ctx).await?;
    tools::register(&ctx, &stores).await?;
    refine::register(&ctx, &stores).await?;
    context::register(&ctx, &stores).await?;
    ctx.provide::<dyn Harness>(stores).await?;
    Ok(())
}
