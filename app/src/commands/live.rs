//! `dashr ps`, `attach`, `send`, `wait` and `stop`: sessions that run in another process.

use std::process::ExitCode;

use anyhow::Result;
use dashr_host::protocol::{Cause, Ending, Input, Request, Sent, Since, Status, Update};
use dashr_host::{Resume, Updates, background, stored};
use dashr_sdk::Code;
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::json;
use dashr_sdk::sessions::Header;
use dashr_sdk::text::headline;

use crate::diagnostics::{self, usage};
use crate::run::{self, Signals, Task};
use crate::{stdout, tui};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the live sessions
    Ps {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Open the terminal UI on a session; several terminals can share one
    Attach {
        /// Its id, or a unique prefix [default: the only live session, or this folder's]
        id: Option<String>,
    },
    /// Give a session a message or a slash command, and start it again if it has ended
    Send {
        /// Its id, or a unique prefix
        id: String,
        /// The message, which steers a turn that is running; `-` reads it from stdin
        text: String,
    },
    /// Wait for a session's answer, and exit as `run` would have
    Wait {
        /// Its id, or a unique prefix
        id: String,
        /// Print the result as a line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Interrupt a live session, save its variables, and end its processes
    Stop {
        /// Its id, or a unique prefix
        id: String,
    },
    #[command(name = background::COMMAND, hide = true)]
    Serve,
}

pub async fn run(command: Command) -> Result<ExitCode> {
    let paths = || dashr_host::paths(None);
    match command {
        Command::Ps { json } => ps(&paths()?, json).await?,
        Command::Attach { id } => {
            let (paths, id) = match id {
                Some(id) => (paths()?, id),
                None => (paths()?, the_live_one(&paths()?).await?),
            };
            return tui::attach(find(&paths, id).await?).await;
        }
        Command::Send { id, text } => send(&paths()?, id, text).await?,
        Command::Wait { id, json } => return wait(&paths()?, id, json).await,
        Command::Stop { id } => stop(&paths()?, id).await?,
        Command::Serve => {
            let mut signals = Signals::listen()?;
            background::serve(async { _ = signals.next().await }).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints what a person should know of a session that they do not watch, until it has gone.
pub async fn show_notices(mut updates: Updates) {
    let mut root = String::new();
    while let Some(update) = updates.next().await {
        match update {
            Update::Agent(member) if member.parent.is_none() => root = member.id,
            Update::Notice(notice) if notice.is_warning => diagnostics::notice(&notice),
            Update::Asked { question, .. } => diagnostics::line(format_args!(
                "a question waits for an answer in `dashr attach {root}`: {}",
                headline(&question.text, 200)
            )),
            _ => {}
        }
    }
}

async fn find(paths: &Paths, id: String) -> dashr_sdk::Result<Header> {
    let wanted = Resume::Id(id);
    stored::with_sessions(paths, None, async |it| {
        stored::find(&*it, &wanted, &paths.workspace).await
    })
    .await
}

async fn statuses(paths: &Paths) -> Vec<Status> {
    let warn = |error: &_| diagnostics::line(format_args!("warning: {error}"));
    background::list(&paths.home).await.into_iter().flat_map(|it| it.inspect_err(warn)).collect()
}

async fn ps(paths: &Paths, as_json: bool) -> Result<()> {
    let live = statuses(paths).await;
    if as_json {
        let row =
            |it: &Status| json!({ "id": it.id, "cwd": it.cwd, "status": it.status, "pid": it.pid });
        return Ok(stdout::json(&live.iter().map(row).collect::<Vec<_>>())?);
    }
    if live.is_empty() {
        diagnostics::line("no session is live");
    }
    for Status { id, cwd, status, .. } in live {
        stdout::line(format_args!(
            "{id}  {:7}  {cwd}",
            json!(status).as_str().unwrap_or_default()
        ))?;
    }
    Ok(())
}

async fn the_live_one(paths: &Paths) -> dashr_sdk::Result<String> {
    let mut live = statuses(paths).await;
    if live.iter().any(|it| it.cwd == paths.workspace) {
        live.retain(|it| it.cwd == paths.workspace);
    }
    let ids: Vec<_> = live.into_iter().map(|it| it.id).collect();
    match &ids[..] {
        [] => Err(usage("no session is live; `dashr --continue` goes on with an ended one")),
        [id] => Ok(id.clone()),
        _ => Err(usage(format!("several sessions are live; name one of {}", ids.join(", ")))),
    }
}

async fn send(paths: &Paths, id: String, text: String) -> Result<()> {
    let header = find(paths, id).await?;
    let text = if text == "-" { Task::read(None).await?.text } else { text };
    if text.trim().is_empty() {
        return Err(usage("the message is empty").into());
    }
    loop {
        let (client, updates) = background::join_or_restart(paths, &header).await?;
        client.follow(Since::Now);
        let shown = tokio::spawn(show_notices(updates));
        match client.ask(Request::Send(Input::new(&text))).await {
            // It was just ending, and has not taken the message.
            Err(error) if error.code == Code::Disposed => shown.await?,
            sent => {
                let Sent::Command(done) = sent? else { return Ok(()) };
                let done = run::Report::of_command(*done);
                diagnostics::remark(&done.remark);
                return Ok(stdout::line(done.outcome.text.trim_end())?);
            }
        }
    }
}

async fn wait(paths: &Paths, id: String, as_json: bool) -> Result<ExitCode> {
    let id = find(paths, id).await?.id;
    let mut ending = None;
    if let Some((client, updates)) = background::connect(&paths.home, &id).await? {
        client.follow(Since::Now);
        tokio::spawn(show_notices(updates));
        // If it dies meanwhile, its log says how far it came.
        ending = client.ask::<Ending>(Request::Settled).await.ok();
    }
    let ending = match ending {
        Some(ending) => ending,
        None => {
            stored::with_sessions(paths, None, async |it| stored::ending(&*it, &id).await).await?
        }
    };
    run::conclude(&ending, as_json)?;
    Ok(run::exit_code(&ending.outcome, None).into())
}

async fn stop(paths: &Paths, id: String) -> Result<()> {
    let id = find(paths, id).await?.id;
    let Some((client, updates)) = background::connect(&paths.home, &id).await? else {
        diagnostics::line(format_args!("the session {id} has ended already"));
        return Ok(());
    };
    updates.ignore();
    // An error means that its process has gone, which is as good.
    drop(client.ask::<Ending>(Request::Close(Cause::Stopped)).await);
    Ok(())
}
