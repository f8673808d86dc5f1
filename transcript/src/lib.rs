//! A log as a person reads it. Every front end, export and replay starts from here.
//!
//! Only appended messages count, so a transcript keeps whatever compaction has replaced.

#![allow(missing_docs, reason = "no crate but the SDK is published")]

mod call;
pub mod context;
mod conversation;
mod draft;
pub mod export;
pub mod highlight;
pub mod html;
mod outcome;
mod parts;
mod reader;
mod tail;
mod uncaptioned;
mod words;

use std::sync::Arc;

pub use call::{Call, Change, Nested, hunks};
pub use conversation::Conversation;
use dashr_sdk::agents::{Outcome, Status};
use dashr_sdk::checkpoints::Changed;
use dashr_sdk::sessions::Logged;
pub use draft::written_cell;
pub use outcome::{CallOutcome, Piece};
pub use parts::{Key, Part, Parts, Run};
pub use reader::Reader;
pub use tail::Tail;
pub use words::{changed_files, counted, local_time, rounded};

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
    /// How files changed in a call, beyond what its tools showed; or in a whole turn.
    Changed(Changed),
    /// A summary now stands in for earlier messages.
    Compacted(String),
    /// A turn has ended without an answer. This says why.
    Stopped(String),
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
