//! Workspace checkpoints.
//!
//! A look [`scan`]s the files into [`objects`], which all sessions share, and notes the [`tree`] in
//! the session's [`journal`] with whose doing it was. From that comes the [`plan`] of a [`restore`].
//! A checkpoint depends on no repository, and on nothing in one but its ignore rules and what it
//! tracks.

mod job;
mod journal;
mod legacy;
mod looks;
mod objects;
mod patch;
mod plan;
mod recorder;
mod reflog;
mod restore;
mod scan;
mod service;
mod sweep;
mod tree;
mod turns;
mod watch;

use dashr_sdk::checkpoints::Checkpoints;
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Sandbox;

use crate::recorder::Recorder;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Checkpoints are off in a workspace with more files than this, not counting ignored ones.
    max_files: usize,
    /// The most bytes of new and changed files that one checkpoint takes. The largest are left out.
    max_bytes: u64,
    /// A file with more bytes than this is left out.
    max_file_bytes: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_files: 1_000_000, max_bytes: 2 << 30, max_file_bytes: 256 << 20 }
    }
}

/// Records the workspace's files before each turn and cell, for `/diff`, `/rewind` and `/undo`.
#[plugin(
    name = "checkpoints",
    inject = [Commands, Host, Sandbox],
    provide = [Checkpoints],
    smoke = include_str!("../smoke.yml"),
)]
async fn checkpoints(ctx: Context, config: Config) -> Result<()> {
    let paths = ctx.service::<dyn Host>().await?.paths().await?;
    let recorder = Arc::new(Recorder::new(paths, ctx.service().await?, config));
    let closing = recorder.clone();
    ctx.defer("the store of checkpoints", async move {
        let database = closing.idle().await.database.take();
        Ok(tokio::task::spawn_blocking(move || drop(database)).await?)
    })
    .await?;
    turns::register(&ctx, recorder.clone()).await?;
    let description = "Show how the files have changed in this session, or since a turn";
    let command = Command::new("diff", description, Callback::with(recorder.clone(), diff));
    ctx.service::<dyn Commands>()
        .await?
        .register(&ctx, command.with_usage("[TURN]").with_language("diff"))
        .await?;
    ctx.provide::<dyn Checkpoints>(recorder).await?;
    Ok(())
}

async fn diff(recorder: Arc<Recorder>, invocation: Invocation) -> Result<String> {
    let session = &invocation.agent.session;
    let listed = recorder.list(session).await?;
    let turns: Vec<_> = listed.iter().filter_map(|it| Some((it.turn?, it.id))).collect();
    let (Some(first), Some(last)) = (turns.first(), turns.last()) else {
        return Ok("No checkpoint has been recorded. One is taken before each turn.".into());
    };
    let (turn, id) = match invocation.arguments.trim() {
        "" => first,
        given => turns.iter().find(|(turn, _)| given.parse() == Ok(*turn)).ok_or_else(|| {
            let range = format!("{} to {}", first.0, last.0);
            Code::InvalidArgs
                .error(format!("turn `{given}` has no checkpoint; name one of {range}"))
        })?,
    };
    let diff = invocation.cancel.run(recorder.diff(session, *id)).await??;
    let files = match diff.changes.len() {
        0 => return Ok(format!("No file has changed since the start of turn {turn}.")),
        1 => "1 file has".to_owned(),
        count => format!("{count} files have"),
    };
    let summary: String = diff.changes.iter().map(|change| format!("  {change}\n")).collect();
    Ok(format!("{files} changed since the start of turn {turn}.\n{summary}\n{}", diff.patch))
}
