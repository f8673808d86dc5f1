//! Todos, the goal and plan mode.
//!
//! Each is a record in the agent's log that holds its whole state, so the newest one counts.

use std::fmt;

use dashr_macros::{core_service as service, data};
use dashr_wire::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sessions::Record;

/// What a plugin that acts outside the sandbox needs to know.
#[service("planning")]
pub trait Planning {
    /// Whether the tree is in plan mode, in which nothing may be changed.
    async fn is_plan_mode(&self) -> Result<bool>;
}

/// The agent's todo list has been replaced.
#[data]
#[derive(Default, PartialEq)]
pub struct Todos {
    /// The whole list, in order.
    pub todos: Vec<Todo>,
}

/// One item of a todo list.
#[data]
#[derive(PartialEq)]
pub struct Todo {
    /// What is to be done.
    pub content: String,
    /// How far it is.
    pub status: TodoStatus,
}

/// How far an item is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TodoStatus {
    /// Not begun.
    Pending,
    /// Under way.
    InProgress,
    /// Done.
    Completed,
    /// A status that this version does not know.
    #[serde(untagged)]
    Other(String),
}

/// The root agent's goal has been set, or has changed.
#[data]
#[derive(PartialEq, JsonSchema)]
pub struct Goal {
    /// What is to be achieved.
    pub objective: String,
    /// Whether it still starts turns.
    pub status: GoalStatus,
    /// How many turns it has started.
    pub rounds: u32,
    /// How many it may start.
    pub max_rounds: u32,
    /// Why it has this status.
    pub reason: Option<String>,
}

/// Whether a goal still starts turns. Only an active one does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(with = "String")]
#[non_exhaustive]
pub enum GoalStatus {
    /// It starts a turn whenever the agent stops.
    Active,
    /// It waits to be resumed.
    Paused,
    /// The agent cannot go on without help.
    Blocked,
    /// It has used all of its rounds.
    Limit,
    /// It is achieved.
    Complete,
    /// The person has dropped it, so it need not be shown.
    Cleared,
    /// A status that this version does not know.
    #[serde(untagged)]
    Other(String),
}

/// Plan mode has begun or ended. It is logged by the root agent, and holds for the whole tree.
#[data]
#[derive(PartialEq)]
pub struct PlanMode {
    /// Whether it is on now.
    pub active: bool,
}

/// Asking before each edit and command has begun or ended. It is logged as [`PlanMode`] is.
#[data]
#[derive(PartialEq)]
pub struct AskMode {
    /// Whether it is on now.
    pub active: bool,
}

impl Record for AskMode {
    const TYPE: &'static str = "ask/mode";
}

impl Record for Todos {
    const TYPE: &'static str = "todo/write";
}

impl Record for Goal {
    const TYPE: &'static str = "goal/change";
}

impl Record for PlanMode {
    const TYPE: &'static str = "plan/mode";
}

impl fmt::Display for TodoStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for GoalStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
