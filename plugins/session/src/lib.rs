//! Append-only session logs on disk.
//!
//! A session is a private folder under `$DASHR_HOME/sessions`. Its `session.jsonl` is a header
//! line and then one event a line. A child's id is its parent's with `.N` added, so a listing
//! tells roots from children without opening a file.

mod about;
mod error;
mod fork;
mod import;
mod index;
mod log;
mod relocate;
mod repair;
mod store;
mod surface;

use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Sessions;

/// The version of the log's format that this plugin writes. It reads every earlier one.
const VERSION: u32 = 1;
const LOG_FILE: &str = "session.jsonl";
const UNFINISHED_FILE: &str = "unfinished.jsonl";

/// Stores each session as an append-only log.
#[plugin(name = "session", inject = [Host], provide = [Sessions])]
async fn session(ctx: Context) -> Result<()> {
    let paths = ctx.service::<dyn Host>().await?.paths().await?;
    ctx.provide::<dyn Sessions>(Arc::new(store::Store::new(ctx.clone(), paths))).await?;
    Ok(())
}

fn milliseconds(time: std::time::SystemTime) -> u64 {
    let elapsed = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX)
}
