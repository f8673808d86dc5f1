//! Finds the original messages that hold a text, compacted or not.

use std::ops::ControlFlow;

use dashr_sdk::compaction::transcribe;
use dashr_sdk::message::Role;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Candidates, Logged, Query, Sessions};
use dashr_sdk::text;
use regex::{Match, Regex, RegexBuilder};

use crate::usage;

/// Events are read a few at a time, so a log of any size needs little memory.
const BATCH: usize = 500;
const MAX_TEXT_CHARACTERS: usize = 2_000;
const CHARACTERS_BEFORE: usize = 50;
const EXCERPT_CHARACTERS: usize = 160;

/// A message that holds the text.
#[derive(Serialize)]
pub struct Found {
    pub session: String,
    pub seq: u64,
    /// `request`, `reply`, `result` or `note`.
    pub kind: &'static str,
    pub text: String,
    /// The line of the match, from a little before it.
    pub excerpt: String,
}

/// Searches all sessions, or one with its children, until `each` has had enough. Letter case and
/// the kind of white space do not matter. It returns why any log could not be read.
pub async fn search(
    sessions: &dyn Sessions,
    text: &str,
    only: Option<String>,
    mut each: impl FnMut(Found) -> ControlFlow<()> + Send,
) -> Result<Vec<Error>> {
    let words: Vec<_> = text.split_whitespace().map(regex::escape).collect();
    if words.is_empty() || text.chars().count() > MAX_TEXT_CHARACTERS {
        return Err(usage(format!("give a text of 1 to {MAX_TEXT_CHARACTERS} characters")));
    }
    let pattern = RegexBuilder::new(&words.join(r"\s+")).case_insensitive(true).build();
    let pattern = pattern.map_err(|error| usage(error.to_string()))?;
    let only = match only {
        Some(prefix) => Some(sessions.find(&prefix).await?.id),
        None => None,
    };
    let candidates = match sessions.sift(text, only.clone()).await {
        Err(error) if error.code == Code::Unavailable => everything(sessions, only).await?,
        sifted => sifted?,
    };
    let mut faults = Vec::new();
    for candidates in candidates {
        match read(sessions, candidates, &pattern, &mut each).await {
            Ok(ControlFlow::Break(())) => break,
            Ok(ControlFlow::Continue(())) => {}
            // One damaged log must not hide what the others hold.
            Err(error) => faults.push(error),
        }
    }
    Ok(faults)
}

/// For a store that has no index.
async fn everything(sessions: &dyn Sessions, only: Option<String>) -> Result<Vec<Candidates>> {
    let (mut all, mut pending) = (Vec::new(), vec![only]);
    while let Some(parent) = pending.pop() {
        all.extend(parent.clone().map(Candidates::new));
        pending.extend(sessions.list(parent).await?.into_iter().rev().map(|it| Some(it.header.id)));
    }
    Ok(all)
}

async fn read(
    sessions: &dyn Sessions,
    Candidates { session: id, seqs, .. }: Candidates,
    pattern: &Regex,
    each: &mut (impl FnMut(Found) -> ControlFlow<()> + Send),
) -> Result<ControlFlow<()>> {
    let (session, mut from) = (sessions.view(&id).await?, 0);
    loop {
        let query = Query::new().with_seqs(seqs.clone()).with_from(from).with_limit(BATCH);
        let events = session.read(query).await?;
        let Some(last) = events.last() else { return Ok(ControlFlow::Continue(())) };
        from = last.seq + 1;
        if events.iter().filter_map(|it| find(&id, it, pattern)).try_for_each(&mut *each).is_break()
        {
            return Ok(ControlFlow::Break(()));
        }
    }
}

fn find(session: &str, event: &Logged, pattern: &Regex) -> Option<Found> {
    let message = event.entry.message.as_ref().filter(|_| event.entry.replaces.is_none())?;
    let text = transcribe(message);
    let excerpt = excerpt(&text, pattern.find(&text)?);
    let kind = match message.role {
        Role::Assistant => "reply",
        Role::Tool => "result",
        _ if message.is_request() => "request",
        _ => "note",
    };
    Some(Found { session: session.to_owned(), seq: event.seq, kind, text, excerpt })
}

fn excerpt(text: &str, found: Match) -> String {
    let line_start = text[..found.start()].rfind('\n').map_or(0, |at| at + 1);
    let line_end = text[found.end()..].find('\n').map_or(text.len(), |at| found.end() + at);
    let before = text[line_start..found.start()].char_indices().nth_back(CHARACTERS_BEFORE);
    let (ellipsis, start) = before.map_or(("", line_start), |(at, _)| ("…", line_start + at));
    format!("{ellipsis}{}", text::headline(&text[start..line_end], EXCERPT_CHARACTERS))
}
