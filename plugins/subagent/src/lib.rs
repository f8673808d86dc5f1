//! Child agents, their messages, and plain model queries.
//!
//! The flat tools do the work. Where there is a kernel they are masked, and a few functions that
//! read better in a program call them through the tool pipeline.

mod answer;
mod bridges;
mod command;
mod family;
mod listing;
mod messages;
mod output_schema;
mod query;
mod settling;
mod spawn;
mod specs;

use std::num::NonZeroUsize;

use dashr_sdk::agents::Agents;
use dashr_sdk::commands::Commands;
use dashr_sdk::llm::{self, Generation};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Sessions;
use dashr_sdk::subagents::Subagents;
use dashr_sdk::tools::{SideEffect, Tools};
use tokio::sync::Semaphore;

use family::Family;

/// Where the agent functions stand among the tools.
const ORDER: i32 = 30;
const DEEPEST: u32 = 10;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// How deep children may go. The root has depth 0.
    #[schemars(range(max = 10))]
    max_depth: u32,
    /// How many children a tree may start after each request of the person.
    max_agents: usize,
    /// How many model requests a tree may have in flight. Others wait their turn.
    max_concurrent_requests: NonZeroUsize,
    /// The children's model, as `provider/model`. The default is the parent's.
    model: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        let max_concurrent_requests = NonZeroUsize::MIN.saturating_add(15);
        Self { max_depth: DEEPEST, max_agents: 256, max_concurrent_requests, model: None }
    }
}

/// Lets an agent start, message, watch and stop other agents, to a depth of ten.
#[plugin(
    name = "subagent",
    inject = [Agents, Sessions, Tools, Commands],
    provide = [Subagents],
    smoke = include_str!("../smoke/subagent.yml"),
)]
async fn subagent(ctx: Context, config: Config) -> Result<()> {
    let ctx = ctx.ordered(ORDER);
    // Requests queue, and agents never do, so a parent that waits cannot starve its children.
    let slots = Semaphore::new(config.max_concurrent_requests.get().min(Semaphore::MAX_PERMITS));
    let queue = |slots: Arc<Semaphore>, _: Generation, next: Next<Generation>| async move {
        let _slot = slots.acquire().await;
        next.run().await
    };
    ctx.ordered(llm::order::QUEUE).wrap(Arc::new(slots), queue).await?;

    let family = Family::new(&ctx, config).await?;
    settling::listen(&ctx, &family).await?;
    let tools = ctx.service::<dyn Tools>().await?;
    for tool in [spawn::tools(&family), messages::tools(&family), listing::tools(&family)].concat()
    {
        let mut tool = tool.doing(&[SideEffect::Model]);
        tool.spec.shown.hidden = bridges::MASKED.contains(&tool.spec.name.as_str());
        tools.register(&ctx, tool).await?;
    }
    ctx.service::<dyn Commands>().await?.register(&ctx, command::agents(&family)).await?;
    ctx.whenever(tools, bridges::install).await?;
    ctx.provide::<dyn Subagents>(family).await?;
    Ok(())
}
