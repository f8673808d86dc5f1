//! What the loop logs. Turns and steps are consecutive and nested.

use dashr_macros::data;
use serde_json::Value;

use super::{Delivery, Outcome};
use crate::llm::{Preamble, Usage};
use crate::message::Message;
use crate::sessions::Record;
use crate::tools::{Caption, FileOp};

/// A message has entered the inbox. It stays there until an event cites it as a source.
#[data]
pub struct Queued {
    /// When it should reach the model.
    pub delivery: Delivery,
    /// The message.
    pub queued: Message,
}

/// The messages that this event cites have left the inbox unread.
#[data]
pub struct Dropped {}

/// A turn begins.
#[data]
pub struct TurnStart {
    /// Its number, from 1.
    pub turn: u64,
}

/// A step begins.
#[data]
pub struct StepStart {
    /// The turn's number.
    pub turn: u64,
    /// The step's number in the turn, from 1.
    pub step: u64,
}

/// A message for the model joins the surface.
#[data]
pub struct UserMessage {}

/// What is sent with the surface from now on. It is logged at each launch and on each change.
#[data]
#[derive(PartialEq)]
pub struct RequestHeader {
    /// `provider/model`.
    pub model: String,
    /// The model's window, in tokens.
    pub context_window: u64,
    /// The system prompt and tools.
    pub preamble: Preamble,
    /// How hard the model is asked to think.
    pub effort: Option<String>,
}

/// A reply joins the surface.
#[data]
pub struct AssistantMessage {
    /// What the provider counted.
    pub usage: Option<Usage>,
    /// Whether the output limit ended it.
    #[optional]
    pub cut: bool,
    /// Whether it is only what had arrived when the turn was stopped.
    #[optional]
    pub interrupted: bool,
    /// The `provider/model` that answered, if that is not the one in the request's header.
    pub model: Option<String>,
}

/// A direct call is about to run. Without this event, it never started.
#[data]
pub struct CallStart {
    /// The call's id in the reply.
    pub call_id: String,
    /// The tool's name.
    pub name: String,
    /// How to show it.
    pub caption: Option<Caption>,
}

/// A direct call's result joins the surface.
#[data]
pub struct CallResult {
    /// The tool's name.
    pub name: String,
    /// The files that the call itself read or changed.
    #[optional]
    pub files: Vec<FileOp>,
}

/// The answer that is about to end the turn fits the schema that it was asked for in.
#[data]
pub struct AnswerValue {
    /// The answer, parsed.
    pub value: Value,
}

/// A step ends.
#[data]
pub struct StepEnd {}

/// A turn ends.
#[data]
pub struct TurnEnd {
    /// Its number.
    pub turn: u64,
    /// How.
    #[serde(flatten)]
    pub outcome: Outcome,
}

macro_rules! records {
    ($($record:ty = $name:literal),* $(,)?) => {
        $(impl Record for $record {
            const TYPE: &'static str = $name;
        })*
    };
}

records! {
    Queued = "inbox/queued",
    Dropped = "inbox/dropped",
    TurnStart = "turn/start",
    StepStart = "step/start",
    UserMessage = "user/message",
    RequestHeader = "request/header",
    AssistantMessage = "assistant/message",
    CallStart = "tool/call",
    CallResult = "tool/result",
    StepEnd = "step/end",
    AnswerValue = "answer/value",
    TurnEnd = "turn/end",
}
