//! When a cell has run for too long.

use std::collections::HashMap;
use std::time::Duration;

use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;
use dashr_sdk::user::{Question, User, Waiting};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

const WAIT: &str = "Keep waiting";
const STOP: &str = "Stop it";

#[derive(Clone, Copy)]
pub enum Limit {
    /// The model asked for it, and all time counts.
    Given(Duration),
    /// Time spent waiting for a subagent or a person does not count, and a person can extend it.
    Default(Duration),
}

#[derive(Clone)]
pub struct Clocks {
    ctx: Context,
    /// How many waits each agent is in.
    waits: watch::Sender<HashMap<String, usize>>,
}

impl Clocks {
    pub async fn new(ctx: &Context) -> Result<Self> {
        let clocks = Self { ctx: ctx.clone(), waits: watch::Sender::default() };
        ctx.on(clocks.clone(), Self::pause).await?;
        Ok(clocks)
    }

    /// Returns once the cell should be stopped, with the time that counted against it.
    pub async fn expiry(&self, agent: &Agent, limit: Limit, code: &str) -> Duration {
        let allowed = match limit {
            Limit::Given(allowed) => {
                sleep(allowed).await;
                return allowed;
            }
            Limit::Default(allowed) => allowed,
        };
        let mut counted = Duration::ZERO;
        loop {
            self.count_down(&agent.id, allowed).await;
            counted += allowed;
            if !self.may_go_on(agent, counted, code).await.unwrap_or(false) {
                return counted;
            }
        }
    }

    async fn pause(self, waiting: Waiting) -> Result<()> {
        let Waiting { agent, until, .. } = waiting;
        self.waits.send_modify(|waits| *waits.entry(agent.clone()).or_default() += 1);
        let waits = self.waits.clone();
        let resume = async move {
            until.cancelled().await;
            waits.send_modify(|waits| {
                if let Some(left @ 1..) = waits.remove(&agent).map(|count| count - 1) {
                    waits.insert(agent, left);
                }
            });
            Ok(())
        };
        self.ctx.spawn("paused cell timeout", resume).await.map(drop)
    }

    async fn count_down(&self, agent: &str, mut left: Duration) {
        let mut waits = self.waits.subscribe();
        loop {
            drop(waits.wait_for(|waits| !waits.contains_key(agent)).await);
            let resumed = Instant::now();
            if timeout(left, waits.wait_for(|waits| waits.contains_key(agent))).await.is_err() {
                return;
            }
            left = left.saturating_sub(resumed.elapsed());
        }
    }

    /// Asks the person, if there is one. The question is withdrawn if the cell ends meanwhile.
    async fn may_go_on(&self, agent: &Agent, counted: Duration, code: &str) -> Result<bool> {
        let Some(user) = self.ctx.optional::<dyn User>().await? else { return Ok(false) };
        let text = format!("A cell has been running for {} s.", counted.as_secs_f64());
        let question = Question::new(&agent.id, text)
            .with_detail(code)
            .with_options(vec![WAIT.into(), STOP.into()])
            .with_refusals(vec![STOP.into()])
            .with_assumed(STOP.to_owned());
        let withdrawn = Cancel::new();
        let _if_dropped = withdrawn.guard();
        Ok(user.is_present().await? && user.ask(question, withdrawn).await? == WAIT)
    }
}
