//! Branches: children that work on their own copy of the workspace, and the merge of their changes.
//!
//! ```text
//! parent's files ─survey─▶ base ─fill─▶ working copy ─record─▶ ledger ─merge─▶ parent's files
//! ```
//!
//! The *base* and the *ledger* are in the child's folder, and last. The working copy is the
//! sandbox's, and is filled again from them whenever it is wanted.

mod attempts;
mod base;
mod branch;
mod checks;
mod commands;
mod diff;
mod ledger;
mod merge;
mod service;
mod survey;
mod tree;

use dashr_sdk::agents::Agents;
use dashr_sdk::commands::Commands;
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::subagents::Branches;
use dashr_sdk::tools::Tools;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The command by which `/try` compares its attempts. By default, the project's tests.
    check: Option<String>,
    /// How many seconds that command may take.
    check_timeout: u64,
    /// A larger file is not copied, and is read-only in a branch.
    max_file_bytes: u64,
    /// The most that the files of a copy may take together.
    max_bytes: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { check: None, check_timeout: 600, max_file_bytes: 64 << 20, max_bytes: 2 << 30 }
    }
}

/// Lets a child work on its own copy of the workspace, and offers `agent_merge` and `/try`.
#[plugin(
    name = "branches",
    inject = [Agents, Commands, Host, Prompt, Sandbox, Tools],
    provide = [Branches],
    smoke = include_str!("../smoke.yml")
)]
async fn branches(ctx: Context, config: Config) -> Result<()> {
    let provider = service::Provider::new(&ctx, config).await?;
    // A preset that has no children has no use for these.
    ctx.whenever(provider.clone(), commands::register).await?;
    ctx.provide::<dyn Branches>(Arc::new(provider)).await.map(drop)
}
