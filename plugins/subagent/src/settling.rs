//! What happens when a child is done: its parent hears of it exactly once.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use dashr_sdk::Latch;
use dashr_sdk::agents::events::{Settled, Started, Step, TurnStarted};
use dashr_sdk::agents::records::Queued;
use dashr_sdk::agents::{Agent, Delivery, Outcome, Status};
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Appended, Query, Record};
use dashr_sdk::subagents::Branches;
use tokio::sync::oneshot;

use crate::answer::{self, Shape};
use crate::family::Family;

/// The source of the messages that tell a parent that a child is done.
const NOTICE: &str = "subagent";

/// What a parent wants of a child's current work.
#[derive(Default)]
pub struct Expectation {
    pub shape: Option<Arc<Shape>>,
    /// The call that waits for it. Without one, the parent gets a message.
    pub caller: Option<oneshot::Sender<Result<Answer>>>,
    pub corrections: u32,
}

pub struct Answer {
    pub output: String,
    pub value: Option<Value>,
    /// What it has changed, if it has its own copy of the workspace.
    pub changes: Option<Vec<String>>,
}

/// In a parent's log: whether it is owed a notice of this child.
#[derive(Serialize, Deserialize)]
struct Owed {
    child: String,
    owed: bool,
}

impl Record for Owed {
    const TYPE: &'static str = "subagent/notice";
}

pub async fn listen(ctx: &Context, family: &Arc<Family>) -> Result<()> {
    ctx.on(family.clone(), Family::begin_turn).await?;
    ctx.on(family.clone(), Family::note_steer).await?;
    ctx.on(family.clone(), Family::settle).await?;
    ctx.on(family.clone(), Family::tell_of_lost_children).await?;
    ctx.wrap(family.clone(), |family, step: Step, next: Next<Step>| async move {
        family.with_member(&step.agent.id, |member| member.unread.clear());
        next.run().await
    })
    .await?;
    Ok(())
}

impl Family {
    async fn begin_turn(self: Arc<Self>, turn: TurnStarted) -> Result<()> {
        if turn.messages.iter().any(|message| message.source == source::USER) {
            self.started.store(0, Ordering::SeqCst);
        }
        Ok(())
    }

    async fn note_steer(self: Arc<Self>, Appended { session, event, .. }: Appended) -> Result<()> {
        let is_steer =
            |it: Queued| it.delivery == Delivery::Steer && it.queued.source == source::USER;
        self.with_member(&session, |member| {
            member.steers.extend(event.entry.record().is_some_and(is_steer).then_some(event.seq));
            member.steers.retain(|seq| !event.entry.sources.contains(seq));
            if !member.steers.is_empty() {
                member.steered.set();
            } else if member.steered.is_set() {
                member.steered = Latch::new();
            }
        });
        Ok(())
    }

    /// Has a child's answer go to its parent as a message after all, unless it is on its way.
    pub async fn release_caller(&self, parent: &str, child: &str) -> Result<bool> {
        self.owe_notice(parent, child, true).await?;
        let caller = self.with_member(child, |member| member.expectation.caller.take()).flatten();
        if caller.is_none() {
            self.owe_notice(parent, child, false).await?;
        }
        Ok(caller.is_some())
    }

    /// Notes in the parent's log that a notice is owed, so that a crash cannot lose it.
    pub async fn owe_notice(&self, parent: &str, child: &str, owed: bool) -> Result<()> {
        let Some(session) = self.with_member(parent, |member| member.agent.session.clone()) else {
            return Ok(());
        };
        session.log(&Owed { child: child.to_owned(), owed }).await.map(drop)
    }

    async fn settle(self: Arc<Self>, Settled { agent, outcome, .. }: Settled) -> Result<()> {
        let Some(parent) = &agent.parent else { return Ok(()) };
        let take = |member: &mut crate::family::Member| std::mem::take(&mut member.expectation);
        let mut expectation = self.with_member(&agent.id, take).unwrap_or_default();
        let changes = match self.ctx.optional::<dyn Branches>().await? {
            Some(branches) => branches.changes(&agent).await,
            None => Ok(None),
        };
        let output = answer_of(outcome).and_then(|it| changes.clone().map(|_| it));
        let changes = changes.unwrap_or_default();
        let answer = match (output, expectation.shape.clone()) {
            (Ok(output), Some(shape)) => match shape.check(&output) {
                Ok(value) => Ok(Answer { output, value: Some(value), changes }),
                Err(fault) if expectation.corrections < answer::RETRIES => {
                    expectation.corrections += 1;
                    self.with_member(&agent.id, |member| member.expectation = expectation);
                    let correction = Message::user(NOTICE, shape.correction(&fault));
                    return self
                        .agents
                        .send(&agent.id, correction, Delivery::Steer)
                        .await
                        .map(drop);
                }
                Err(fault) => Err(answer::never_fitted(&fault, &output)),
            },
            (answer, _) => answer.map(|output| Answer { output, value: None, changes }),
        };
        if let Some(caller) = expectation.caller {
            drop(caller.send(answer));
            return Ok(());
        }
        let delivery = self.delivery_to(parent);
        self.agents.send(parent, notice(&agent, answer), delivery).await?;
        self.owe_notice(parent, &agent.id, false).await
    }

    async fn tell_of_lost_children(
        self: Arc<Self>,
        Started { agent, resumed, .. }: Started,
    ) -> Result<()> {
        if !resumed {
            return Ok(());
        }
        let mut lost = BTreeSet::new();
        for event in agent.session.read(Query::of::<Owed>()).await? {
            match event.entry.record() {
                Some(Owed { child, owed: true }) => lost.insert(child),
                Some(Owed { child, owed: false }) => lost.remove(&child),
                None => false,
            };
        }
        for child in lost {
            // A fork's log speaks of the original's children too.
            if self
                .ancestors(&child)
                .await
                .is_ok_and(|ancestors| ancestors.first() == Some(&agent.id))
            {
                let text = format!(
                    "[Subagent {child} was still working when the session stopped. Send it a message if it should go on.]"
                );
                self.agents.send(&agent.id, Message::user(NOTICE, text), Delivery::Inject).await?;
            }
            self.owe_notice(&agent.id, &child, false).await?;
        }
        Ok(())
    }
}

/// How an agent is named to another.
pub fn name(agent: &Agent) -> String {
    if agent.label.is_empty() {
        agent.id.clone()
    } else {
        format!("{} ({})", agent.id, agent.label)
    }
}

fn answer_of(outcome: Outcome) -> Result<String> {
    let cause = outcome.error.map_or("it was interrupted".into(), |error| error.message);
    match outcome.status {
        Status::Completed if outcome.text.trim().is_empty() => {
            Err(Code::Failed.error("it ended with no answer"))
        }
        Status::Completed => Ok(outcome.text),
        Status::Limit => Err(Code::Limit.error(cause)),
        _ => Err(Code::Failed.error(cause)),
    }
}

fn notice(child: &Agent, answer: Result<Answer>) -> Message {
    let text = match answer {
        Ok(Answer { output, changes: Some(paths), .. }) if !paths.is_empty() => format!(
            "[Subagent {} is done. In its copy it changed {}, which agent_merge takes. Its answer:]\n{output}",
            name(child),
            dashr_sdk::text::headline(&paths.join(", "), 1000)
        ),
        Ok(Answer { output, .. }) => {
            format!("[Subagent {} is done. Its answer:]\n{output}", name(child))
        }
        Err(error) => format!("[Subagent {} failed: {error}]", name(child)),
    };
    Message::user(NOTICE, text)
}
