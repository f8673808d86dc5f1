//! A plugin that uses every kind of crossing: a tool, services both ways, streams, cancellation,
//! tokio, and all four kinds of event.

use std::time::Duration;

use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Output, Tool, Tools};
use dashr_sdk::{Event, service};

dashr_sdk::export!();

/// A service that the core has never heard of.
#[service("counter")]
pub trait Counter {
    /// Streams 1, 2, 3 and so on until it is cancelled, and returns the last.
    async fn count(&self, each: Callback<u64, ()>, cancel: Cancel) -> Result<u64>;

    /// Returns its argument.
    async fn echo(&self, value: Value) -> Result<Value>;

    /// Never returns, and holds the callback meanwhile.
    async fn hold(&self, held: Callback<(), ()>) -> Result<()>;
}

/// An event that the plugin answers with [`Pong`]. With `0` its listener fails.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ping(pub u32);

impl Event for Ping {
    const NAME: &'static str = "probe/ping";
    type Reply = ();
}

/// The plugin's answer.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pong(pub u32);

impl Event for Pong {
    const NAME: &'static str = "probe/pong";
    type Reply = ();
}

/// Asks for the plugin's greeting.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ask;

impl Event for Ask {
    const NAME: &'static str = "probe/ask";
    type Reply = Option<String>;
}

#[derive(Deserialize, JsonSchema)]
struct Config {
    greeting: String,
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    name: String,
}

struct Counting;

/// Crosses the boundary in every way.
#[plugin(name = "probe", inject = [Host, Tools], provide = [Counter])]
async fn probe(ctx: Context, Config { greeting }: Config) -> Result<()> {
    let tool = Tool::typed("greet", "Greets.", (ctx.service().await?, greeting.clone()), greet);
    ctx.service::<dyn Tools>().await?.register(&ctx, tool).await?;
    ctx.provide::<dyn Counter>(Arc::new(Counting)).await?;
    ctx.wrap((), police).await?;
    ctx.on(ctx.clone(), pong).await?;
    ctx.on(greeting, |greeting, _: Ask| async { Ok(Some(greeting)) }).await?;
    ctx.spawn("idle", std::future::pending()).await?;
    Ok(())
}

async fn greet(
    (host, greeting): (Handle<dyn Host>, String),
    args: Args,
    _: Call,
) -> Result<String> {
    assert_ne!(args.name, "panic", "asked to panic");
    tokio::time::sleep(Duration::from_millis(1)).await;
    Ok(format!("{greeting}, {} in {}", args.name, host.paths().await?.workspace))
}

async fn police((): (), call: Call, next: Next<Call>) -> Result<Output> {
    if call.arguments["name"] == "stranger" {
        return Err(Code::Denied.error("no strangers"));
    }
    Ok(next.run().await?.with_text("checked".to_owned()))
}

async fn pong(ctx: Context, Ping(number): Ping) -> Result<()> {
    let smaller = number.checked_sub(1).ok_or_else(|| Code::Other("ZERO".into()).error("zero"))?;
    ctx.emit(Pong(smaller)).await;
    Ok(())
}

#[async_trait]
impl Counter for Counting {
    async fn count(&self, each: Callback<u64, ()>, cancel: Cancel) -> Result<u64> {
        let mut count = 0;
        while !cancel.is_cancelled() {
            count += 1;
            each.call(count).await?;
            tokio::task::yield_now().await;
        }
        Ok(count)
    }

    async fn echo(&self, value: Value) -> Result<Value> {
        Ok(value)
    }

    async fn hold(&self, held: Callback<(), ()>) -> Result<()> {
        held.call(()).await?;
        std::future::pending().await
    }
}
