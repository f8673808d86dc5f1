//! Who is in the tree, and who may reach whom.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use dashr_sdk::agents::events::Started;
use dashr_sdk::agents::{Agent, Agents, Delivery, Start};
use dashr_sdk::llm::{Spent, Usage};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Sessions;
use dashr_sdk::subagents::{Child, ChildSpec, Subagents};
use dashr_sdk::{Latch, LatchGuard};
use futures::future::join_all;
use parking_lot::Mutex;

use crate::Config;
use crate::settling::Expectation;

/// How often a subtree that is being stopped is checked for an agent that woke meanwhile.
const STOP_RECHECK: Duration = Duration::from_millis(100);

pub struct Family {
    pub ctx: Context,
    pub config: Config,
    pub agents: Handle<dyn Agents>,
    pub sessions: Handle<dyn Sessions>,
    /// The children that have been started since the person's last request.
    pub started: AtomicUsize,
    members: Mutex<HashMap<String, Member>>,
    /// Two messages to one sleeping child must not both try to open its session.
    waking: tokio::sync::Mutex<()>,
}

/// An agent that is running in this launch.
pub struct Member {
    pub agent: Agent,
    /// Owns its children.
    ctx: Context,
    pub expectation: Expectation,
    /// How many messages each sender has left since its last step.
    pub unread: HashMap<String, usize>,
    /// The seqs of the person's steers that it has yet to read, and a latch that is set while it has any.
    pub steers: Vec<u64>,
    pub steered: Latch,
    quiet_until: Option<Latch>,
    /// What it and all below it have spent, unless they began in an earlier launch.
    spent: Option<Usage>,
}

impl Family {
    pub async fn new(ctx: &Context, config: Config) -> Result<Arc<Self>> {
        let family = Arc::new(Self {
            ctx: ctx.clone(),
            config,
            agents: ctx.service().await?,
            sessions: ctx.service().await?,
            started: AtomicUsize::new(0),
            members: Mutex::default(),
            waking: tokio::sync::Mutex::default(),
        });
        ctx.on(family.clone(), Self::admit).await?;
        ctx.on(family.clone(), Self::charge).await?;
        Ok(family)
    }

    async fn admit(self: Arc<Self>, Started { agent, ctx, resumed, .. }: Started) -> Result<()> {
        let id = agent.id.clone();
        // This is undone after its children, which are registered later.
        let family = self.clone();
        let leaving = id.clone();
        ctx.defer("family entry", async move {
            family.members.lock().remove(&leaving);
            Ok(())
        })
        .await?;
        let member = Member {
            agent,
            ctx,
            expectation: Expectation::default(),
            unread: HashMap::new(),
            steers: Vec::new(),
            steered: Latch::new(),
            quiet_until: None,
            spent: (!resumed).then(Usage::new),
        };
        self.members.lock().insert(id, member);
        Ok(())
    }

    async fn charge(self: Arc<Self>, Spent { agent, usage, .. }: Spent) -> Result<()> {
        let (mut members, mut payer) = (self.members.lock(), Some(agent));
        while let Some(member) = payer.and_then(|id| members.get_mut(&id)) {
            member.spent.iter_mut().for_each(|spent| *spent += usage);
            payer = member.agent.parent.clone();
        }
        Ok(())
    }

    /// What an agent and all below it have cost, in dollars, if that is known.
    pub fn cost_of(&self, id: &str) -> Option<f64> {
        self.with_member(id, |member| member.spent?.cost)?.map(f64::from)
    }

    pub fn with_member<T>(&self, id: &str, change: impl FnOnce(&mut Member) -> T) -> Option<T> {
        self.members.lock().get_mut(id).map(change)
    }

    /// The context that owns an agent's children.
    pub fn context_of(&self, id: &str) -> Result<Context> {
        self.with_member(id, |member| member.ctx.clone())
            .ok_or_else(|| Code::Unavailable.error(format!("the agent {id} has stopped")))
    }

    /// An agent's ancestors, nearest first. It need not be running.
    pub async fn ancestors(&self, id: &str) -> Result<Vec<String>> {
        let (mut ancestors, mut current) = (Vec::new(), id.to_owned());
        loop {
            let parent = match self.with_member(&current, |member| member.agent.parent.clone()) {
                Some(parent) => parent,
                None => self.stored_parent(&current).await?,
            };
            let Some(parent) = parent else { return Ok(ancestors) };
            ancestors.push(parent.clone());
            current = parent;
        }
    }

    async fn stored_parent(&self, id: &str) -> Result<Option<String>> {
        match self.sessions.find(id).await {
            Ok(header) if header.id == id => Ok(header.parent),
            Err(error) if error.code == Code::Failed => Err(error),
            _ => Err(Code::NotFound.error(format!(
                "there is no agent `{}`; use a subagentId that you were given, or list the agents",
                dashr_sdk::text::clip(id, 60)
            ))),
        }
    }

    /// Starts a child of an earlier launch again, so that it can be sent a message.
    pub async fn wake(&self, id: &str, parent: &str) -> Result<()> {
        let _waking = self.waking.lock().await;
        if self.with_member(id, |_| ()).is_none() {
            let spec = self.sessions.view(id).await?.last::<ChildSpec>().await?;
            let start =
                Start::new().with_resume(id.to_owned()).with_model(self.model_for(spec.as_ref()));
            self.agents.start(&self.context_of(parent)?, start).await?;
            self.withhold(id, &spec.map(|spec| spec.withheld).unwrap_or_default()).await?;
        }
        Ok(())
    }

    /// Interrupts an agent and all below it, and waits until they have settled.
    pub async fn stop(&self, id: &str) -> Result<()> {
        let Some(scope) = self.with_member(id, |member| member.agent.scope.clone()) else {
            return Ok(());
        };
        let _quiet = self.quieten(id);
        loop {
            let states = self.agents.list().await?;
            let busy =
                states.iter().filter(|state| state.is_busy && scope.contains(&state.agent.scope));
            let interrupted =
                join_all(busy.map(|state| self.agents.interrupt(&state.agent.id, true))).await;
            interrupted.into_iter().collect::<Result<()>>()?;
            if let Ok(settled) =
                tokio::time::timeout(STOP_RECHECK, self.agents.settled(id, Cancel::new())).await
            {
                return settled.map(drop);
            }
        }
    }

    /// Keeps the family's messages from waking an agent, or any below it, until the guard drops.
    pub fn quieten(&self, id: &str) -> LatchGuard {
        let over = Latch::new();
        self.with_member(id, |member| member.quiet_until = Some(over.clone()));
        over.guard()
    }

    /// How a message reaches an agent now.
    pub fn delivery_to(&self, id: &str) -> Delivery {
        let members = self.members.lock();
        let mut line = std::iter::successors(members.get(id), |member| {
            members.get(member.agent.parent.as_ref()?)
        });
        let is_quiet =
            line.any(|member| member.quiet_until.as_ref().is_some_and(|over| !over.is_set()));
        if is_quiet { Delivery::Inject } else { Delivery::Steer }
    }

    /// Counts a new child against the tree's limit.
    pub fn reserve(&self) -> Result<()> {
        let limit = self.config.max_agents;
        let count = |started| (started < limit).then_some(started + 1);
        self.started.fetch_update(Ordering::SeqCst, Ordering::SeqCst, count).map(drop).map_err(|_| {
            Code::Limit.error(format!(
                "this tree has started its {limit} children for this request; do the rest yourself, or message a child that exists"
            ))
        })
    }
}

#[async_trait]
impl Subagents for Family {
    async fn children(&self, parent: &str) -> Result<Vec<Child>> {
        let mut children = Vec::new();
        for summary in self.sessions.list(Some(parent.to_owned())).await? {
            let header = summary.header;
            let is_running = self.agents.state(&header.id).await.is_ok_and(|state| state.is_busy);
            children.push(
                Child::new(header.id, header.depth)
                    .with_label(header.label)
                    .with_is_running(is_running),
            );
        }
        Ok(children)
    }

    async fn wake(&self, parent: &str, child: &str) -> Result<Agent> {
        if self.ancestors(child).await?.first().map(String::as_str) != Some(parent) {
            return Err(Code::Unauthorized.error(format!("{child} is not a child of yours")));
        }
        Family::wake(self, child, parent).await?;
        Ok(self.agents.state(child).await?.agent)
    }
}
