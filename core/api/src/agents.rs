//! Agents: the loop that turns messages into model calls and tool calls.
//!
//! The loop is small. Limits, compaction, goals and reminders are listeners on its [`events`],
//! which are dispatched in the agent's scope. What it logs is in [`records`].

pub mod events;
pub mod records;

use std::sync::Arc;

use camino::Utf8PathBuf;
use dashr_macros::{core_service as service, data};
use dashr_registry::{Context, Scope};
use dashr_wire::{Callback, Cancel, Error, Handle, Result};
use serde::{Deserialize, Serialize};

use crate::llm::{Model, Preamble};
use crate::message::Message;
use crate::sessions::{NewSession, Session};

/// The running agents of one tree. Front ends drive this service, and so do parents.
#[service("agents")]
pub trait Agents {
    /// Starts an idle agent, which lasts until `ctx` is disposed.
    async fn start(&self, ctx: &Context, start: Start) -> Result<Agent>;

    /// Every running agent, oldest first.
    async fn list(&self) -> Result<Vec<State>>;

    /// One running agent.
    async fn state(&self, id: &str) -> Result<State>;

    /// Puts a message in an agent's inbox, and returns the seq at which that was logged.
    async fn send(&self, id: &str, message: Message, delivery: Delivery) -> Result<u64>;

    /// Takes back the message that was queued at a seq, unless the model has been given it.
    #[later]
    async fn withdraw(&self, id: &str, seq: u64) -> Result<Option<Message>>;

    /// Stops the current turn, and waits until it has ended. Children go on.
    async fn interrupt(&self, id: &str, keep_inbox: bool) -> Result<()>;

    /// Waits until the agent and all below it have nothing left to do, and returns the outcome
    /// of its last turn.
    async fn settled(&self, id: &str, cancel: Cancel) -> Result<Outcome>;

    /// Runs `work` between two turns. Messages that arrive meanwhile wait.
    async fn maintain(&self, id: &str, work: Callback<(), ()>) -> Result<()>;

    /// Changes an agent's model from its next step on.
    async fn set_model(&self, id: &str, model: Model) -> Result<()>;

    /// The system prompt and tools of the agent's next request.
    async fn preamble(&self, id: &str) -> Result<Arc<Preamble>>;
}

/// Who an event or a call is about.
#[data]
pub struct Agent {
    /// Its id, which is also its session's.
    pub id: String,
    /// Its scope, which lies inside its parent's.
    pub scope: Scope,
    /// Its log.
    pub session: Handle<dyn Session>,
    /// Its session's private folder.
    pub folder: Utf8PathBuf,
    /// The agent that started it.
    pub parent: Option<String>,
    /// How many ancestors it has.
    #[optional]
    pub depth: u32,
    /// A short name for people.
    #[optional]
    pub label: String,
}

/// How to start an agent.
#[data]
#[derive(Default)]
pub struct Start {
    /// The id of a session to go on with. Its parent, if it has one, must be running.
    pub resume: Option<String>,
    /// The session to create otherwise.
    #[optional]
    pub session: NewSession,
    /// `provider/model`. The default is the parent's, or the configured one.
    pub model: Option<String>,
}

/// An agent at one moment.
#[data]
pub struct State {
    /// Who it is.
    pub agent: Agent,
    /// The model that it calls.
    pub model: Model,
    /// Whether it is in a turn.
    #[optional]
    pub in_turn: bool,
    /// Whether it is in a turn, owes one, or waits for its children.
    #[optional]
    pub is_busy: bool,
}

/// When a message reaches the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Delivery {
    /// In a turn of its own, after those that are owed.
    FollowUp,
    /// At the next step. It wakes an idle agent, and never cuts a stream or a tool.
    Steer,
    /// At the next step, whenever there is one.
    Inject,
    /// A delivery that this version does not know.
    #[serde(untagged)]
    Other(String),
}

/// How a turn ended.
#[data]
#[derive(PartialEq)]
pub struct Outcome {
    /// In one word.
    pub status: Status,
    /// The model's final answer.
    #[optional]
    pub text: String,
    /// Why it did not complete.
    pub error: Option<Error>,
}

/// How a turn ended, in one word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// The model answered.
    Completed,
    /// A provider, a plugin or the disk failed.
    Failed,
    /// A listener stopped it with a `LIMIT` error.
    Limit,
    /// A person, a parent or a crash stopped it.
    Interrupted,
    /// A status that this version does not know.
    #[serde(untagged)]
    Other(String),
}
