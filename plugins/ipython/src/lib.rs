//! IPython kernels: `ipython` forks them here from a template that has imported everything, and
//! `jupyter` starts them on Jupyter Servers. The two differ only in their `pool::Source`.
//!
//! ```text
//! service -> agent_kernel -> kernel (one a process) -> jupyter: cells
//!               |                                   -> link:    tool calls, questions
//!               +-> store: its snapshot             -> output:  what it prints
//! ```
//!
//! The other side of each socket is in `python/dashr_kernel`.

mod agent_kernel;
mod calls;
mod cell;
mod changes;
mod environment;
mod guard;
mod images;
mod inheritance;
mod installer;
mod inventory;
mod jupyter;
mod keepsake;
mod kernel;
mod lifecycle;
mod link;
mod local;
mod output;
mod pool;
mod project;
mod python;
mod remote;
mod restore;
mod service;
mod store;
mod template;
mod unsaved;
mod writer;

use dashr_sdk::host::Host;
use dashr_sdk::kernels::Kernels;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::sandbox::Sandbox;

use crate::pool::{Limits, Pool, Source};

/// The packages of every kernel's environment, one `name==version` a line. The kernel subclasses
/// ipykernel and IPython, so it works with exactly these.
pub const PINNED_PACKAGES: &str = include_str!("../requirements.txt");

const MAX_HISTORY_BYTES: u64 = 8 << 30;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The Python environment that cells run in: `auto` for the project's if it has one, `own` for
    /// the kernel's, or the path of one.
    environment: String,
    /// More packages for the kernel's environment, as pip takes them: `numpy`, `pandas==2.3.0`.
    packages: Vec<String>,
    /// The most bytes that one variable may take in a snapshot.
    max_variable_bytes: u64,
    /// The most bytes that a session keeps of its earlier turns' variables. The oldest go first.
    max_history_bytes: u64,
    /// How many cells `/undo` can take back. Each holds on to the memory that it freed or changed.
    undo_cells: usize,
    /// How many seconds a child agent that has finished keeps its kernel.
    idle_seconds: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            environment: project::AUTO.into(),
            packages: Vec::new(),
            max_variable_bytes: 1 << 30,
            max_history_bytes: MAX_HISTORY_BYTES,
            undo_cells: 10,
            idle_seconds: 2,
        }
    }
}

/// Gives each agent a persistent IPython kernel on this machine, inside the sandbox.
#[plugin(
    name = "ipython",
    inject = [Host, Prompt, Sandbox],
    provide = [Kernels],
    smoke = include_str!("../smoke.yml")
)]
async fn ipython(ctx: Context, config: Config) -> Result<()> {
    let Config { max_variable_bytes, max_history_bytes, undo_cells, idle_seconds, .. } = config;
    let limits = Limits { max_variable_bytes, max_history_bytes, undo_cells, idle_seconds };
    let local = local::Local::new(&ctx, &config.environment, config.packages).await?;
    provide(&ctx, limits, local).await
}

async fn provide(ctx: &Context, limits: Limits, source: impl Source + 'static) -> Result<()> {
    let paths = ctx.service::<dyn Host>().await?.paths().await?;
    let provider = service::Provider::new(Pool::new(ctx, limits, paths, source));
    lifecycle::follow(ctx, &provider).await?;
    ctx.provide::<dyn Kernels>(Arc::new(provider)).await?;
    Ok(())
}
