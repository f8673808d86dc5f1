//! The tools, resources and prompts of MCP servers.

mod client;
mod config;
mod connection;
mod extras;
mod failure;
mod names;
mod oauth;
mod result;
mod server;
mod sse;
mod stored;

use std::time::Duration;

use dashr_sdk::Latch;
use dashr_sdk::credentials::Credentials;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::tools::Tools;

use crate::config::Config;
pub use crate::oauth::account;
use crate::server::Server;

const ORDER: i32 = 90;
/// With the rest of the start, this keeps the first request within 2 s. A slower server's tools
/// arrive when they are ready.
const START_WAIT: Duration = Duration::from_millis(1_600);

/// Offers the tools of one MCP server, on stdio, streamable HTTP or SSE.
#[plugin(name = "mcp", inject = [Prompt, Sandbox, Tools], smoke = include_str!("../smoke.yml"))]
async fn mcp(ctx: Context, config: Config) -> Result<()> {
    let ctx = ctx.ordered(ORDER);
    let account = config.endpoint()?.account();
    let known = (config.secrets(), account);
    let declare = ctx.whenever::<dyn Credentials, _, _>(
        known,
        |(secrets, account), ctx, credentials| async move {
            if let Some(account) = account {
                credentials.declare(&ctx, account).await?;
            }
            credentials.conceal(&ctx, secrets).await.map(drop)
        },
    );
    declare.await?.rest().await?;
    let server = Server::new(&ctx, config)?;
    let status = Callback::with(server.clone(), |server, _| async move { Ok(server.status()) });
    let fact = Fact::new(format!("mcp:{}", ctx.row()), status);
    ctx.service::<dyn Prompt>().await?.fact(&ctx, fact).await?;
    ctx.defer("MCP connection", server.clone().close()).await?;
    let tried = Latch::default();
    ctx.spawn("MCP tool list", server.follow(tried.guard())).await?;
    drop(tokio::time::timeout(START_WAIT, tried.wait()).await);
    Ok(())
}
