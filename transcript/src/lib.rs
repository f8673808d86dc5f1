//! A log as a person reads it. The terminal UI, ACP, exports and replay all start from here.
//!
//! Only appended messages count, so a transcript keeps whatever compaction has replaced.

#![allow(missing_docs, reason = "no crate but the SDK is published")]

mod call;
mod conversation;
pub mod export;
pub mod highlight;
mod tail;
mod uncaptioned;
mod words;

use std::collections::HashMap;
use std::sync::Arc;

pub use call::{Call, Change, Nested};
pub use conversation::Conversation;
use dashr_sdk::agents::records::{AssistantMessage, CallResult, CallStart, TurnEnd};
use dashr_sdk::agents::{Outcome, Status};
use dashr_sdk::compaction::Summarised;
use dashr_sdk::message::{Block, Image, Message, ToolCall, source};
use dashr_sdk::sessions::{Logged, Record};
use dashr_sdk::tools::NestedCall;
pub use tail::Tail;
pub use words::{counted, local_time, rounded};

/// One thing that happened.
#[derive(Clone, Debug)]
pub enum Item {
    /// What the person asked, or a parent of its child.
    Request(String),
    /// What a plugin or another agent told the model.
    Note { source: String, text: String },
    /// The model's thinking.
    Thinking(String),
    /// The model's words, in Markdown.
    Answer(String),
    /// A direct call begins.
    Call(Arc<Call>),
    /// A cell or a tool has called a tool.
    Nested(Nested),
    /// A direct call ends.
    Result(CallOutcome),
    /// A summary now stands in for earlier messages.
    Compacted(String),
    /// A turn has ended without an answer. This says why.
    Stopped(String),
}

/// What a direct call gave.
#[derive(Clone, Debug)]
pub struct CallOutcome {
    pub call: Arc<Call>,
    pub text: String,
    pub images: Vec<Image>,
    pub is_error: bool,
    pub changes: Vec<Change>,
}

/// Turns the events of one log, given in order, into items.
#[derive(Default)]
pub struct Reader {
    /// The calls of the latest reply that have no result yet, each also as it was shown once it started.
    open: HashMap<String, (ToolCall, Option<Arc<Call>>)>,
}

/// The items of a whole log.
pub fn items(events: &[Logged]) -> Vec<Item> {
    let mut reader = Reader::default();
    events.iter().flat_map(|event| reader.read(event)).collect()
}

/// Why a turn ended without an answer.
pub fn stop_reason(outcome: &Outcome) -> Option<String> {
    match (&outcome.status, &outcome.error) {
        (Status::Completed, _) => None,
        (Status::Interrupted, _) => Some("Interrupted.".into()),
        (_, Some(error)) => Some(error.message.clone()),
        (_, None) => Some("The turn ended early.".into()),
    }
}

impl Reader {
    /// The items that one more event adds.
    pub fn read(&mut self, event: &Logged) -> Vec<Item> {
        let entry = &event.entry;
        match (entry.kind.as_str(), &entry.message, entry.replaces) {
            (Summarised::TYPE, Some(message), _) => vec![Item::Compacted(message.text())],
            // A pruned result or a tagged summary is no news.
            (_, _, Some(_)) => Vec::new(),
            (AssistantMessage::TYPE, Some(message), _) => self.reply(message),
            (CallResult::TYPE, Some(message), _) => self.result(message, entry.record()),
            (_, Some(message), _) => told(message).into_iter().collect(),
            (CallStart::TYPE, ..) => {
                entry.record().and_then(|start| self.start(start)).into_iter().collect()
            }
            (NestedCall::TYPE, ..) => {
                let nested = entry.record().map(Nested::new).filter(|it| !it.call.caption.hidden);
                nested.map(Item::Nested).into_iter().collect()
            }
            (TurnEnd::TYPE, ..) => {
                let reason = entry.record().and_then(|end: TurnEnd| stop_reason(&end.outcome));
                reason.map(Item::Stopped).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    fn reply(&mut self, message: &Message) -> Vec<Item> {
        let calls = message.calls().map(|it| (it.id.clone(), (it.clone(), None)));
        self.open = calls.collect();
        let (mut thinking, mut answer) = (String::new(), String::new());
        for block in &message.content {
            match block {
                Block::Reasoning { text } => thinking.push_str(text),
                Block::Text { text } => answer.push_str(text),
                _ => {}
            }
        }
        let thinking = (!thinking.trim().is_empty()).then_some(Item::Thinking(thinking));
        let answer = (!answer.trim().is_empty()).then_some(Item::Answer(answer));
        thinking.into_iter().chain(answer).collect()
    }

    fn start(&mut self, start: CallStart) -> Option<Item> {
        let (call, shown) = self.open.get_mut(&start.call_id)?;
        Some(Item::Call(shown.insert(Arc::new(Call::direct(call, start.caption))).clone()))
    }

    fn result(&mut self, message: &Message, record: Option<CallResult>) -> Vec<Item> {
        let open = message.call_id.as_ref().and_then(|id| self.open.remove(id));
        let Some((call, shown)) = open else { return Vec::new() };
        let (started, files) = (shown.is_some(), record.map(|it| it.files).unwrap_or_default());
        let call = shown.unwrap_or_else(|| Arc::new(Call::direct(&call, None)));
        let images = message.content.iter().filter_map(|block| match block {
            Block::Image(image) => Some(image.clone()),
            _ => None,
        });
        let outcome = CallOutcome {
            call: call.clone(),
            text: message.text(),
            images: images.collect(),
            is_error: message.is_error,
            changes: if message.is_error { Vec::new() } else { call.changes(&files, None) },
        };
        (!started).then_some(Item::Call(call)).into_iter().chain([Item::Result(outcome)]).collect()
    }
}

fn told(message: &Message) -> Option<Item> {
    if message.is_request() {
        return Some(Item::Request(message.text()));
    }
    let is_fact = message.source.starts_with(source::FACT_PREFIX);
    (!is_fact).then(|| Item::Note { source: message.source.clone(), text: message.text() })
}
