//! What listeners can hear of the loop, in the order in which it happens.

use std::sync::Arc;

use dashr_macros::data;
use dashr_registry::{Context, Event, Waterfall};
use dashr_wire::Cancel;

use super::{Agent, Outcome};
use crate::llm::{Delta, Model, Reply};
use crate::message::{Message, ToolCall};

/// An agent has started, and has not been sent anything yet.
#[data]
pub struct Started {
    /// Who.
    pub agent: Agent,
    /// A context in its scope. What is registered through it goes when the agent stops, while
    /// its session is still open.
    pub ctx: Context,
    /// Whether its session existed before.
    #[optional]
    pub resumed: bool,
}

impl Event for Started {
    const NAME: &'static str = "agents/started";
    type Reply = ();
}

/// A turn has begun. The loop waits for the listeners, so slow work belongs in a task.
#[data]
pub struct TurnStarted {
    /// Whose.
    pub agent: Agent,
    /// Its number, from 1.
    pub turn: u64,
    /// The messages that it begins with. A message injected now follows them in the same step.
    pub messages: Vec<Arc<Message>>,
}

impl Event for TurnStarted {
    const NAME: &'static str = "agents/turn-started";
    type Reply = ();
}

/// Wraps the model request of one step. The step's new messages are already on the surface, which
/// is read when the innermost listener runs `next`. An error ends the turn.
#[data]
pub struct Step {
    /// Whose.
    pub agent: Agent,
    /// The turn's number, from 1.
    pub turn: u64,
    /// The step's number in the turn, from 1.
    pub step: u64,
    /// Whom the request goes to.
    pub model: Model,
    /// Fires when the turn is interrupted.
    pub cancel: Cancel,
}

impl Waterfall for Step {
    const NAME: &'static str = "agents/step";
    type Output = Reply;
    type Patch = ();
}

/// A piece of a reply has arrived.
#[data]
pub struct Streamed {
    /// The agent's id.
    pub agent: String,
    /// The piece.
    pub delta: Delta,
}

impl Event for Streamed {
    const NAME: &'static str = "agents/streamed";
    type Reply = ();
}

/// A direct call's result has been logged.
#[data]
pub struct Answered {
    /// Whose.
    pub agent: Agent,
    /// The call.
    pub call: ToolCall,
    /// What the model will see.
    pub result: Arc<Message>,
}

impl Event for Answered {
    const NAME: &'static str = "agents/answered";
    type Reply = ();
}

/// The model has answered and nothing is owed. The first listener that returns a message keeps
/// the turn going with it.
#[data]
pub struct Finishing {
    /// Whose turn.
    pub agent: Agent,
    /// The answer.
    pub text: String,
    /// Fires when the turn is interrupted.
    #[optional]
    pub cancel: Cancel,
}

impl Event for Finishing {
    const NAME: &'static str = "agents/finishing";
    type Reply = Option<Message>;
}

/// A turn has ended. A follow-up sent now starts the next before the agent counts as settled.
#[data]
pub struct TurnEnded {
    /// Whose.
    pub agent: Agent,
    /// How.
    pub outcome: Outcome,
}

impl Event for TurnEnded {
    const NAME: &'static str = "agents/turn-ended";
    type Reply = ();
}

/// An agent and all below it have nothing left to do. It counts as busy until the listeners
/// return, so its parent cannot settle before hearing of it.
#[data]
pub struct Settled {
    /// Who.
    pub agent: Agent,
    /// How its last turn ended.
    pub outcome: Outcome,
}

impl Event for Settled {
    const NAME: &'static str = "agents/settled";
    type Reply = ();
}

/// A session that nobody is watching has long been idle, and is about to end by itself. A listener
/// that still has work for it keeps it, by saying what that is.
#[data]
pub struct Retiring {
    /// Its root agent.
    pub agent: Agent,
}

impl Event for Retiring {
    const NAME: &'static str = "agents/retiring";
    type Reply = Option<String>;
}
