//! The sandbox: one policy, enforced by Landlock on processes and by a check on host tools.
//!
//! The plugin decides what is allowed. The launcher, started again for each command, enforces it:
//! its `main` must call [`supervise_if_asked`] first.

mod caches;
mod enforcement;
mod explain;
mod keys;
mod layout;
mod lifeline;
mod plan;
mod processes;
mod service;
#[cfg(target_os = "linux")]
mod supervisor;
mod worktree;

use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::sandbox::{Mode, Policy, Sandbox};

pub use crate::enforcement::{Enforcement, Gap};
pub use crate::keys::{PROVIDER_KEYS, SEARCH_KEYS};
pub use crate::layout::CREDENTIALS_FILE;

/// Never returns in a process that `wrap` asked for. Call it before any thread starts.
pub fn supervise_if_asked() {
    #[cfg(target_os = "linux")]
    if std::env::args_os().nth(1).is_some_and(|word| word == plan::ARGUMENT) {
        supervisor::run();
    } else {
        supervisor::keep_inherited_descriptors_from_children();
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// How much cells, commands and tools may write.
    mode: Mode,
    /// More folders that are writable in `workspace-write`.
    add_dirs: Vec<String>,
    /// Whether cells and commands may use the network.
    network: bool,
    /// Environment variables to keep from cells and commands, besides the providers' keys.
    hide_env: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self { mode: Mode::default(), add_dirs: Vec::new(), network: true, hide_env: Vec::new() }
    }
}

/// Confines what cells, commands and tools may touch, and ends their processes with the launcher.
#[plugin(name = "sandbox", inject = [Host, Prompt], provide = [Sandbox], smoke = include_str!("../smoke.yml"))]
async fn sandbox(ctx: Context, config: Config) -> Result<()> {
    let paths = ctx.service::<dyn Host>().await?.paths().await?;
    let policy = Policy::new(config.mode, config.network);
    let enforcement = Enforcement::here();
    enforcement.require(&policy)?;
    let layout = layout::Layout::new(paths, &config.add_dirs)?;
    let sandbox = service::Confined::new(&ctx, layout, policy, enforcement, config.hide_env)?;
    ctx.defer("processes", sandbox.clone().close()).await?;
    explain::register(&ctx, sandbox.clone()).await?;
    ctx.provide::<dyn Sandbox>(Arc::new(sandbox)).await?;
    Ok(())
}
