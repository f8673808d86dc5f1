//! Finding a text in the messages of sessions, compacted or not.

use dashr_sdk::compaction::transcribe;
use dashr_sdk::message::Role;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Candidates, Logged, Query};
use dashr_sdk::text::{clip, headline};
use regex::{Regex, RegexBuilder};

use crate::app::App;

const MAX_CHARACTERS: usize = 2000;
const BATCH: usize = 500;
const BYTES_BEFORE: usize = 40;
const EXCERPT_CHARACTERS: usize = 160;
const TEXT_CHARACTERS: usize = 20_000;

pub struct Search {
    pattern: Regex,
    candidates: Vec<Candidates>,
}

/// A message that holds the text.
#[derive(Serialize, JsonSchema)]
pub struct Hit {
    pub seq: u64,
    /// `request`, `reply`, `result` or `note`.
    kind: &'static str,
    /// The words around the match.
    pub excerpt: String,
    /// The message, which is cut if it is very long.
    text: String,
}

impl Search {
    /// Letter case and the kind of white space do not matter. With no words there is no search.
    pub async fn start(app: &App, text: &str, within: Option<String>) -> Result<Option<Self>> {
        let words: Vec<_> = text.split_whitespace().map(regex::escape).collect();
        if words.is_empty() {
            return Ok(None);
        }
        let long =
            || Code::InvalidArgs.error(format!("search for {MAX_CHARACTERS} characters at most"));
        if text.chars().count() > MAX_CHARACTERS {
            return Err(long());
        }
        let pattern = RegexBuilder::new(&words.join(r"\s+")).case_insensitive(true).build();
        let pattern = pattern.map_err(|_| long())?;
        Ok(Some(Self { pattern, candidates: app.sessions.sift(text, within).await? }))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.pattern.is_match(text)
    }

    /// A log that cannot be read holds nothing.
    pub async fn first_in_tree(&self, app: &App, root: &str) -> Option<Hit> {
        for it in &self.candidates {
            if it.session.split('.').next() == Some(root)
                && let Some(hit) = self.hits(app, &it.session, 1).await.unwrap_or_default().pop()
            {
                return Some(hit);
            }
        }
        None
    }

    /// The first hits in one agent's log.
    pub async fn hits(&self, app: &App, id: &str, limit: usize) -> Result<Vec<Hit>> {
        let (mut hits, mut from) = (Vec::new(), 0);
        let Some(candidates) = self.candidates.iter().find(|it| it.session == id) else {
            return Ok(hits);
        };
        let log = app.sessions.view(id).await?;
        while hits.len() < limit {
            let query = Query::new().with_seqs(candidates.seqs.clone()).with_from(from);
            let events = log.read(query.with_limit(BATCH)).await?;
            let Some(last) = events.last() else { break };
            from = last.seq + 1;
            hits.extend(events.iter().filter_map(|it| self.hit(it)).take(limit - hits.len()));
        }
        Ok(hits)
    }

    fn hit(&self, event: &Logged) -> Option<Hit> {
        let message = event.entry.message.as_ref().filter(|_| event.entry.replaces.is_none())?;
        let text = transcribe(message);
        let at = self.pattern.find(&text)?.start();
        let line = text[..at].rfind('\n').map_or(0, |it| it + 1);
        let start = text.floor_char_boundary(at.saturating_sub(BYTES_BEFORE)).max(line);
        let ellipsis = if start > line { "…" } else { "" };
        let excerpt = format!("{ellipsis}{}", headline(&text[start..], EXCERPT_CHARACTERS));
        let kind = match message.role {
            Role::Assistant => "reply",
            Role::Tool => "result",
            _ if message.is_request() => "request",
            _ => "note",
        };
        Some(Hit { seq: event.seq, kind, excerpt, text: clip(&text, TEXT_CHARACTERS) })
    }
}
