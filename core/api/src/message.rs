//! A conversation, in no provider's dialect.

use camino::Utf8PathBuf;
use dashr_macros::data;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One message that a model sees.
#[data]
#[derive(PartialEq)]
pub struct Message {
    /// Whose turn in the conversation it is.
    pub role: Role,
    /// Who wrote it: one of the constants in [`source`], or a plugin's name.
    pub source: String,
    /// What it says.
    pub content: Vec<Block>,
    /// For a tool result, the call that it answers.
    pub call_id: Option<String>,
    /// For a tool result, whether the call failed.
    #[optional]
    pub is_error: bool,
    /// For a reply, what its provider needs back in order to continue.
    pub opaque: Option<Opaque>,
}

/// The values of [`Message::source`] that several plugins must agree on.
pub mod source {
    /// The person typed it.
    pub const USER: &str = "user";
    /// It tells of a [`UserCall`](crate::commands::UserCall).
    pub const USER_CALL: &str = "user-call";
    /// An agent asked it of its child.
    pub const PARENT: &str = "parent";
    /// The model replied with it.
    pub const MODEL: &str = "model";
    /// It is the result of a call.
    pub const TOOL: &str = "tool";
    /// Followed by a name, it marks a [`Fact`](crate::prompt::Fact).
    pub const FACT_PREFIX: &str = "fact:";
}

/// Whose turn in the conversation a message is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// A person, a parent or a plugin.
    User,
    /// The model.
    Assistant,
    /// The result of a call.
    Tool,
    /// A role that this version does not know.
    #[serde(untagged)]
    Other(String),
}

/// A part of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Block {
    /// Plain text.
    Text {
        /// The text.
        text: String,
    },
    /// The model's thinking.
    Reasoning {
        /// The text.
        text: String,
    },
    /// A call that the model asks for.
    ToolCall(ToolCall),
    /// A picture.
    Image(Image),
    /// A block that this version does not know.
    #[serde(untagged)]
    Other(Value),
}

/// A call as the model wrote it.
#[data]
#[derive(PartialEq)]
pub struct ToolCall {
    /// What its result refers to.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments, which should be a JSON object but may be anything.
    pub arguments: String,
}

/// A picture in a file that lasts as long as the session, and never changes.
#[data]
#[derive(PartialEq)]
pub struct Image {
    /// Where its bytes are.
    pub path: Utf8PathBuf,
    /// Such as `image/png`.
    pub media_type: String,
    /// In pixels.
    pub width: u32,
    /// In pixels.
    pub height: u32,
}

/// Signatures or encrypted reasoning, which are replayed only to the model that made them.
#[data]
#[derive(PartialEq)]
pub struct Opaque {
    /// The model, as `provider/name`.
    pub model: String,
    /// The wire protocol that it was spoken to in.
    pub api: String,
    /// Whatever that protocol's client needs.
    pub state: Value,
}

impl Message {
    /// Text for the model from the given source.
    pub fn user(source: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(Role::User, source, vec![Block::Text { text: text.into() }])
    }

    /// A reply of the model.
    pub fn assistant(content: Vec<Block>) -> Self {
        Self::new(Role::Assistant, source::MODEL, content)
    }

    /// The result of a call.
    pub fn result(call_id: &str, text: impl Into<String>) -> Self {
        let content = vec![Block::Text { text: text.into() }];
        Self::new(Role::Tool, source::TOOL, content).with_call_id(call_id.to_owned())
    }

    /// Its text blocks, joined. Thinking is left out.
    pub fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|block| match block {
            Block::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// The calls that it asks for.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// Whether the person wrote it, or a parent for its child.
    pub fn is_request(&self) -> bool {
        self.source == source::USER || self.source == source::PARENT
    }
}
