//! All that a run prints. A thread of its own writes it, so a pipe that nobody reads holds up
//! neither the agent, nor the clock, nor a signal.

use std::io::{self, ErrorKind, IsTerminal};

use dashr_host::protocol::{Commanded, Ending, EventLine, Request, Since, Update};
use dashr_host::{Client, Resume, Updates};
use dashr_sdk::Latch;
use dashr_sdk::agents::{Outcome, Status};
use dashr_sdk::prelude::*;
use tokio::sync::oneshot;

use super::progress::Progress;
use crate::{diagnostics, stdout};

/// How much is printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Every event, and the result.
    Json,
    /// The answer, warnings and errors.
    Quiet,
    /// Also a line for each remark, call and failure.
    Steps,
    /// Also each cell's code and result.
    Cells,
}

/// What is printed last.
pub struct Report {
    pub outcome: Outcome,
    pub value: Option<Value>,
    /// What a slash command said beside the answer.
    pub remark: String,
}

pub struct Output {
    /// Set when stdout has been closed.
    pub reader_left: Latch,
    client: Client,
    report: Option<oneshot::Sender<Result<Report>>>,
    written: oneshot::Receiver<bool>,
}

impl Report {
    pub fn of(outcome: Outcome) -> Self {
        Self { outcome, value: None, remark: String::new() }
    }

    /// The answer is the command's text, or the id of the session that it made.
    pub fn of_command(Commanded { text, next, .. }: Commanded) -> Self {
        let (text, remark) = match next.and_then(|next| next.resume) {
            Some(Resume::Id(id)) => (id, text),
            _ => (text, String::new()),
        };
        Self { remark, ..Self::of(Outcome::new(Status::Completed).with_text(text)) }
    }

    pub fn limit(error: &Error) -> Self {
        Self::of(Outcome::new(Status::Limit).with_error(error.clone()))
    }

    /// An answer that came in time is kept.
    pub fn run_out_of_time(&mut self, error: &Error) {
        if self.outcome.status == Status::Completed {
            let error = error.clone().context("the variables were not saved");
            (self.outcome.status, self.outcome.error) = (Status::Limit, Some(error));
        }
    }
}

impl Output {
    pub fn start((client, updates): (Client, Updates), style: Style) -> Self {
        client.follow(Since::Launch);
        let ((report, reported), (wrote, written)) = (oneshot::channel(), oneshot::channel());
        let (reader_left, runtime) = (Latch::new(), tokio::runtime::Handle::current());
        let left = reader_left.clone();
        std::thread::spawn(move || {
            let outcome = runtime.block_on(write(updates, reported, style, left));
            let fault = outcome.err().filter(|error| error.kind() != ErrorKind::BrokenPipe);
            fault.iter().for_each(|error| diagnostics::line(format_args!("error: {error}")));
            let _ = wrote.send(fault.is_none());
        });
        Self { reader_left, client, report: Some(report), written }
    }

    /// Prints what has happened so far and then the report, and says whether that could be written.
    pub async fn finish(&mut self, report: Result<Report>) -> bool {
        // Any reply follows the updates before it.
        drop(self.client.ask::<Value>(Request::Status).await);
        if let Some(last) = self.report.take() {
            drop(last.send(report));
        }
        (&mut self.written).await.unwrap_or(false)
    }
}

async fn write(
    mut updates: Updates,
    mut reported: oneshot::Receiver<Result<Report>>,
    style: Style,
    reader_left: Latch,
) -> io::Result<()> {
    let mut progress = Progress::new(style);
    let report = loop {
        let update = tokio::select! {
            Some(update) = updates.next() => update,
            report = &mut reported => break report,
        };
        match &update {
            Update::Logged { agent, event } if style == Style::Json && !reader_left.is_set() => {
                if stdout::json(&EventLine { session: agent, event }).is_err() {
                    reader_left.set();
                }
            }
            Update::Notice(notice) if notice.is_warning || style != Style::Quiet => {
                diagnostics::notice(notice);
            }
            _ => progress.hear(&update),
        }
    };
    match report {
        Ok(Ok(Report { outcome, value, remark })) => {
            if style != Style::Quiet {
                diagnostics::remark(&remark);
            }
            let ending = progress.ending(outcome, value);
            let printed = conclude(&ending, style == Style::Json);
            progress.conclude(&ending);
            printed
        }
        Ok(Err(error)) => {
            diagnostics::line(format_args!("error: {error}"));
            Ok(())
        }
        Err(_) => Ok(()),
    }
}

/// Prints the result or the answer, and why the task did not complete.
pub fn conclude(ending: &Ending, is_json: bool) -> io::Result<()> {
    let Ending { outcome, value, .. } = ending;
    let printed = if is_json {
        stdout::json(&ending.result())
    } else if let Some(value) = value {
        stdout::json(value)
    } else if outcome.status == Status::Completed || !outcome.text.is_empty() {
        print_answer(&outcome.text)
    } else {
        Ok(())
    };
    outcome.error.iter().for_each(|error| diagnostics::line(format_args!("error: {error}")));
    printed
}

/// A program that reads the answer gets its exact bytes. A terminal must not obey them.
fn print_answer(text: &str) -> io::Result<()> {
    let text = text.trim_end_matches('\n');
    match io::stdout().is_terminal() {
        true => stdout::line(text),
        false => stdout::write(format!("{text}\n").as_bytes()),
    }
}
