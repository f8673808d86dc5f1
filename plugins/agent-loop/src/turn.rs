//! The loop: steps until nothing is owed.

use dashr_sdk::agents::events::{Finishing, TurnEnded, TurnStarted};
use dashr_sdk::agents::records::{StepEnd, StepStart, TurnEnd, TurnStart};
use dashr_sdk::agents::{Delivery, Outcome, Status};
use dashr_sdk::llm::Reply;
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;

use crate::inbox::Item;
use crate::runner::Runner;

/// How many replies in a row the output limit may cut before the turn fails.
const MAX_CUT_REPLIES: u32 = 3;
const CUT_NOTICE: &str = "Your last reply reached the output limit and was cut off, so no call in \
    it ran. Send a shorter one. Split long code or files over several calls.";

pub struct Turn {
    pub runner: Arc<Runner>,
    pub number: u64,
    pub cancel: Cancel,
}

impl Turn {
    /// Runs the turn that begins with these messages. A plugin's error ends only the turn.
    pub async fn run(&self, opening: Vec<Item>) -> Outcome {
        let Runner { ctx, agent, .. } = &*self.runner;
        let mut outcome = outcome_of(self.steps(opening).await, &self.cancel);
        let closed = async {
            self.log(&TurnEnd::new(self.number, outcome.clone())).await?;
            self.heard(agent.session.flush()).await.transpose()
        };
        if let Err(error) = closed.await {
            outcome = Outcome::new(Status::Failed).with_error(error);
        }
        self.heard(ctx.emit(TurnEnded::new(agent.clone(), outcome.clone()))).await;
        outcome
    }

    async fn steps(&self, mut input: Vec<Item>) -> Result<String> {
        let runner = &self.runner;
        let Runner { ctx, agent, .. } = &**runner;
        self.log(&TurnStart::new(self.number)).await?;
        let opening = input.iter().map(|item| item.message.clone()).collect();
        self.heard(ctx.emit(TurnStarted::new(agent.clone(), self.number, opening))).await;

        let (mut step, mut cut_replies) = (0, 0);
        loop {
            step += 1;
            input.extend(runner.claim_for_step());
            self.log(&StepStart::new(self.number, step)).await?;
            let reply = self.step(step, std::mem::take(&mut input)).await;
            self.log(&StepEnd::new()).await?;
            let reply = reply?;

            cut_replies = if reply.is_cut { cut_replies + 1 } else { 0 };
            if self.cancel.is_cancelled() {
                return Err(Error::cancelled());
            } else if cut_replies == MAX_CUT_REPLIES {
                return Err(Code::Failed
                    .error(
                        "the output limit cut the model's reply three times running; raise it with \
                     --set llm.max_output_tokens=N, or ask for less at once",
                    )
                    .with_data(json!({ "limit": "output" })));
            } else if reply.is_cut {
                self.inject(Message::user(ctx.row(), CUT_NOTICE)).await?;
            } else if reply.message.calls().next().is_none() && !runner.is_steered() {
                let text = reply.message.text();
                let event = Finishing::new(agent.clone(), &text).with_cancel(self.cancel.clone());
                match self.heard(ctx.serial(event)).await.ok_or_else(Error::cancelled)?? {
                    Some(more) => self.inject(more).await?,
                    None => return Ok(text),
                }
            }
        }
    }

    /// One model response with its tool calls.
    async fn step(&self, step: u64, input: Vec<Item>) -> Result<Reply> {
        self.or_abandon(self.runner.show(input)).await?;
        let reply = self.request(step).await?;
        if !reply.is_cut {
            self.run_calls(&reply.message).await?;
        }
        Ok(reply)
    }

    async fn inject(&self, message: Message) -> Result<()> {
        self.heard(self.runner.send(message, Delivery::Inject)).await.transpose().map(drop)
    }
}

fn outcome_of(answer: Result<String>, cancel: &Cancel) -> Outcome {
    match answer {
        Ok(text) => Outcome::new(Status::Completed).with_text(text),
        Err(_) if cancel.is_cancelled() => Outcome::new(Status::Interrupted),
        Err(error) if error.code == Code::Limit => Outcome::new(Status::Limit).with_error(error),
        Err(error) => Outcome::new(Status::Failed).with_error(error),
    }
}
