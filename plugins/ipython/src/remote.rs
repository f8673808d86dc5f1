//! Kernels on Jupyter Servers.
//!
//! A stock kernel there is only a *relay*. It starts a *worker*, which is the same Python as a local
//! kernel, and carries the worker's sockets over a comm. Here they become sockets again, so
//! restarts, tool calls and snapshots are those of the local provider.
//!
//! ```text
//! servers -> server (REST) -> channel (WebSocket) -> server_kernel -> worker: its streams
//!                                                       +-> packets: nothing lost, nothing twice
//! ```

mod address;
mod channel;
mod mask;
mod packets;
mod server;
mod server_kernel;
mod servers;
mod streams;
mod worker;

use dashr_sdk::host::Host;
use dashr_sdk::kernels::Kernels;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::sandbox::Sandbox;

pub use self::worker::Worker;
use crate::pool::Limits;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The server, or a list. The root agent uses the first, and children use each in turn.
    url: Urls,
    /// The token of each server whose URL has none. The default is `$JUPYTER_TOKEN`.
    token: Option<String>,
    /// The name of a kernel spec. The default is the server's own.
    kernel: Option<String>,
    /// A PEM file of the certificate authorities to trust, in place of the system's.
    ca_file: Option<String>,
    /// How many seconds to try to get a dropped connection back, before the kernel is replaced.
    #[serde(default = "default::<120>")]
    #[schemars(range(min = 1, max = 86_400))]
    reconnect_seconds: u64,
    /// The most bytes that one variable may take in a snapshot, which crosses the network.
    #[serde(default = "default::<{ 256 << 20 }>")]
    max_variable_bytes: u64,
    /// How many seconds a child agent that has finished keeps its kernel.
    #[serde(default = "default::<30>")]
    idle_seconds: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Urls {
    One(String),
    Several(Vec<String>),
}

fn default<const VALUE: u64>() -> u64 {
    VALUE
}

/// Gives each agent a persistent IPython kernel on a Jupyter Server, outside the sandbox.
#[plugin(
    name = "jupyter",
    inject = [Host, Prompt, Sandbox],
    provide = [Kernels],
    smoke = include_str!("remote/smoke.yml")
)]
async fn jupyter(ctx: Context, config: Config) -> Result<()> {
    let limits = Limits {
        max_variable_bytes: config.max_variable_bytes,
        max_history_bytes: crate::MAX_HISTORY_BYTES,
        undo_cells: 0,
        idle_seconds: config.idle_seconds,
    };
    crate::provide(&ctx, limits, servers::Servers::new(&ctx, config).await?).await
}
