//! The running agents of a tree, as the `agents` service.

use dashr_sdk::agents::events::Started;
use dashr_sdk::agents::{Agent, Agents, Delivery, Outcome, Start, State};
use dashr_sdk::llm::{Model, Preamble};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::ToolsChanged;
use parking_lot::Mutex;

use crate::Services;
use crate::runner::Runner;

pub struct RunningAgents {
    ctx: Context,
    services: Services,
    /// Oldest first.
    running: Arc<Mutex<Vec<Running>>>,
}

/// An agent, and the effect that stops it.
type Running = (Arc<Runner>, Effect);

impl RunningAgents {
    pub async fn new(ctx: &Context, services: Services) -> Result<Arc<Self>> {
        let agents = Arc::new(Self { ctx: ctx.clone(), services, running: Arc::default() });
        ctx.on(agents.clone(), |agents, _: ToolsChanged| async move {
            agents.running.lock().iter().for_each(|(runner, _)| runner.forget_preamble());
            Ok(())
        })
        .await?;
        // An agent belongs to whoever started it, but it cannot outlive the loop that runs it.
        let running = agents.running.clone();
        ctx.defer("agents", async move {
            let lifetimes: Vec<_> =
                running.lock().iter().map(|(_, lifetime)| lifetime.clone()).collect();
            for lifetime in lifetimes {
                lifetime.dispose().await;
            }
            Ok(())
        })
        .await?;
        Ok(agents)
    }

    fn runner(&self, id: &str) -> Result<Arc<Runner>> {
        let found =
            self.running.lock().iter().find(|(it, _)| it.agent.id == id).map(|(it, _)| it.clone());
        found.ok_or_else(|| Code::NotFound.error(format!("no agent `{id}` is running")))
    }

    /// The effects are undone in reverse: the turn stops first, and the session closes last.
    async fn launch(&self, ctx: &Context, lifetime: Effect, start: Start) -> Result<Agent> {
        let Services { sessions, llm, .. } = &self.services;
        let parent = match &start.resume {
            Some(id) => sessions.find(id).await?.parent,
            None => start.session.parent.clone(),
        };
        let parent = parent.map(|id| self.runner(&id)).transpose()?;
        let model = match (&parent, start.model) {
            (Some(parent), None) => parent.model(),
            (_, name) => llm.model(name).await?,
        };
        let session = match &start.resume {
            Some(id) => sessions.open(ctx, id).await?,
            None => sessions.create(ctx, start.session).await?,
        };
        let (header, folder) = (session.header().await?, session.folder().await?);
        let scope =
            parent.as_ref().map_or(ctx.scope(), |parent| &parent.agent.scope).child(&header.id);
        let agent = Agent::new(header.id, scope.clone(), session, folder)
            .with_parent(header.parent)
            .with_depth(header.depth)
            .with_label(header.label);
        let runner = Runner::new(
            self.ctx.within(&scope),
            self.services.clone(),
            agent.clone(),
            model,
            parent,
        );
        let runner = Arc::new(runner.await?);

        self.running.lock().push((runner.clone(), lifetime));
        let (running, listed) = (self.running.clone(), runner.clone());
        ctx.defer("running agent", async move {
            running.lock().retain(|(other, _)| !Arc::ptr_eq(other, &listed));
            Ok(())
        })
        .await?;
        // A group of its own keeps late registrations of listeners behind the two effects below.
        let (extensions, _) = ctx.within(&scope).child("extensions").await?;
        runner
            .ctx
            .emit(Started::new(agent.clone(), extensions).with_resumed(start.resume.is_some()))
            .await;
        ctx.spawn("loop", runner.clone().drive()).await?;
        ctx.defer("turn", runner.stop()).await?;
        Ok(agent)
    }
}

#[async_trait]
impl Agents for RunningAgents {
    async fn start(&self, ctx: &Context, start: Start) -> Result<Agent> {
        let (ctx, lifetime) = ctx.child("agent").await?;
        let started = self.launch(&ctx, lifetime.clone(), start).await;
        if started.is_err() {
            lifetime.dispose().await;
        }
        started
    }

    async fn list(&self) -> Result<Vec<State>> {
        Ok(self.running.lock().iter().map(|(runner, _)| runner.state()).collect())
    }

    async fn state(&self, id: &str) -> Result<State> {
        Ok(self.runner(id)?.state())
    }

    async fn send(&self, id: &str, message: Message, delivery: Delivery) -> Result<u64> {
        self.runner(id)?.send(message, delivery).await
    }

    async fn withdraw(&self, id: &str, seq: u64) -> Result<Option<Message>> {
        self.runner(id)?.withdraw(seq).await
    }

    async fn interrupt(&self, id: &str, keep_inbox: bool) -> Result<()> {
        self.runner(id)?.interrupt(keep_inbox).await
    }

    async fn settled(&self, id: &str, cancel: Cancel) -> Result<Outcome> {
        cancel.run(self.runner(id)?.settled()).await
    }

    async fn maintain(&self, id: &str, work: Callback<(), ()>) -> Result<()> {
        let runner = self.runner(id)?;
        let _reserved = runner.reserved.lock().await;
        work.call(()).await
    }

    async fn set_model(&self, id: &str, model: Model) -> Result<()> {
        self.runner(id)?.set_model(model);
        Ok(())
    }

    async fn preamble(&self, id: &str) -> Result<Arc<Preamble>> {
        self.runner(id)?.preamble().await
    }
}
