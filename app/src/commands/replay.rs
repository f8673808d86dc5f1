//! `dashr replay`: a session's recorded replies against today's tools, in a scratch copy.

mod player;
mod recording;
mod report;
mod scratch;

use std::process::ExitCode;

use dashr_distro::{Override, Plan};
use dashr_sdk::Service;
use dashr_sdk::agents::Start;
use dashr_sdk::checkpoints::Checkpoints;
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Header, NewSession, Sessions};

use self::player::Player;
use self::recording::Recording;
use self::report::Report;
use self::scratch::Scratch;
use crate::diagnostics::{self, FAILED, usage};
use crate::flags::Flags;
use crate::launch;
use crate::run::Signals;
use dashr_host::Binding;
use dashr_host::Launch;

#[derive(clap::Args)]
pub struct Args {
    /// The session's id, or a unique prefix
    id: String,
    /// Begin with the files of its first checkpoint, instead of today's
    #[arg(long)]
    from_start: bool,
    /// Run under this preset, instead of the recorded one
    #[arg(long, value_name = "NAME|PATH")]
    preset: Option<String>,
    /// One config value, read as YAML; repeatable
    #[arg(long, value_name = "ROW.KEY=VALUE")]
    set: Vec<String>,
    /// The inputs that the session was given, as they are not recorded; repeatable
    #[arg(long, value_name = "NAME=PATH")]
    context: Vec<Binding>,
    /// What cells and commands may write. With full access they can reach the real workspace
    #[arg(long, value_name = "MODE")]
    #[arg(value_parser = ["read-only", "workspace-write", "danger-full-access"])]
    sandbox: Option<String>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let here = dashr_host::paths(None)?;
    let store = launch::store(&here).await?;
    let prepared = prepare(&args, &store).await;
    store.close().await;
    let (recordings, scratch) = prepared?;

    let Args { preset, set, context, sandbox, .. } = args;
    let flags = Flags { preset, set, context, sandbox, ..Flags::default() };
    let plan = plan(&here, &flags, &recordings[0].header).await?;
    let launch = launch::headless(scratch.paths.clone()).await?;
    let played = tokio::select! {
        report = play(&launch, &flags, plan, recordings, &here) => Ok(report),
        signal = signals.next() => Err(signal),
    };
    launch.close().await;
    match played {
        Ok(report) => Ok(if report?.print()? { ExitCode::SUCCESS } else { FAILED.into() }),
        Err(signal) => Ok((128 + signal).into()),
    }
}

async fn prepare(args: &Args, store: &Launch) -> Result<(Vec<Recording>, Scratch)> {
    let sessions = store.service::<dyn Sessions>().await?;
    let header = sessions.find(&args.id).await?;
    if let Some(root) = header.parent.as_ref().and_then(|parent| parent.split('.').next()) {
        return Err(usage(format!("{} is a child's session; replay its root, {root}", header.id)));
    }
    let recordings = Recording::tree(&*sessions, header.clone()).await?;
    let scratch = Scratch::new(&store.paths)?;
    if args.from_start {
        store
            .mount_only(
                &dashr_host::Choice::default(),
                &[<dyn Sessions>::NAME, <dyn Checkpoints>::NAME],
            )
            .await?;
        let (checkpoints, session) =
            (store.service::<dyn Checkpoints>().await?, sessions.view(&header.id).await?);
        let first = checkpoints.list(&session).await?.into_iter().next();
        let first =
            first.ok_or_else(|| usage("the session has no checkpoint; leave out --from-start"))?;
        checkpoints.export(&session, first.id, scratch.paths.workspace.clone()).await?;
    } else if header.cwd.is_dir() {
        scratch.copy_workspace(&header.cwd, &store.paths)?;
    } else {
        diagnostics::line(format_args!(
            "{} is gone, so the current folder stands in for it",
            header.cwd
        ));
        scratch.copy_workspace(&store.paths.workspace, &store.paths)?;
    }
    Ok((recordings, scratch))
}

/// The session's preset, with every model replaced and nothing writable outside the copy.
async fn plan(paths: &Paths, flags: &Flags, header: &Header) -> Result<Plan> {
    let mut selection = dashr_host::Choice { recorded: header.preset.clone(), ..flags.choice()? }
        .selection(paths)?;
    let asked = dashr_distro::plan(paths, &selection).await?;
    let mut set =
        |row: &str, key, value| selection.overrides.push(Override::flag("replay", row, key, value));
    for row in asked.rows() {
        let config = asked.config(&row.id).cloned().unwrap_or_default();
        if row.plugin == "llm" || config["model"].is_string() && row.source == dashr_distro::BUNDLED
        {
            set(&row.id, "model", json!(player::MODEL));
        }
        // The user's own hooks run outside the sandbox, and may tell others of a session.
        if row.plugin == "hooks" {
            set(&row.id, "settings", json!(false));
        }
        if row.plugin == "sandbox" {
            set(&row.id, "add_dirs", json!([]));
            if flags.sandbox.is_none() && config["mode"] == "danger-full-access" {
                set(&row.id, "mode", json!("workspace-write"));
            }
        }
    }
    dashr_distro::plan(paths, &selection).await
}

async fn play(
    launch: &Launch,
    flags: &Flags,
    plan: Plan,
    recordings: Vec<Recording>,
    here: &Paths,
) -> Result<Report> {
    launch.apply(&plan).await?;
    let player = Player::attach(launch, recordings, here).await?;
    let start = Start::new().with_session(NewSession::new().with_preset(plan.record()));
    let agent = launch.start_agent(start).await?;
    for binding in &flags.context {
        binding.give(&launch.ctx, &agent).await?;
    }
    player.play(&agent).await?;
    player.report(&*launch.service::<dyn Sessions>().await?).await
}
