//! `dashr run`: one task, with nobody watching.

mod input;
mod progress;
mod signals;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use dashr_sdk::agents::events::TurnEnded;
use dashr_sdk::agents::{Agent, Agents, Delivery, Outcome, Status};
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Appended, Logged};
use tokio::sync::watch;

use crate::diagnostics::{self, FAILED, LIMIT};
use crate::flags::Flags;
use crate::launch;
use crate::stdout;
use dashr_host::Launch;
pub use input::Task;
pub use progress::{Detail, Progress};
pub use signals::{INTERRUPT, Signals};

#[derive(clap::Args)]
pub struct Args {
    /// The task. With none, or `-`, it is read from stdin; beside one, piped input is added to it
    prompt: Option<String>,
    /// Print every event as a line of JSON, and the result last
    #[arg(long)]
    json: bool,
    /// Stop after this much wall time
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Limits")]
    timeout: Option<Duration>,
    #[command(flatten)]
    flags: Flags,
}

/// How a task ended.
pub struct Ending {
    pub session: String,
    pub outcome: Outcome,
    /// The signal that ended it, if one did.
    signal: Option<u8>,
}

#[derive(Serialize)]
struct EventLine<'a> {
    session: &'a str,
    #[serde(flatten)]
    event: &'a Logged,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let launch = launch::headless(dashr_host::paths(None)?).await?;
    let progress =
        Progress::attach(&launch.ctx, if args.json { Detail::None } else { Detail::Steps }).await?;
    let reader_left = Cancel::new();
    if args.json {
        launch.ctx.on(reader_left.clone(), print_event).await?;
    }
    let task = Task::read(args.prompt);
    let ending = perform(&launch, &args.flags, task, args.timeout, &reader_left).await?;

    let Ending { session, outcome, .. } = &ending;
    if args.json {
        let (usage, agents) = progress.usage();
        let mut result = json!({ "type": "result", "session": session, "status": outcome.status, "text": outcome.text, "usage": usage, "agents": agents });
        if let Some(error) = &outcome.error {
            result["error"] = json!(error);
        }
        stdout::json(&result)?;
    } else if outcome.status == Status::Completed {
        print_answer(&outcome.text)?;
    }
    progress.conclude(&ending);
    Ok(ending.exit_code())
}

/// Mounts the preset, runs one task to its end, and closes the launch.
pub async fn perform(
    launch: &Launch,
    flags: &Flags,
    task: impl Future<Output = Result<Task>>,
    timeout: Option<Duration>,
    abandon: &Cancel,
) -> Result<Ending> {
    let mut signals = Signals::listen()?;
    let mut session = flags.resume.clone().unwrap_or_default();
    let work = async {
        let mounted = launch::mount(&launch, flags).await?;
        let agent = launch.start_agent(&flags.context, &mounted).await?;
        session.clone_from(&agent.id);
        converse(launch, &agent, task.await?).await
    };
    let interrupted = || Ok(Outcome::new(Status::Interrupted));
    let (outcome, signal) = tokio::select! {
        outcome = work => (outcome, None),
        outcome = time_limit(timeout) => (Ok(outcome), None),
        signal = signals.next() => (interrupted(), Some(signal)),
        () = abandon.cancelled() => (interrupted(), None),
    };
    // A second signal means that the person will not wait for the kernel's snapshot.
    tokio::select! {
        () = launch.close() => {}
        _ = signals.next() => {}
    }
    Ok(Ending { session, outcome: outcome?, signal })
}

/// Sends the task, and waits for the whole tree, unless a turn of the root ends badly first.
async fn converse(launch: &Launch, agent: &Agent, task: Task) -> Result<Outcome> {
    let agents = launch.service::<dyn Agents>().await?;
    let (stop, mut stopped) = watch::channel(None);
    let hear = |stop: watch::Sender<_>, ended: TurnEnded| async move {
        if ended.agent.parent.is_none() && ended.outcome.status != Status::Completed {
            stop.send_replace(Some(ended.outcome));
        }
        Ok(())
    };
    launch.ctx.on(stop, hear).await?;
    let text = task.hand_over(&launch.ctx, agent).await?;
    agents.send(&agent.id, Message::user(source::USER, text), Delivery::FollowUp).await?;
    let outcome = tokio::select! {
        outcome = agents.settled(&agent.id, Cancel::new()) => outcome?,
        _ = stopped.changed() => Outcome::new(Status::Failed),
    };
    Ok(stopped.borrow().clone().unwrap_or(outcome))
}

async fn time_limit(limit: Option<Duration>) -> Outcome {
    let Some(limit) = limit else { return std::future::pending().await };
    tokio::time::sleep(limit).await;
    let message = format!(
        "the time limit of {limit:?} has been reached; resume with a longer --timeout to go on"
    );
    Outcome::new(Status::Limit).with_error(Code::Limit.error(message))
}

async fn print_event(reader_left: Cancel, Appended { session, event, .. }: Appended) -> Result<()> {
    if stdout::json(&EventLine { session: &session, event: &event }).is_err() {
        reader_left.cancel();
    }
    Ok(())
}

/// A program that reads the answer gets its exact bytes. A terminal must not obey them.
pub fn print_answer(text: &str) -> std::io::Result<()> {
    let text = text.trim_end_matches('\n');
    if std::io::stdout().is_terminal() {
        stdout::line(text)
    } else {
        stdout::write(format!("{text}\n").as_bytes())
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|limit| !limit.is_zero()).ok_or("give a number of seconds above 0")
}

impl Ending {
    /// Says why the task did not complete, if it did not, and returns the exit code.
    pub fn exit_code(&self) -> ExitCode {
        if let Some(error) = &self.outcome.error {
            diagnostics::line(format_args!("error: {error}"));
        }
        match self.outcome.status {
            Status::Completed => ExitCode::SUCCESS,
            Status::Limit => LIMIT.into(),
            Status::Interrupted => (128 + self.signal.unwrap_or(INTERRUPT)).into(),
            _ => FAILED.into(),
        }
    }
}
