//! Whoever answers questions and approvals: the terminal UI, an editor, or nobody.

use dashr_macros::{core_service as service, data};
use dashr_registry::{Context, Event};
use dashr_wire::{Cancel, CancelGuard, Code, Result};

use crate::agents::Agent;

/// The front end. The launcher provides this service before any row is mounted.
#[service("user")]
pub trait User {
    /// Whether a person can be asked.
    async fn is_present(&self) -> Result<bool>;

    /// The option that the person chose, or what they typed. `UNAVAILABLE` if nobody is there.
    async fn ask(&self, question: Question, cancel: Cancel) -> Result<String>;
}

/// Something for a person to decide.
#[data]
pub struct Question {
    /// The agent on whose behalf it is asked.
    pub agent: String,
    /// One or two sentences.
    pub text: String,
    /// Exactly what is being decided on, such as a command or a plan.
    #[optional]
    pub detail: String,
    /// The answers to choose from.
    #[optional]
    pub options: Vec<String>,
    /// Whether the person may type an answer of their own.
    #[optional]
    pub open_ended: bool,
    /// Those of the options that turn down what is asked for.
    #[optional]
    pub refusals: Vec<String>,
    /// The answer whenever nobody is watching, for a question that must not wait for somebody.
    pub assumed: Option<String>,
}

/// The option that grants an approval.
pub const ALLOW: &str = "Allow";
/// The option that refuses one.
pub const DENY: &str = "Deny";

/// Asks the person to allow an action, and fails with `DENIED` unless they do.
pub async fn approve(
    ctx: &Context,
    agent: &Agent,
    text: &str,
    detail: &str,
    cancel: Cancel,
) -> Result<()> {
    let user = match ctx.optional::<dyn User>().await? {
        Some(user) if user.is_present().await? => user,
        _ => {
            return Err(
                Code::Denied.error("this needs a person's approval, and nobody is here to ask")
            );
        }
    };
    let question = Question::new(&agent.id, text).with_detail(detail);
    let question = question.with_refusals(vec![DENY.into()]);
    let _waiting = waiting(ctx, agent).await;
    match user.ask(question.with_options(vec![ALLOW.into(), DENY.into()]), cancel).await? {
        answer if answer == ALLOW => Ok(()),
        _ => Err(Code::Denied.error("the user refused this; do not try to get around that")),
    }
}

/// An agent has begun to wait for a person or another agent, so its time limits should pause.
#[data]
pub struct Waiting {
    /// The agent's id.
    pub agent: String,
    /// Fires when the wait is over.
    pub until: Cancel,
}

impl Event for Waiting {
    const NAME: &'static str = "user/waiting";
    type Reply = ();
}

/// Announces [`Waiting`] until the guard is dropped.
pub async fn waiting(ctx: &Context, agent: &Agent) -> CancelGuard {
    let until = Cancel::new();
    let guard = until.guard();
    ctx.within(&agent.scope).emit(Waiting::new(&agent.id, until)).await;
    guard
}

/// The person's request is about to go to an agent. It is sent with `parallel`, and a listener's
/// error drops the request.
#[data]
pub struct Submitting {
    /// To whom.
    pub agent: Agent,
    /// What they typed.
    pub text: String,
    /// Fires when they give up.
    #[optional]
    pub cancel: Cancel,
}

impl Event for Submitting {
    const NAME: &'static str = "user/submitting";
    type Reply = ();
}

/// A line for the person, which the model does not see.
#[data]
pub struct Notice {
    /// What to show.
    pub text: String,
    /// Whether something is wrong, and not merely under way.
    #[optional]
    pub is_warning: bool,
}

impl Event for Notice {
    const NAME: &'static str = "user/notice";
    type Reply = ();
}

impl Notice {
    /// A notice that something is wrong.
    pub fn warning(text: impl Into<String>) -> Self {
        Self::new(text).with_is_warning(true)
    }
}

/// A running cell, command or job has printed more. This is for the person, and is never logged.
#[data]
pub struct Printed {
    /// The id of the agent that it runs for.
    pub agent: String,
    /// What tells it from all else that is running. For a job, that is the job's id.
    pub source: String,
    /// One line that says what it is, such as its command.
    #[optional]
    pub title: String,
    /// What is new, without ANSI codes. A carriage return starts its line again.
    #[optional]
    pub text: String,
    /// Whether nothing follows.
    #[optional]
    pub has_ended: bool,
}

impl Event for Printed {
    const NAME: &'static str = "user/printed";
    type Reply = ();
}
