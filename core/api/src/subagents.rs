//! An agent's family. Children are started and messaged through tools, so that policy applies.

use dashr_macros::{core_service as service, data};
use dashr_wire::Result;

use crate::llm::Usage;
use crate::sessions::Record;

/// The table of children. It outlasts compaction and resume.
#[service("subagents")]
pub trait Subagents {
    /// The children of an agent, oldest first, whether or not they have run since the launch.
    async fn children(&self, parent: &str) -> Result<Vec<Child>>;
}

/// An agent that another started.
#[data]
#[derive(PartialEq)]
pub struct Child {
    /// Its id.
    pub id: String,
    /// How many ancestors it has.
    pub depth: u32,
    /// A short name for people.
    #[optional]
    pub label: String,
    /// Whether it, or any agent below it, has work to do.
    #[optional]
    pub is_running: bool,
}

/// The log's record of a reply to `llm_query`. A prompt can be megabytes, so only its hash is kept.
#[data]
pub struct QueryReply {
    /// The SHA-256, in hex, of the text of the request's first message.
    pub prompt_sha256: String,
    /// The whole reply.
    pub text: String,
    /// What the provider counted.
    pub usage: Usage,
    /// Whether the output limit ended it.
    #[optional]
    pub cut: bool,
    /// A hash of the model, system prompt, schema and prompt, if the reply is their answer.
    pub question: Option<String>,
}

impl Record for QueryReply {
    const TYPE: &'static str = "query/reply";
}
