//! The client takes the place of the root agent's model.
//!
//! Each of its calls is a turn, whose first reply is that call and whose second is empty. So the
//! loop logs it, checkpoints it and interrupts it as it does any other.

mod offer;

use dashr_sdk::agents::events::{Step, TurnEnded};
use dashr_sdk::agents::records::{CallResult, UserMessage};
use dashr_sdk::agents::{Agent, Agents, Delivery, Outcome, Status};
use dashr_sdk::llm::Reply;
use dashr_sdk::message::{Block, Message, ToolCall, source};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Query, Record};
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub use self::offer::prepare;
use crate::Launch;
use crate::board::end_of;
use crate::protocol::{Called, Offer};

/// The source of what `AGENTS.md` says. An agent reads that file itself.
const PROJECT_INSTRUCTIONS: &str = "fact:instructions:";

pub struct Relay {
    pub offer: Offer,
    agent: Agent,
    agents: Handle<dyn Agents>,
    job: Slot,
    /// The first seq that the client has not been told of. Calls take turns at holding it.
    untold: tokio::sync::Mutex<u64>,
}

type Slot = Arc<Mutex<Option<Job>>>;

struct Job {
    /// The call, until a step takes it.
    call: Option<ToolCall>,
    done: oneshot::Sender<Outcome>,
}

impl Relay {
    pub async fn attach(launch: &Launch, agent: Agent, offer: Offer) -> Result<Self> {
        let job = Slot::default();
        // Outside every other listener: limits and compaction are for requests to a model.
        launch.ctx.ordered(i32::MIN).wrap(job.clone(), answer_step).await?;
        launch.ctx.on(job.clone(), end_job).await?;
        let untold = end_of(&*agent.session).await?.into();
        Ok(Self { offer, agent, agents: launch.service().await?, job, untold })
    }

    pub async fn call(&self, name: &str, arguments: &Value, cancel: &Cancel) -> Result<Called> {
        let mut untold = cancel.run(self.untold.lock()).await?;
        let id = self.run(name, arguments, cancel).await?;

        let types = vec![UserMessage::TYPE.into(), CallResult::TYPE.into()];
        let events = self.agent.session.read(Query::new().with_from(*untold).with_types(types));
        let (mut result, mut notes) = (None, Vec::new());
        for event in events.await? {
            *untold = event.seq + 1;
            match event.entry.message {
                Some(message) if message.call_id.as_ref() == Some(&id) => result = Some(message),
                Some(message) if is_note(&message) => notes.push(message),
                _ => {}
            }
        }
        Ok(Called {
            result: result.ok_or_else(|| Code::Failed.error("the call left no result"))?,
            notes,
        })
    }

    /// Has the loop run a call, and returns its id.
    async fn run(&self, name: &str, arguments: &Value, cancel: &Cancel) -> Result<String> {
        let purpose = arguments["description"].as_str().filter(|it| !it.trim().is_empty());
        let request = Message::user(source::USER, purpose.unwrap_or("A call from an MCP client"));
        let id = format!("mcp_{}", uuid::Uuid::new_v4().simple());
        let (done, ended) = oneshot::channel();
        let call = ToolCall::new(&id, name, arguments.to_string());
        *self.job.lock() = Some(Job { call: Some(call), done });
        let turn = async {
            self.agents.send(&self.agent.id, request, Delivery::Steer).await?;
            tokio::select! {
                outcome = ended => outcome.map_err(|_| Error::cancelled()),
                () = cancel.cancelled() => Err(Error::cancelled()),
            }
        };
        let outcome = turn.await;
        if self.job.lock().take().is_some() {
            self.agents.interrupt(&self.agent.id, true).await?;
        }
        match outcome? {
            Outcome { status: Status::Completed, .. } => Ok(id),
            Outcome { error, .. } => Err(error.unwrap_or_else(Error::cancelled)),
        }
    }
}

async fn answer_step(job: Slot, step: Step, next: Next<Step>) -> Result<Reply> {
    if step.agent.parent.is_some() {
        return next.run().await;
    }
    let call = job.lock().as_mut().and_then(|job| job.call.take());
    Ok(Reply::new(Message::assistant(call.map(Block::ToolCall).into_iter().collect())))
}

/// A child's message starts a turn too, and that one may end while a call is still waiting.
async fn end_job(job: Slot, TurnEnded { agent, outcome, .. }: TurnEnded) -> Result<()> {
    let is_over = |job: &mut Job| job.call.is_none() || outcome.status != Status::Completed;
    if agent.parent.is_none()
        && let Some(job) = job.lock().take_if(is_over)
    {
        drop(job.done.send(outcome));
    }
    Ok(())
}

fn is_note(message: &Message) -> bool {
    message.call_id.is_none()
        && !message.is_request()
        && !message.source.starts_with(PROJECT_INSTRUCTIONS)
}
