//! The agent loop and its inbox. Start reading at `turn.rs`.

mod agents;
mod calls;
mod grace;
mod inbox;
mod request;
mod runner;
mod turn;

use dashr_sdk::agents::Agents;
use dashr_sdk::llm::Llm;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::sessions::Sessions;
use dashr_sdk::tools::Tools;

/// What every agent of a tree works with.
#[derive(Clone)]
struct Services {
    sessions: Handle<dyn Sessions>,
    llm: Handle<dyn Llm>,
    prompt: Handle<dyn Prompt>,
    tools: Handle<dyn Tools>,
}

/// Runs agents: it calls the model, runs the calls in the reply, and repeats until nothing is owed.
#[plugin(name = "agent-loop", inject = [Sessions, Llm, Prompt, Tools], provide = [Agents])]
async fn agent_loop(ctx: Context) -> Result<()> {
    let services = Services {
        sessions: ctx.service().await?,
        llm: ctx.service().await?,
        prompt: ctx.service().await?,
        tools: ctx.service().await?,
    };
    ctx.provide::<dyn Agents>(agents::RunningAgents::new(&ctx, services).await?).await?;
    Ok(())
}
