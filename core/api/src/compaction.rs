//! Keeping a conversation inside the context window.
//!
//! Each change is one event that replaces a span of the surface, so a crash cannot leave half of
//! one. An archiver needs only these records and events, and works with any provider of them.

use dashr_macros::{core_service as service, data};
use dashr_registry::Event;
use dashr_wire::{Cancel, Result};
use serde_json::{Map, Value};

use crate::agents::Agent;
use crate::llm::Usage;
use crate::message::{Block, Message};
use crate::sessions::Record;

/// The [`Message::source`] of a summary.
pub const SOURCE: &str = "compaction";

/// Measures and shortens what an agent's model is sent.
#[service("compaction")]
pub trait Compaction {
    /// How full a running agent's context is. This is quick, and never waits for a compaction.
    async fn gauge(&self, agent: &Agent) -> Result<Gauge>;

    /// Compacts as soon as the agent is between turns, and says how full its context is then.
    async fn compact(
        &self,
        agent: &Agent,
        instructions: Option<String>,
        cancel: Cancel,
    ) -> Result<Gauge>;
}

/// How full a context is.
#[data]
#[derive(Copy, PartialEq)]
pub struct Gauge {
    /// The size of the next request: the provider's last count, and an estimate of what is new.
    pub tokens: u64,
    /// The model's window.
    pub context_window: u64,
    /// The size at which compaction runs.
    pub trigger: u64,
}

/// A shorter copy of a tool result takes its place.
#[data]
pub struct Pruned {}

impl Record for Pruned {
    const TYPE: &'static str = "compaction/prune";
}

/// A summary takes the place of the start of the surface. The event cites each node it replaces.
#[data]
pub struct Summarised {
    /// Why: `pressure`, `overflow` or `demand`.
    pub reason: String,
    /// The size of the request before.
    pub tokens: u64,
    /// The seq of the request that the summary repeats word for word.
    pub request: Option<u64>,
    /// What writing the summary cost.
    #[optional]
    pub usage: Usage,
}

impl Record for Summarised {
    const TYPE: &'static str = "compaction/summary";
}

/// A result is about to be pruned. The first listener that answers says, in a few words for the
/// model, how to get it back.
#[data]
pub struct Pruning {
    /// Whose.
    pub agent: Agent,
    /// The seq of the whole result.
    pub seq: u64,
}

impl Event for Pruning {
    const NAME: &'static str = "compaction/pruning";
    type Reply = Option<String>;
}

/// A summary is about to be written. It is sent with `parallel`, and a listener's error stops it.
#[data]
pub struct Compacting {
    /// Whose.
    pub agent: Agent,
    /// As in [`Summarised`].
    pub reason: String,
    /// Fires when the summary is no longer wanted.
    #[optional]
    pub cancel: Cancel,
}

impl Event for Compacting {
    const NAME: &'static str = "compaction/compacting";
    type Reply = ();
}

/// A [`Summarised`] has been logged. No request is made until the listeners return.
#[data]
pub struct Compacted {
    /// Whose.
    pub agent: Agent,
}

impl Event for Compacted {
    const NAME: &'static str = "compaction/compacted";
    type Reply = ();
}

/// All that a message says, as plain text. The text of a call's arguments is not escaped, so that
/// a search finds code as it was written.
pub fn transcribe(message: &Message) -> String {
    let mut lines = Vec::new();
    for block in &message.content {
        match block {
            Block::Text { text } => lines.push(text.clone()),
            Block::Reasoning { text } if text.is_empty() => {}
            Block::Reasoning { text } => lines.push(format!("<thinking>\n{text}\n</thinking>")),
            Block::Image(image) => lines.push(format!("[Image {}]", image.path)),
            Block::Other(value) => lines.push(value.to_string()),
            Block::ToolCall(call) => {
                lines.push(format!("[Call of {}]", call.name));
                match serde_json::from_str::<Map<String, Value>>(&call.arguments) {
                    Err(_) => lines.push(call.arguments.clone()),
                    Ok(arguments) => {
                        lines.extend(arguments.iter().map(|(name, value)| match value {
                            Value::String(text) => format!("{name}: {text}"),
                            value => format!("{name}: {value}"),
                        }))
                    }
                }
            }
        }
    }
    lines.join("\n")
}
