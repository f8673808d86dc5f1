//! When to compact: before a step, after an overflow error, and on demand.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use dashr_sdk::Latch;
use dashr_sdk::agents::events::{Started, Step};
use dashr_sdk::agents::records::AssistantMessage;
use dashr_sdk::agents::{Agent, Agents};
use dashr_sdk::compaction::{Compaction, Gauge};
use dashr_sdk::llm::{Llm, Model, Preamble, Reply};
use dashr_sdk::message::Role;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Node, Query};
use dashr_sdk::user::Notice;
use parking_lot::Mutex;

use crate::Config;
use crate::job::{Job, Reason};
use crate::meter::{self, Meter, Reading};
use crate::plan::Limits;

/// Inside the listeners that may refuse a step, so that no summary is written for nothing.
const STEP_ORDER: i32 = 100;
/// After a compaction that did not help, the context grows at least this much before the next.
const MIN_GROWTH: u64 = 2_000;
const TOO_LARGE: &str = "Put large text in a file and pass it with `--context NAME=PATH`, which \
    keeps it out of the window. If the model's window is larger, say so with --context-window.";

pub struct Compactor {
    pub ctx: Context,
    pub config: Config,
    pub agents: Handle<dyn Agents>,
    pub llm: Handle<dyn Llm>,
    states: Mutex<HashMap<String, State>>,
    has_warned: AtomicBool,
}

#[derive(Default)]
struct State {
    meter: Meter,
    /// The instructions of a compaction that the model has asked for.
    demand: Option<String>,
    /// The size below which pressure is ignored, because the last compaction did not relieve it.
    quiet_below: u64,
    /// A model, and the smallest request that it has refused.
    overflow: Option<(String, u64)>,
}

impl Compactor {
    pub async fn start(ctx: &Context, config: Config) -> Result<Arc<Self>> {
        let this = Arc::new(Self {
            ctx: ctx.clone(),
            config,
            agents: ctx.service().await?,
            llm: ctx.service().await?,
            states: Mutex::default(),
            has_warned: AtomicBool::new(false),
        });
        ctx.ordered(STEP_ORDER).wrap(this.clone(), Self::step).await?;
        ctx.on(Arc::downgrade(&this), |this, started: Started| async move {
            let forget = async move {
                this.upgrade().map(|this| this.states.lock().remove(&started.agent.id));
                Ok(())
            };
            started.ctx.defer("token meter", forget).await.map(drop)
        })
        .await?;
        Ok(this)
    }

    pub fn demand(&self, agent: &Agent, instructions: String) {
        self.with(agent, |state| state.demand = Some(instructions));
    }

    pub async fn read(&self, agent: &Agent, model: &Model) -> Result<(Reading, Limits)> {
        let preamble = self.agents.preamble(&agent.id).await?;
        let nodes = agent.session.surface().await?;
        if !self.with(agent, |state| state.meter.is_anchored()) {
            self.restore_anchor(agent, &preamble, &nodes).await?;
        }
        Ok(self.with(agent, |state| {
            let reading = state.meter.read(&preamble, nodes);
            let overflow = state.overflow.as_ref().filter(|(id, _)| *id == model.id());
            let limits = Limits::new(&self.config, model, overflow.map(|it| it.1), reading.fixed);
            (reading, limits)
        }))
    }

    async fn step(self: Arc<Self>, step: Step, next: Next<Step>) -> Result<Reply> {
        let Step { agent, model, cancel, .. } = &step;
        let job = Job { compactor: &self, agent, model, cancel };
        self.prepare(&job).await?;
        let mut remedies = [Reason::Overflow, Reason::LastResort].into_iter();
        let reply = loop {
            let error = match next.run().await {
                Err(error) if error.code == Code::Overflow => error,
                outcome => break outcome?,
            };
            let (reading, _) = job.read().await?;
            self.with(agent, |state| state.overflow = Some((model.id(), reading.tokens)));
            loop {
                let Some(reason) = remedies.next() else {
                    // The refusal may not have been about size at all.
                    self.with(agent, |state| state.overflow = None);
                    let message = format!("{error} Compaction cannot make it fit. {TOO_LARGE}");
                    return Err(Code::TooLarge.error(message));
                };
                if job.run(reason).await.map_err(|it| it.context("compacting after an overflow"))? {
                    break;
                }
            }
        };
        let preamble = self.agents.preamble(&agent.id).await?;
        let sent = agent.session.surface().await?;
        self.with(agent, |state| state.meter.anchor(reply.usage.prompt(), &preamble, &sent));
        Ok(reply)
    }

    /// Compacts if the step needs it. A failure only warns, as the request may well fit.
    async fn prepare(&self, job: &Job<'_>) -> Result<()> {
        let (reading, limits) = job.read().await?;
        refuse_huge_request(&reading, job.model)?;
        if let Some(wanted) = limits.unreachable
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            let (fixed, trigger) = (reading.fixed, limits.trigger);
            let text = format!(
                "The system prompt and tools take about {fixed} tokens, so compaction cannot get \
                 under {wanted} and waits for {trigger}. Raise `compaction.recency_window_tokens`, \
                 or use a larger window."
            );
            job.ctx().emit(Notice::warning(text)).await;
        }
        let (demand, quiet_below) = self.with(job.agent, |state| {
            if reading.tokens < limits.trigger {
                state.quiet_below = 0;
            }
            (state.demand.take(), state.quiet_below)
        });
        let reason = match &demand {
            Some(instructions) => Reason::Demand(instructions),
            None if reading.tokens >= limits.trigger.max(quiet_below) => Reason::Pressure,
            None => return Ok(()),
        };
        match job.run(reason).await {
            Ok(_) => {}
            Err(error) if matches!(error.code, Code::Cancelled | Code::Limit) => return Err(error),
            Err(error) => {
                let text = format!("Compaction failed, and will be tried again later: {error}");
                job.ctx().emit(Notice::warning(text)).await;
            }
        }
        let (after, _) = job.read().await?;
        if after.tokens >= limits.trigger {
            let growth = MIN_GROWTH.max(limits.trigger / 8);
            self.with(job.agent, |state| state.quiet_below = after.tokens.saturating_add(growth));
        }
        Ok(())
    }

    /// A resumed or forked session's last count still holds if nothing was replaced after it.
    async fn restore_anchor(
        &self,
        agent: &Agent,
        preamble: &Arc<Preamble>,
        nodes: &[Node],
    ) -> Result<()> {
        let Some(place) = nodes.iter().rposition(|node| node.message.role == Role::Assistant)
        else {
            return Ok(());
        };
        let (sent, seq) = (&nodes[..place], nodes[place].seq);
        if sent.iter().all(|node| node.seq < seq) {
            let event = agent.session.read(Query::new().with_seqs(vec![seq])).await?.pop();
            let usage = event.and_then(|event| event.entry.record::<AssistantMessage>()?.usage);
            let counted = usage.map_or(0, |usage| usage.prompt());
            self.with(agent, |state| state.meter.anchor(counted, preamble, sent));
        }
        Ok(())
    }

    fn with<T>(&self, agent: &Agent, work: impl FnOnce(&mut State) -> T) -> T {
        work(self.states.lock().entry(agent.id.clone()).or_default())
    }
}

#[async_trait]
impl Compaction for Compactor {
    async fn gauge(&self, agent: &Agent) -> Result<Gauge> {
        let model = self.agents.state(&agent.id).await?.model;
        let (reading, limits) = self.read(agent, &model).await?;
        Ok(Gauge::new(reading.tokens, model.context_window, limits.trigger))
    }

    async fn compact(
        &self,
        agent: &Agent,
        instructions: Option<String>,
        cancel: Cancel,
    ) -> Result<Gauge> {
        // The callback only holds the agent between turns, as it cannot borrow from this call.
        let (reserved, done) = (Latch::new(), Latch::new());
        let hold =
            Callback::with((reserved.clone(), done.clone()), |(reserved, done), ()| async move {
                reserved.set();
                done.wait().await;
                Ok(())
            });
        let work = async {
            let _done = done.guard();
            cancel.run(reserved.wait()).await?;
            let model = self.agents.state(&agent.id).await?.model;
            let job = Job { compactor: self, agent, model: &model, cancel: &cancel };
            job.run(Reason::Demand(instructions.as_deref().unwrap_or_default())).await
        };
        tokio::try_join!(self.agents.maintain(&agent.id, hold), work)?;
        self.gauge(agent).await
    }
}

/// The latest request is always sent whole, so no compaction can help one that exceeds the window.
fn refuse_huge_request(reading: &Reading, model: &Model) -> Result<()> {
    let request = reading.nodes.iter().rfind(|node| node.message.is_request());
    let (tokens, fixed, window) = (meter::sum(request), reading.fixed, model.context_window);
    if tokens + fixed <= window || tokens < fixed {
        return Ok(());
    }
    Err(Code::TooLarge.error(format!(
        "the message has about {tokens} tokens and the system prompt {fixed}, but the window of {} \
         holds {window}. {TOO_LARGE}",
        model.id()
    )))
}
