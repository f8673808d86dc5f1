//! `dashr session search`: the original messages that hold a text, compacted or not.

use std::process::ExitCode;

use anyhow::Result;
use dashr_sdk::compaction::transcribe;
use dashr_sdk::message::{Message, Role};
use dashr_sdk::prelude::json;
use dashr_sdk::sessions::{Header, Query, Sessions};
use dashr_sdk::text;
use regex::{Match, Regex, RegexBuilder};

use crate::diagnostics::{self, usage};
use crate::{launch, stdout};

/// Events are read a few at a time, so a log of any size needs little memory.
const BATCH: usize = 500;
const MAX_TEXT_CHARACTERS: usize = 2_000;
const CHARACTERS_BEFORE: usize = 50;
const EXCERPT_CHARACTERS: usize = 160;

#[derive(clap::Args)]
pub struct Args {
    /// What to find. Letter case and the kind of white space do not matter
    text: String,
    /// Only this session and its children; a unique prefix will do
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Print each whole message as a line of JSON
    #[arg(long)]
    json: bool,
}

struct Search<'a> {
    sessions: &'a dyn Sessions,
    pattern: Regex,
    as_json: bool,
    found: usize,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let words: Vec<_> = args.text.split_whitespace().map(regex::escape).collect();
    if words.is_empty() || args.text.chars().count() > MAX_TEXT_CHARACTERS {
        return Err(usage(format!("give a text of 1 to {MAX_TEXT_CHARACTERS} characters")).into());
    }
    let pattern = RegexBuilder::new(&words.join(r"\s+")).case_insensitive(true).build()?;
    let store = launch::store(&dashr_host::paths(None)?).await?;
    let sessions = store.service::<dyn Sessions>().await?;
    let search = Search { sessions: &*sessions, pattern, as_json: args.json, found: 0 };
    let outcome = search.run(args.session).await;
    store.close().await;
    outcome
}

impl Search<'_> {
    async fn run(mut self, only: Option<String>) -> Result<ExitCode> {
        let mut pending = match only {
            Some(id) => vec![self.sessions.find(&id).await?],
            None => self.listed(None).await?,
        };
        let mut status = ExitCode::SUCCESS;
        while let Some(header) = pending.pop() {
            // One damaged log must not hide what the others hold.
            if let Err(error) = self.session(&header.id).await {
                diagnostics::line(error.downcast::<dashr_sdk::Error>()?);
                status = ExitCode::FAILURE;
            }
            pending.extend(self.listed(Some(header.id)).await?);
        }
        if self.found == 0 {
            diagnostics::line("no message holds that text");
        }
        Ok(status)
    }

    /// A list of sessions as a stack, with the first on top.
    async fn listed(&self, parent: Option<String>) -> Result<Vec<Header>> {
        Ok(self.sessions.list(parent).await?.into_iter().rev().map(|it| it.header).collect())
    }

    async fn session(&mut self, id: &str) -> Result<()> {
        let session = self.sessions.view(id).await?;
        let mut from = 0;
        loop {
            let events = session.read(Query::new().with_from(from).with_limit(BATCH)).await?;
            let Some(last) = events.last() else { return Ok(()) };
            from = last.seq + 1;
            for event in events.iter().filter(|event| event.entry.replaces.is_none()) {
                if let Some(message) = &event.entry.message {
                    self.message(id, event.seq, message)?;
                }
            }
        }
    }

    fn message(&mut self, session: &str, seq: u64, message: &Message) -> std::io::Result<()> {
        let text = transcribe(message);
        let Some(found) = self.pattern.find(&text) else { return Ok(()) };
        self.found += 1;
        let kind = match message.role {
            Role::Assistant => "reply",
            Role::Tool => "result",
            _ if message.is_request() => "request",
            _ => "note",
        };
        if self.as_json {
            return stdout::json(
                &json!({"session": session, "seq": seq, "kind": kind, "text": text}),
            );
        }
        stdout::line(format_args!("{session}  seq {seq:<5} {kind:<7}  {}", excerpt(&text, found)))
    }
}

/// The line of a match, from a little before it.
fn excerpt(text: &str, found: Match) -> String {
    let line_start = text[..found.start()].rfind('\n').map_or(0, |at| at + 1);
    let line_end = text[found.end()..].find('\n').map_or(text.len(), |at| found.end() + at);
    let before = text[line_start..found.start()].char_indices().nth_back(CHARACTERS_BEFORE);
    let (ellipsis, start) = before.map_or(("", line_start), |(at, _)| ("…", line_start + at));
    format!("{ellipsis}{}", text::headline(&text[start..line_end], EXCERPT_CHARACTERS))
}
