//! Append-only session logs on disk.
//!
//! A session is a private folder under `$DASHR_HOME/sessions`. Its `session.jsonl` is a header
//! line and then one event a line. A child's id is its parent's with `.N` added, so a listing
//! tells roots from children without opening a file. A fork shares a long [`past`].

mod about;
mod error;
mod fork;
mod import;
mod index;
mod log;
mod past;
mod relocate;
mod removal;
mod repair;
mod shelf;
mod sieve;
mod sizes;
mod store;
mod surface;

use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Sessions;

/// The version of a log that has all of its events.
const VERSION: u32 = 1;
/// The version of a log that goes on from a shared past, and the newest that this plugin reads.
const SHARING_VERSION: u32 = 2;
const LOG_FILE: &str = "session.jsonl";
/// What is in this subfolder of a session can be made again, and no fork gets it.
const CACHE_FOLDER: &str = "cache";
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
