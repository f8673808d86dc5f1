//! `dashr run`: one task, with nobody watching.

mod input;
mod output;
mod progress;
mod signals;

use std::process::ExitCode;
use std::time::Duration;

use dashr_host::protocol::{Cause, Ending, Request, Sent, Since, Status as Live};
use dashr_host::{Client, Host, Options, background};
use dashr_sdk::agents::{Outcome, Status};
use dashr_sdk::prelude::*;
use tokio::time::{Instant, sleep, sleep_until};

use self::output::Output;
use crate::commands::live;
use crate::diagnostics::{FAILED, LIMIT, code_of};
use crate::flags::{Automation, Flags, Pictures};
use crate::stdout;
pub use input::Task;
pub use output::{Report, Style, conclude};
pub use signals::{HANG_UP, INTERRUPT, Signals};

/// Once its time is up or a signal has come, a run gets this long to save its variables, and as
/// long again for its output to be read.
const GRACE: Duration = Duration::from_secs(2);
/// SIGPIPE, which ends most programs whose output nobody reads any more.
const BROKEN_PIPE: u8 = 13;

#[derive(clap::Args)]
pub struct Args {
    /// The task. With none, or `-`, it is read from stdin; beside one, piped input is added to it
    prompt: Option<String>,
    /// Print every event as a line of JSON, and the result last
    #[arg(long)]
    json: bool,
    /// Print no progress, but only the answer, warnings and errors
    #[arg(short, long)]
    quiet: bool,
    /// A JSON Schema that the answer must fit; the answer is then printed as JSON
    #[arg(long, value_name = "FILE", value_parser = input::schema)]
    output_schema: Option<Value>,
    /// Print the session's id and return, while the task goes on in the background
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    pictures: Pictures,
    #[command(flatten)]
    automation: Automation,
    /// Stop after this much wall time
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Limits")]
    timeout: Option<Duration>,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { prompt, json, quiet, output_schema, detach, pictures, automation, timeout, flags } =
        args;
    let keeps_processes = automation.keep_processes;
    let options = flags.options(dashr_host::paths(None)?)?;
    let options = Options { output_schema, keeps_processes, ..options };
    let task = async { Ok(Task::read(prompt).await?.with_images(pictures.images)) };
    if detach {
        let options = Options { is_attended: !automation.unattended, timeout, ..options };
        return start_in_background(options, task.await?).await;
    }
    let style = match (json, quiet) {
        (true, _) => Style::Json,
        (_, true) => Style::Quiet,
        _ => Style::Steps,
    };
    Ok(perform(options, task, style, timeout).await?)
}

/// Opens a session, runs one task to its end, and closes it.
pub async fn perform(
    options: Options,
    task: impl Future<Output = Result<Task>>,
    style: Style,
    timeout: Option<Duration>,
) -> Result<ExitCode> {
    let (mut signals, began) = (Signals::listen()?, Instant::now());
    let time_limit = async |grace| match timeout {
        Some(limit) => {
            sleep_until(began + limit + grace).await;
            background::out_of_time(limit)
        }
        None => std::future::pending().await,
    };
    let host = Host::new(options).await?;
    let (mut output, (client, updates)) = (Output::start(host.connect(), style), host.connect());
    updates.ignore();
    let work = async {
        host.start().await?;
        converse(&client, task.await?).await
    };
    let (mut signal, stopped) = (None, || Ok(Report::of(Outcome::new(Status::Interrupted))));
    let (mut report, cause) = tokio::select! {
        report = work => (report, Cause::Done),
        error = time_limit(Duration::ZERO) => (Ok(Report::limit(&error)), Cause::Limit(error)),
        number = signals.next() => (stopped(), { signal = Some(number); Cause::Stopped }),
        () = output.reader_left.wait() => (stopped(), { signal = Some(BROKEN_PIPE); Cause::Stopped }),
    };

    // A second signal means that the person will not wait for the kernel's snapshot.
    let mut is_late = cause != Cause::Done;
    tokio::select! {
        _ = host.close(cause) => {}
        _ = signals.next() => is_late = true,
        error = time_limit(GRACE), if signal.is_none() => {
            is_late = true;
            report.iter_mut().for_each(|report| report.run_out_of_time(&error));
        }
    }
    let code = report.as_ref().map_or_else(code_of, |it| exit_code(&it.outcome, signal));
    let patience = async {
        match is_late {
            true => sleep(GRACE).await,
            false => drop(time_limit(GRACE).await),
        }
    };
    Ok(ExitCode::from(tokio::select! {
        written = output.finish(report) => if written || code != 0 { code } else { FAILED },
        () = patience => if is_late { code } else { LIMIT },
        number = signals.next() => 128 + number,
    }))
}

/// The exit code of a task. An interrupted one's tells of its signal.
pub fn exit_code(outcome: &Outcome, signal: Option<u8>) -> u8 {
    match outcome.status {
        Status::Completed => 0,
        Status::Limit => LIMIT,
        Status::Interrupted => 128 + signal.unwrap_or(INTERRUPT),
        _ => FAILED,
    }
}

async fn converse(client: &Client, task: Task) -> Result<Report> {
    let remark = match client.ask(Request::Send(task.hand_over(client).await?)).await? {
        Sent::Command(done) if !done.is_busy => return Ok(Report::of_command(*done)),
        Sent::Command(done) => done.text,
        Sent::Queued(_) => String::new(),
    };
    let Ending { outcome, value, .. } = client.ask(Request::Settled).await?;
    Ok(Report { outcome, value, remark })
}

async fn start_in_background(options: Options, task: Task) -> anyhow::Result<ExitCode> {
    let (client, updates) = background::start(options).await?;
    client.follow(Since::Now);
    tokio::spawn(live::show_notices(updates));
    let sent = async {
        let Live { id, .. } = client.ask(Request::Status).await?;
        client.ask::<Sent>(Request::Send(task.hand_over(&client).await?)).await?;
        Result::Ok(id)
    };
    match sent.await {
        Ok(id) => Ok(stdout::line(id).map(|()| ExitCode::SUCCESS)?),
        Err::<_, Error>(error) => {
            drop(client.ask::<Ending>(Request::Close(Cause::Stopped)).await);
            Err(error.into())
        }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    // Past a century it makes no difference, and no clock can overflow.
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let limit = seconds.filter(|limit| !limit.is_zero());
    limit.map(|limit| limit.min(LONGEST)).ok_or("give a number of seconds above 0")
}
