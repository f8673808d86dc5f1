//! The Continual Harness: durable, editable additions to the agent.
//!
//! Every change is recorded with what came before it, so any can be taken back.

use std::fmt;

use dashr_macros::{core_service as service, data};
use dashr_wire::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agents::Agent;

/// The stores of the user, the project and a session. `session` is the id of a root session;
/// without it a method sees the other two.
#[service("harness")]
pub trait Harness {
    /// The entry of a kind with this title or id, from the narrowest scope that has one. If there
    /// is none, the `NOT_FOUND` error names those that exist.
    async fn find(&self, agent: &Agent, kind: Kind, name: &str) -> Result<Entry>;

    /// The entries of a kind that an agent sees, from the narrowest scope to the widest.
    async fn visible(&self, agent: &Agent, kind: Kind) -> Result<Vec<Entry>>;

    /// Every entry, newest first.
    async fn entries(&self, session: Option<String>) -> Result<Vec<Entry>>;

    /// Every change, oldest first.
    async fn history(&self, session: Option<String>) -> Result<Vec<Change>>;

    /// Takes a change back by making its inverse, unless one of its entries has changed since.
    async fn rollback(&self, session: Option<String>, change: &str) -> Result<Change>;
}

/// One addition to the agent.
#[data]
#[derive(PartialEq, JsonSchema)]
pub struct Entry {
    /// Unique among the scopes.
    pub id: String,
    /// What it is for.
    pub kind: Kind,
    /// Who sees it.
    pub scope: Reach,
    /// One line. It is the name of a skill or a subagent spec.
    pub title: String,
    /// Its text. For a subagent spec, the child's instructions.
    pub content: String,
    /// 1, and one more with each update.
    pub version: u64,
}

/// What an entry is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(extend("enum" = ["prompt_note", "memory", "skill", "subagent"]), with = "String")]
#[non_exhaustive]
pub enum Kind {
    /// A standing instruction, which the model always sees in full.
    PromptNote,
    /// A fact, which the model is given when a request matches it.
    Memory,
    /// A procedure, which the model reads when it needs it.
    Skill,
    /// The instructions of a kind of child agent.
    Subagent,
    /// A kind that this version does not know.
    #[serde(untagged)]
    Other(String),
}

/// The scope of an entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(extend("enum" = ["session", "project", "global"]), with = "String")]
#[non_exhaustive]
pub enum Reach {
    /// One root agent and its descendants.
    Session,
    /// Every session in one repository, or in one folder that is in none.
    Project,
    /// Every session of the user.
    Global,
    /// A scope that this version does not know.
    #[serde(untagged)]
    Other(String),
}

/// Edits that were made together, and are taken back together.
#[data]
#[derive(PartialEq)]
pub struct Change {
    /// What a rollback names it by.
    pub id: String,
    /// When it was made, in milliseconds since 1970.
    pub time: u64,
    /// What made it: a tool's name, or `rollback` and the id of an earlier change.
    pub cause: String,
    /// Its edits, in order.
    pub edits: Vec<Edit>,
    /// The agent that made it.
    pub agent: Option<String>,
}

/// What happened to one entry.
#[data]
#[derive(Default, PartialEq, JsonSchema)]
pub struct Edit {
    /// The entry as it was, unless it was created.
    pub before: Option<Entry>,
    /// The entry as it became, unless it was deleted.
    pub after: Option<Entry>,
    /// For a refinement, the words of the transcript that justify it.
    pub evidence: Option<String>,
}

impl Edit {
    /// The entry that it is about, in its latest form.
    pub fn entry(&self) -> Option<&Entry> {
        self.after.as_ref().or(self.before.as_ref())
    }

    /// `created`, `updated` or `deleted`.
    pub fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "created",
            (Some(_), Some(_)) => "updated",
            (Some(_), None) => "deleted",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
