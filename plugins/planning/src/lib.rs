//! Todos, goals, heartbeats, questions and plan mode.
//!
//! Each keeps its state as records in the log, so it comes back with a resumed session.

mod goal;
mod heartbeat;
mod plan;
mod questions;
mod todos;

use dashr_sdk::agents::{Agent, Agents};
use dashr_sdk::commands::Commands;
use dashr_sdk::planning::Planning;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::tools::Tools;
use dashr_sdk::user::User;

const ORDER: i32 = 70;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// How many turns a goal may start, unless it is given a number.
    #[schemars(range(min = 1))]
    goal_rounds: u32,
    /// The highest number that a goal can be given.
    #[schemars(range(min = 1))]
    max_goal_rounds: u32,
    /// Whether to begin in plan mode.
    plan_mode: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self { goal_rounds: 20, max_goal_rounds: 256, plan_mode: false }
    }
}

/// Offers todos, goals, heartbeats, questions to the user, and plan mode.
#[plugin(
    name = "planning",
    inject = [Agents, Commands, Prompt, Sandbox, Tools],
    provide = [Planning],
    smoke = include_str!("../smoke.yml"),
)]
async fn planning(ctx: Context, config: Config) -> Result<()> {
    let ctx = ctx.ordered(ORDER);
    todos::register(&ctx).await?;
    questions::register(&ctx).await?;
    heartbeat::register(&ctx).await?;
    let plan = plan::register(&ctx, config.plan_mode).await?;
    goal::register(&ctx, &config, plan.clone()).await?;
    ctx.provide::<dyn Planning>(plan).await?;
    Ok(())
}

/// The person, or `UNAVAILABLE` with what to do without one.
async fn person(ctx: &Context, remedy: &str) -> Result<Handle<dyn User>> {
    match ctx.optional::<dyn User>().await? {
        Some(user) if user.is_present().await? => Ok(user),
        _ => Err(Code::Unavailable.error(format!("no person is here; {remedy}"))),
    }
}

/// A child ends with one answer to its parent, so nothing may start its turns but messages.
fn require_root(agent: &Agent, what: &str) -> Result<()> {
    match agent.parent {
        None => Ok(()),
        Some(_) => Err(Code::Unauthorized
            .error(format!("only the root agent can {what}; finish your task and answer"))),
    }
}

/// A text that says something and is of a size to repeat to a model.
fn require_text(name: &str, text: &str) -> Result<String> {
    const MAX_BYTES: usize = 16 * 1024;
    match text.trim() {
        "" => Err(Code::InvalidArgs.error(format!("`{name}` must not be blank"))),
        text if text.len() > MAX_BYTES => Err(Code::TooLarge
            .error(format!("`{name}` is over {MAX_BYTES} bytes; put the detail in a file"))),
        text => Ok(text.to_owned()),
    }
}
