//! An agent's family. Children are started and messaged through tools, so that policy applies.

use dashr_macros::{core_service as service, data};
use dashr_registry::Event;
use dashr_wire::Result;

use crate::agents::Agent;
use crate::llm::Usage;
use crate::sessions::Record;

/// The table of children. It outlasts compaction and resume.
#[service("subagents")]
pub trait Subagents {
    /// The children of an agent, oldest first, whether or not they have run since the launch.
    async fn children(&self, parent: &str) -> Result<Vec<Child>>;

    /// A child of a running agent, which is started again if it is from an earlier launch.
    #[later]
    async fn wake(&self, parent: &str, child: &str) -> Result<Agent>;
}

/// Children that work on their own copy of the workspace.
#[service("branches")]
pub trait Branches {
    /// Gives a child that has done nothing yet a copy of its parent's workspace, as that is now.
    async fn begin(&self, parent: &Agent, child: &Agent) -> Result<()>;

    /// The relative paths that a child has changed or deleted, if it has a copy of its own.
    async fn changes(&self, child: &Agent) -> Result<Option<Vec<String>>>;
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

/// A child is wanted with a `spec` of this name. The first listener that knows it answers.
#[data]
pub struct FindSpec {
    /// Who wants it.
    pub parent: Agent,
    /// The name.
    pub name: String,
}

impl Event for FindSpec {
    const NAME: &'static str = "subagents/find-spec";
    type Reply = Option<ChildSpec>;
}

/// A kind of child. It is logged by a child that it limits, so that it holds after a resume.
#[data]
#[derive(PartialEq)]
pub struct ChildSpec {
    /// What it is asked for by.
    pub name: String,
    /// What comes before the child's task.
    #[optional]
    pub instructions: String,
    /// The tools that the child lacks.
    #[optional]
    pub withheld: Vec<String>,
    /// `provider/model`, if not the usual one.
    pub model: Option<String>,
}

impl Record for ChildSpec {
    const TYPE: &'static str = "subagent/spec";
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
