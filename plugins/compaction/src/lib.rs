//! Keeps a conversation inside the context window.
//!
//! [`meter`] measures a request, [`plan`] decides what to give up, and [`job`] does it, with
//! [`prune`] and [`summary`]. [`compactor`] says when.

mod compactor;
mod job;
mod meter;
mod plan;
mod prune;
mod summary;

use std::num::NonZeroU64;

use dashr_sdk::agents::Agents;
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::compaction::Compaction;
use dashr_sdk::llm::Llm;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, SideEffect, Tool, Tools};

use crate::compactor::Compactor;

const RECENCY_WINDOW: NonZeroU64 = NonZeroU64::new(128_000).unwrap();
const MAX_SUMMARY: NonZeroU64 = NonZeroU64::new(16_384).unwrap();

const DESCRIPTION: &str = "Summarises older context before your next step.

This also happens by itself when the context fills up. Ask for it when a stage of the work is \
finished and its details are no longer needed. The result is the size of the context now, in tokens.";

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Compact once a request has this many tokens, however large the window is.
    recency_window_tokens: NonZeroU64,
    /// Compact once a request fills this share of the window.
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = 1))]
    threshold_ratio: f64,
    /// How many tokens of the newest messages a summary leaves alone. The default is 0.16 of the
    /// window. It is never more than half the trigger.
    retain_tokens: Option<u64>,
    /// The output limit for a summary, thinking included.
    max_summary_tokens: NonZeroU64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            recency_window_tokens: RECENCY_WINDOW,
            threshold_ratio: 0.8,
            retain_tokens: None,
            max_summary_tokens: MAX_SUMMARY,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// What to keep.
    instructions: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Size {
    tokens: u64,
    context_window: u64,
}

/// Prunes and summarises old context when a request grows too large, or on demand.
#[plugin(
    name = "compaction",
    inject = [Agents, Llm, Tools, Commands],
    provide = [Compaction],
    smoke = include_str!("../smoke.yml")
)]
async fn compaction(ctx: Context, config: Config) -> Result<()> {
    if !(config.threshold_ratio > 0.0 && config.threshold_ratio <= 1.0) {
        let message = "`compaction.threshold_ratio` must be above 0 and at most 1, such as 0.8";
        return Err(Code::Config.error(message));
    }
    let compactor = Compactor::start(&ctx, config).await?;
    let tool =
        Tool::typed("compact", DESCRIPTION, compactor.clone(), demand).doing(&[SideEffect::Loop]);
    ctx.service::<dyn Tools>().await?.register(&ctx.ordered(40), tool).await?;
    let run = Callback::with(compactor.clone(), command);
    let command = Command::new("compact", "Summarise the older part of the conversation", run);
    ctx.service::<dyn Commands>()
        .await?
        .register(&ctx, command.with_usage("[WHAT TO KEEP]"))
        .await?;
    ctx.provide::<dyn Compaction>(compactor).await?;
    Ok(())
}

async fn demand(compactor: Arc<Compactor>, args: Args, call: Call) -> Result<Size> {
    compactor.demand(&call.agent, args.instructions.unwrap_or_default());
    let gauge = compactor.gauge(&call.agent).await?;
    Ok(Size { tokens: gauge.tokens, context_window: gauge.context_window })
}

async fn command(compactor: Arc<Compactor>, invocation: Invocation) -> Result<String> {
    let Invocation { agent, arguments, cancel, .. } = invocation;
    let before = compactor.gauge(&agent).await?;
    let after = compactor.compact(&agent, Some(arguments), cancel).await?;
    Ok(match before == after {
        true => "There is nothing to compact yet.".to_owned(),
        false => {
            format!("The context holds about {} of {} tokens.", after.tokens, after.context_window)
        }
    })
}
