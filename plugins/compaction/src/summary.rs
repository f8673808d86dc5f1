//! Has the model summarise a span, in pieces if it is too large for one request.

use std::collections::VecDeque;

use dashr_sdk::compaction::{SOURCE, transcribe};
use dashr_sdk::llm::{Llm, Preamble, Reply, Request, Usage};
use dashr_sdk::message::{Message, Role};
use dashr_sdk::prelude::*;

use crate::meter::{self, Priced};
use crate::plan;

const INSTRUCTION: &str = include_str!("instruction.md");
/// A request with less room than this for the conversation is not worth making.
const MIN_PIECE: u64 = 200;
/// Of one huge message only so many pieces are read, from its start and its end.
const MAX_PIECES_OF_ONE: u64 = 4;

/// Why there is no summary.
pub enum Failure {
    /// The model answered, but not with a summary that can be used.
    Unusable(&'static str),
    Error(Error),
}

pub struct Writer<'a> {
    pub llm: &'a dyn Llm,
    /// The request, with the agent's own preamble and no messages.
    pub request: Request,
    pub cancel: Cancel,
    pub window: u64,
    /// The most tokens that the request's messages may have.
    pub room: u64,
    /// How many more they may have without the preamble.
    pub fixed: u64,
    /// How long the summary should be, in tokens.
    pub target: u64,
    pub instructions: &'a str,
    pub usage: Usage,
}

/// Messages that are sent together or not at all.
struct Unit {
    messages: Vec<Arc<Message>>,
    tokens: u64,
}

impl Writer<'_> {
    /// The first request repeats the agent's own up to the end of the span, so the provider has it
    /// cached. Each later one begins with the summary so far.
    pub async fn write(&mut self, span: &[Priced]) -> Result<String, Failure> {
        let mut units = units_of(span);
        let instruction = self.instruction();
        let mut summary: Option<String> = None;
        let mut is_plain = false;
        while !units.is_empty() {
            let earlier = summary.as_ref().map(|text| {
                Arc::new(Message::user(SOURCE, format!("A summary of the work so far:\n\n{text}")))
            });
            let overhead: u64 =
                earlier.iter().chain([&instruction]).map(|it| meter::of_message(it)).sum();
            let room = self.room.saturating_sub(overhead);
            if room < MIN_PIECE {
                self.go_plain(&mut is_plain, "the window has no room for it")?;
                continue;
            }
            let count = fit(&mut units, room);
            let piece = units.iter().take(count).flat_map(|unit| unit.messages.iter().cloned());
            let piece = if is_plain { vec![as_text(piece)] } else { piece.collect() };
            let mut request = self.request.clone();
            request.messages =
                earlier.into_iter().chain(piece).chain([instruction.clone()]).collect();
            let Some(reply) = self.ask(request).await.map_err(Failure::Error)? else {
                let sent: u64 = units.iter().take(count).map(|unit| unit.tokens).sum();
                self.room = overhead + sent.min(room) / 2;
                continue;
            };
            let text = reply.message.text();
            if reply.is_cut {
                return Err(Failure::Unusable("the output limit cut it off"));
            } else if reply.message.calls().next().is_some() {
                self.go_plain(&mut is_plain, "the model called a tool instead")?;
            } else if text.trim().is_empty() {
                return Err(Failure::Unusable("it was empty"));
            } else {
                summary = Some(text.trim().to_owned());
                units.drain(..count);
            }
        }
        summary.ok_or(Failure::Unusable("there was nothing to summarise"))
    }

    /// The reply, unless the request was too large. llama.cpp does not refuse one that leaves too
    /// little room, but ends the reply when the window is full.
    async fn ask(&mut self, request: Request) -> Result<Option<Reply>> {
        let allowed = request.max_output_tokens.unwrap_or(u64::MAX);
        let reply = match self.llm.generate(request, self.cancel.clone()).await {
            Err(error) if error.code == Code::Overflow => return Ok(None),
            outcome => outcome?,
        };
        self.usage += reply.usage;
        let is_full = reply.usage.output < allowed && reply.usage.total() > self.window / 4 * 3;
        Ok((!(reply.is_cut && is_full)).then_some(reply))
    }

    /// Gives up the cache for a request with no tools to call and no system prompt to pay for.
    fn go_plain(&mut self, is_plain: &mut bool, why: &'static str) -> Result<(), Failure> {
        if std::mem::replace(is_plain, true) {
            return Err(Failure::Unusable(why));
        }
        self.request.preamble = Arc::new(Preamble::new());
        self.room += self.fixed;
        Ok(())
    }

    fn instruction(&self) -> Arc<Message> {
        let words = (self.target * 2 / 3).next_multiple_of(10);
        let mut text = INSTRUCTION.trim_end().replace("{words}", &words.to_string());
        if !self.instructions.trim().is_empty() {
            text += &format!("\n\nAbove all: {}", self.instructions.trim());
        }
        Arc::new(Message::user(SOURCE, text))
    }
}

/// The start and the end of a span, for when no summary can be had and the request cannot wait.
pub fn excerpt(span: &[Priced], tokens: u64) -> String {
    let text = as_text(span.iter().map(|node| node.message.clone())).text();
    format!("No summary could be written, so this is only an excerpt.\n\n{}", ends(&text, tokens))
}

fn units_of(span: &[Priced]) -> VecDeque<Unit> {
    let cuts: Vec<_> = plan::cuts(span).collect();
    let unit = |pair: &[usize]| {
        let nodes = &span[pair[1]..pair[0]];
        let messages = nodes.iter().map(|node| node.message.clone()).collect();
        Unit { messages, tokens: meter::sum(nodes) }
    };
    cuts.windows(2).rev().map(unit).collect()
}

/// How many units go in the next request. One that cannot go alone is first split as text.
fn fit(units: &mut VecDeque<Unit>, room: u64) -> usize {
    if let Some(unit) = units.pop_front_if(|unit| unit.tokens > room) {
        // The estimate may be half the true count.
        let size = room / 2;
        let text = ends(&as_text(unit.messages).text(), size * 2 * MAX_PIECES_OF_ONE);
        let mut rest = text.as_str();
        let mut pieces = Vec::new();
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(bytes_within(rest.chars(), size));
            let messages = vec![Arc::new(Message::user(SOURCE, piece))];
            pieces.push(Unit { messages, tokens: meter::of_text(piece) });
            rest = after;
        }
        pieces.into_iter().rev().for_each(|piece| units.push_front(piece));
    }
    let mut tokens = 0;
    let fits = |unit: &&Unit| {
        tokens += unit.tokens;
        tokens <= room
    };
    units.iter().take_while(fits).count()
}

fn as_text(messages: impl IntoIterator<Item = Arc<Message>>) -> Arc<Message> {
    let line = |message: Arc<Message>| {
        let who = match message.role {
            Role::Assistant => "You",
            Role::Tool => "Result",
            _ if message.is_request() => "User",
            _ => "Note",
        };
        format!("{who}: {}", transcribe(&message))
    };
    let lines: Vec<_> = messages.into_iter().map(line).collect();
    Arc::new(Message::user(SOURCE, lines.join("\n\n")))
}

/// A text, less as much of its middle as brings it down to so many tokens.
fn ends(text: &str, tokens: u64) -> String {
    let head = bytes_within(text.chars(), tokens / 2);
    let tail = text.len() - bytes_within(text.chars().rev(), tokens / 2);
    if head >= tail {
        return text.to_owned();
    }
    format!("{}\n[... left out ...]\n{}", &text[..head], &text[tail..])
}

fn bytes_within(characters: impl Iterator<Item = char>, tokens: u64) -> usize {
    let mut quarters = 0;
    let fits = |character: &char| {
        quarters += meter::quarters(*character);
        quarters <= tokens * 4
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}
