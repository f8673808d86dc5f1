//! The sandbox: one policy, enforced on host tools by a check, and on processes by Landlock and a
//! private view of the files, or on macOS by Seatbelt.
//!
//! The plugin decides what is allowed. The launcher, started again for each command, enforces it:
//! its `main` must call [`supervise_if_asked`] first.

mod caches;
mod confinement;
mod descriptors;
mod enforcement;
mod explain;
mod gnupg;
mod health;
mod hiding;
mod hosts;
mod layout;
mod listing;
mod plan;
mod processes;
mod project;
mod proxy;
mod seatbelt;
mod server;
mod service;
mod stop_pipe;
mod supervision;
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
    if std::env::args_os().nth(1).is_some_and(|word| word == plan::ARGUMENT) {
        supervisor::run();
    } else {
        supervisor::system::keep_inherited_descriptors_from_children();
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
    /// Files and folders that nothing may read. Each may start with `~/`, and may hold `*` and `**`.
    deny_read: Vec<String>,
    /// The only hosts that cells and commands may reach, such as `pypi.org` or `*.example.com:443`.
    allow_hosts: Option<Vec<String>>,
    /// Whether the repository's hooks and config are read-only.
    protect_git: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            add_dirs: Vec::new(),
            network: true,
            hide_env: Vec::new(),
            private_view: true,
            deny_read: Vec::new(),
            allow_hosts: None,
            protect_git: false,
        }
    }
}

impl Config {
    /// The keys that are set, of those that only a private view can enforce.
    fn keys_that_need_a_view(&self) -> Vec<&'static str> {
        let keys = [
            ("deny_read", !self.deny_read.is_empty()),
            ("allow_hosts", self.allow_hosts.is_some() && self.network),
            ("protect_git", self.protect_git),
        ];
        keys.into_iter().filter_map(|(key, is_set)| is_set.then_some(key)).collect()
    }
}

/// Confines what cells, commands and tools may touch, and ends their processes with the launcher.
#[plugin(name = "sandbox", inject = [Credentials, Host, Prompt], provide = [Sandbox], smoke = include_str!("../smoke.yml"))]
async fn sandbox(ctx: Context, config: Config) -> Result<()> {
    let paths = ctx.service::<dyn Host>().await?.paths().await?;
    let mut layout = layout::Layout::new(paths, &config.add_dirs)?;
    if config.protect_git {
        layout.protected.extend(project::git_settings(&layout.paths.workspace));
    }
    let glob = |path: &String| hiding::Hiding::glob_of(path, &layout.paths.workspace);
    let hidden = config.deny_read.iter().map(glob).collect();
    let strict = config.keys_that_need_a_view();
    let sandbox = service::Confined::new(&ctx, layout, ctx.service().await?, config)?;
    ctx.defer("processes", sandbox.clone().close()).await?;
    sandbox.hide(hidden).await?;
    if !strict.is_empty()
        && let Some(cause) = sandbox.why_no_view().await?
    {
        let keys: Vec<_> = strict.iter().map(|key| format!("`sandbox.{key}`")).collect();
        return Err(Code::Config.error(format!(
            "{} cannot be enforced, as {cause}; mend that, or use a preset that does not ask for it",
            keys.join(", ")
        )));
    }
    explain::register(&ctx, sandbox.clone()).await?;
    ctx.provide::<dyn Sandbox>(Arc::new(sandbox)).await?;
    Ok(())
}
