//! What the model is told besides the conversation.
//!
//! A *section* is part of the system prompt, so it must say nothing about the directory, the time
//! or the session: providers bill a repeated prefix at about a tenth. Such things are *facts*,
//! which are appended as messages.

use dashr_macros::{core_service as service, data};
use dashr_registry::{Context, Effect, Scope};
use dashr_wire::{Callback, Result};

use crate::agents::Agent;
use crate::message::Message;

/// The registry of sections and facts. Both sort by [`Context::order`], row id and name.
#[service("prompt")]
pub trait Prompt {
    /// Adds a section of the system prompt.
    async fn section(&self, ctx: &Context, section: Section) -> Result<Effect>;

    /// Adds a fact.
    async fn fact(&self, ctx: &Context, fact: Fact) -> Result<Effect>;

    /// The system prompt of a scope.
    async fn system(&self, scope: &Scope) -> Result<String>;

    /// A message for each fact that the agent's surface lacks, or holds in an older form.
    async fn news(&self, agent: &Agent) -> Result<Vec<Message>>;
}

/// A part of the system prompt.
#[data]
pub struct Section {
    /// Its name, which a section in a nearer scope can take over.
    pub name: String,
    /// Its text, which is asked for at each turn. An empty one is left out.
    pub text: Callback<Scope, String>,
}

impl Section {
    /// A section that never changes.
    pub fn fixed(name: &str, text: impl Into<String>) -> Self {
        Self::new(name, Callback::with(text.into(), |text, _| async { Ok(text) }))
    }
}

/// Something that is true for now. The model is told when it changes, and again after compaction.
#[data]
pub struct Fact {
    /// Its name, which a fact in a nearer scope can take over.
    pub name: String,
    /// Its text, or nothing, which retracts an earlier text. This is asked for before each
    /// request, so it must be quick.
    pub text: Callback<Agent, Option<String>>,
}
