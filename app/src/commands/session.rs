//! `dashr session`: the stored sessions.

mod space;

use std::num::NonZeroU64;
use std::process::ExitCode;

use anyhow::Result;
use dashr_sdk::agents::records::{TurnEnd, TurnStart};
use dashr_sdk::prelude::json;
use dashr_sdk::sessions::{Fork, NewSession, Query, Session, Sessions, Summary};
use jiff::Timestamp;

use dashr_transcript::export::{Format, render};

use self::space::Sizes;
use crate::commands::{export, search};
use crate::diagnostics::{self, usage};
use crate::launch;
use crate::{import, stdout};
use dashr_host::{Launch, Listed, stored};

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Stored(Stored),
    /// Search what was said and done, compacted or not
    Search(search::Args),
    /// Write a session as Markdown, an HTML page or a notebook
    Export(export::Args),
    /// Make a session from a log of dsh, and print its id
    Import(import::Args),
}

#[derive(clap::Subcommand)]
pub enum Stored {
    /// List the root sessions, newest first
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Print a session's transcript
    Show {
        /// Its id, or a unique prefix
        id: String,
    },
    /// Copy a session, and print the copy's id
    Fork {
        /// Its id, or a unique prefix
        id: String,
        /// Keep the conversation and the variables up to the end of this turn, counted from 1
        #[arg(long, value_name = "TURN")]
        at: Option<NonZeroU64>,
    },
    /// Delete a session, with its children
    Rm {
        /// Its id, or a unique prefix
        id: String,
    },
    /// Delete the sessions that have been unused for some time, but no open one
    Prune(space::Prune),
}

pub async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Search(args) => search::run(args).await,
        Command::Export(args) => export::run(args).await,
        Command::Import(args) => import::run(args).await,
        Command::Stored(command) => {
            let store = launch::store(&dashr_host::paths(None)?).await?;
            let done = manage(&store, command).await;
            store.close().await;
            done.map(|()| ExitCode::SUCCESS)
        }
    }
}

async fn manage(store: &Launch, command: Stored) -> Result<()> {
    let sessions = store.service::<dyn Sessions>().await?;
    match command {
        Stored::List { json } => {
            let listed =
                Listed::all(&*sessions, &store.paths.home, sessions.list(None).await?).await;
            list(&listed, &Sizes::of(&*sessions).await?, json)?;
            if !json {
                space::mention_shared(&store.paths.home);
            }
        }
        Stored::Prune(args) => space::prune(store, args).await?,
        Stored::Show { id } => {
            stdout::line(render(&*sessions, &id, Format::Markdown).await?.trim_end())?
        }
        Stored::Rm { id } => {
            // A session whose header is damaged cannot be found, but can be removed by its whole id.
            let id = match sessions.find(&id).await {
                Err(error) if error.code == dashr_sdk::Code::Failed => id,
                found => found?.id,
            };
            sessions.remove(&id).await?;
            stored::sweep(store).await?;
        }
        Stored::Fork { id, at } => {
            let id = sessions.find(&id).await?.id;
            let before = match at {
                Some(turn) => end_of_turn(&*sessions.view(&id).await?, turn.get()).await?,
                None => None,
            };
            let new = NewSession::new().with_fork(Fork::new(id).with_before(before));
            stdout::line(sessions.create(&store.ctx, new).await?.header().await?.id)?;
            if before.is_some() {
                diagnostics::line(
                    "the copy has that turn's conversation and variables; no file has changed",
                );
            }
        }
    }
    Ok(())
}

/// The seq after a turn's last event, or nothing if that is the last turn.
async fn end_of_turn(session: &dyn Session, turn: u64) -> Result<Option<u64>> {
    let turns = session.last::<TurnStart>().await?.map_or(0, |start| start.turn);
    if turn > turns {
        return Err(usage(format!(
            "the session has {turns} turns, so it cannot be cut after turn {turn}"
        ))
        .into());
    }
    let ends = session.read(Query::of::<TurnEnd>()).await?;
    let end =
        ends.iter().find(|event| event.entry.record().is_some_and(|end: TurnEnd| end.turn == turn));
    Ok(end.filter(|_| turn < turns).map(|event| event.seq + 1))
}

fn time(milliseconds: u64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds as i64).unwrap_or_default()
}

fn list(listed: &[Listed], sizes: &Sizes, as_json: bool) -> Result<()> {
    if as_json {
        let rows = listed.iter().map(|Listed { summary, about, is_live }| {
            let Summary { header, updated, title, damage, .. } = summary;
            let mut row = json!({
                "id": header.id,
                "cwd": header.cwd,
                "title": title,
                "created": time(header.created).to_string(),
                "updated": time(*updated).to_string(),
                "forkedFrom": header.forked_from,
                "name": about.name,
                "branch": header.branch,
                "turns": about.turns,
                "live": is_live,
                "bytes": sizes.get(&header.id),
            });
            if let Some(damage) = damage {
                (row["cwd"], row["damage"]) = (json!(""), json!(damage));
            }
            row
        });
        return Ok(stdout::json(&rows.collect::<Vec<_>>())?);
    }
    if listed.is_empty() {
        diagnostics::line("there are no sessions yet");
    }
    Ok(listed.iter().try_for_each(|one| stdout::line(row(one, sizes)))?)
}

fn row(one: &Listed, sizes: &Sizes) -> String {
    let Summary { header, updated, damage, .. } = &one.summary;
    let updated = time(*updated).to_zoned_datetime(jiff::tz::TimeZone::system());
    let about = damage.clone().unwrap_or_else(|| format!("{}  {}", header.cwd, one.description()));
    let (id, size) = (&header.id, sizes.text(&header.id));
    format!("{id}  {}  {size:>8}  {about}", updated.strftime("%Y-%m-%d %H:%M"))
}
