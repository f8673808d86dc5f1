//! Fetching pages and searching the web.

mod address;
mod fetch;
mod html;
mod http;
mod search;

use std::time::Duration;

use dashr_sdk::credentials::Credentials;
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::tools::{Call, SideEffect, Tools};

const ORDER: i32 = 80;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Whether `web_fetch` may reach loopback and private addresses.
    allow_private: bool,
    /// The most bytes of a page that are downloaded.
    #[schemars(range(min = 1))]
    max_bytes: usize,
    /// The most redirects that are followed.
    max_redirects: usize,
    /// The most seconds that a fetch or a search takes.
    #[schemars(range(min = 1))]
    timeout: u32,
    /// The search engine. By default it is SearXNG if `search_url` is set, or else the first of
    /// Brave and Tavily that has a key.
    search: Option<search::Engine>,
    /// The address of a SearXNG instance, or another base URL for Brave or Tavily.
    search_url: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            allow_private: false,
            max_bytes: 5 << 20,
            max_redirects: 5,
            timeout: 30,
            search: None,
            search_url: None,
        }
    }
}

struct Web {
    ctx: Context,
    config: Config,
}

/// Offers `web_fetch` and `web_search`.
#[plugin(name = "web", inject = [Host, Tools], smoke = include_str!("../smoke.yml"))]
async fn web(ctx: Context, config: Config) -> Result<()> {
    search::check(&config)?;
    let ctx = ctx.ordered(ORDER);
    let web = Arc::new(Web { ctx: ctx.clone(), config });
    let tools = ctx.service::<dyn Tools>().await?;
    if let Some(url) = web.config.search_url.clone() {
        let conceal = |url, ctx, credentials: Handle<dyn Credentials>| async move {
            credentials.conceal(&ctx, vec![url]).await.map(drop)
        };
        ctx.whenever(url, conceal).await?;
    }
    let mut search = search::tool(web.clone());
    search.spec.unlisted = search::choose(&web).await.is_err();
    for tool in [fetch::tool(web), search] {
        tools.register(&ctx, tool.concurrent().doing(&[SideEffect::Network])).await?;
    }
    Ok(())
}

impl Web {
    /// Does work on the network if that is allowed, within the time limit and until it is cancelled.
    async fn online<T>(&self, call: &Call, work: impl Future<Output = Result<T>>) -> Result<T> {
        // A cell with no network must not get one through these tools.
        if let Some(sandbox) = self.ctx.optional::<dyn Sandbox>().await?
            && !sandbox.policy().await?.network
        {
            return Err(Code::Denied.error("the user has turned the network off; work without it"));
        }
        let seconds = self.config.timeout;
        let timed = tokio::time::timeout(Duration::from_secs(seconds.into()), work);
        call.cancel.run(timed).await?.map_err(|_| {
            Code::Failed
                .error(format!("it timed out after {seconds} s; try again or try elsewhere"))
        })?
    }
}
