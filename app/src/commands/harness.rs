//! `dashr harness`: what the agent has taught itself, and how to take it back.

use std::process::ExitCode;

use anyhow::Result;
use dashr_sdk::Service;
use dashr_sdk::harness::{Change, Entry, Harness};
use dashr_sdk::sessions::Sessions;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::launch;
use crate::{diagnostics, stdout};
use dashr_host::Launch;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Whose session scope to include [default: the newest session of this workspace]
    #[arg(long, global = true, value_name = "ID")]
    session: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the entries that apply here, newest first
    List,
    /// Show each change with its before and after, oldest first
    History,
    /// Take a change back. That is a change too, so it can be taken back in turn
    Rollback {
        /// The change's id, from `history`
        id: String,
    },
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let launch = launch::headless(dashr_host::paths(None)?).await?;
    let done = manage(&launch, args).await;
    launch.close().await;
    done.map(|()| ExitCode::SUCCESS)
}

async fn manage(launch: &Launch, Args { command, session, json }: Args) -> Result<()> {
    launch
        .mount_only(&dashr_host::Choice::default(), &[<dyn Harness>::NAME, <dyn Sessions>::NAME])
        .await?;
    let harness = launch.service::<dyn Harness>().await?;
    let session = root_session(launch, session).await?;
    match command {
        Command::List if json => stdout::json(&harness.entries(session).await?)?,
        Command::History if json => stdout::json(&harness.history(session).await?)?,
        Command::List => {
            let entries = harness.entries(session).await?;
            if entries.is_empty() {
                diagnostics::line("the harness has no entries here");
            }
            for Entry { id, scope, kind, title, .. } in entries {
                let (scope, kind) = (scope.to_string(), kind.to_string());
                stdout::line(format_args!("{id}  {scope:7}  {kind:11}  {title}"))?;
            }
        }
        Command::History => {
            let changes = harness.history(session).await?;
            if changes.is_empty() {
                diagnostics::line("the harness has no changes here");
            }
            changes.iter().try_for_each(|change| stdout::line(describe(change)))?;
        }
        // The harness tells of every change as a notice, so a person needs nothing more.
        Command::Rollback { id } => {
            let change = harness.rollback(session, &id).await?;
            if json {
                stdout::json(&change)?;
            }
        }
    }
    Ok(())
}

async fn root_session(launch: &Launch, prefix: Option<String>) -> Result<Option<String>> {
    let sessions = launch.service::<dyn Sessions>().await?;
    let Some(prefix) = prefix else {
        let mut headers = sessions.list(None).await?.into_iter().map(|summary| summary.header);
        return Ok(headers.find(|it| it.cwd == launch.paths.workspace).map(|it| it.id));
    };
    let mut header = sessions.find(&prefix).await?;
    while let Some(parent) = &header.parent {
        header = sessions.find(parent).await?;
    }
    Ok(Some(header.id))
}

fn describe(change: &Change) -> String {
    let time = Timestamp::from_millisecond(change.time as i64).unwrap_or_default();
    let time = time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string();
    let mut text = format!("{}  {time}  {}\n", change.id, change.cause);
    for edit in &change.edits {
        let Some(Entry { id, scope, kind, title, .. }) = edit.entry() else { continue };
        text += &format!("  {} {scope} {kind} {id}: {title}\n", edit.verb());
        let old_title = edit.before.as_ref().map(|it| &it.title).filter(|old| *old != title);
        let sides = [
            ("was titled: ", old_title),
            ("- ", edit.before.as_ref().map(|entry| &entry.content)),
            ("+ ", edit.after.as_ref().map(|entry| &entry.content)),
            ("evidence: ", edit.evidence.as_ref()),
        ];
        for (mark, side) in sides {
            let lines = side.into_iter().flat_map(|side| side.lines());
            text.extend(lines.map(|line| format!("    {mark}{line}\n")));
        }
    }
    text
}
