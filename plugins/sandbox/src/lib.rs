//! The sandbox: one policy, enforced on processes by Landlock and a private view of the files, and
//! on host tools by a check.
//!
//! The plugin decides what is allowed. The launcher, started again for each command, enforces it:
//! its `main` must call [`supervise_if_asked`] first.

mod caches;
mod confinement;
mod enforcement;
mod explain;
mod gnupg;
mod health;
mod layout;
mod plan;
mod processes;
mod project;
mod server;
mod service;
mod stop_pipe;
mod supervision;
#[cfg(target_os = "linux")]
mod supervisor;
mod temporary;
mod unattended;
mod view;

use dashr_sdk::credentials::Credentials;
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::sandbox::{Mode, Sandbox};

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
    /// Whether cells and commands get a `/tmp` and caches of their own, where the system allows it.
    private_view: bool,
}

impl Default for Config {
    fn default() -> Self {
        let (mode, add_dirs, hide_env) = Default::default();
        Self { mode, add_dirs, network: true, hide_env, private_view: true }
    }
}

/// Confines what cells, commands and tools may touch, and ends their processes with the launcher.
#[plugin(name = "sandbox", inject = [Credentials, Host, Prompt], provide = [Sandbox], smoke = include_str!("../smoke.yml"))]
async fn sandbox(ctx: Context, config: Config) -> Result<()> {
    let paths = ctx.service::<dyn Host>().await?.paths().await?;
    let layout = layout::Layout::new(paths, &config.add_dirs)?;
    let sandbox = service::Confined::new(&ctx, layout, ctx.service().await?, config)?;
    ctx.defer("processes", sandbox.clone().close()).await?;
    explain::register(&ctx, sandbox.clone()).await?;
    ctx.provide::<dyn Sandbox>(Arc::new(sandbox)).await?;
    Ok(())
}
