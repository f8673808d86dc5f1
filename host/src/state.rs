//! What only the services know. It is gathered only while some client shows it.

use std::collections::HashMap;

use dashr_sdk::Event;
use dashr_sdk::agents::Agent;
use dashr_sdk::agents::events::{Answered, TurnEnded};
use dashr_sdk::agents::records::{AssistantMessage, RequestHeader};
use dashr_sdk::compaction::Compaction;
use dashr_sdk::kernels::Kernels;
use dashr_sdk::llm::Usage;
use dashr_sdk::planning::{AskMode, PlanMode, Planning};
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{PolicyChanged, Sandbox};
use dashr_sdk::sessions::{Appended, Query, Record};
use dashr_sdk::shell::{JobEnded, Shell};
use dashr_sdk::tools::Tools;
use dashr_sdk::user::Printed;

use crate::Mode;
use crate::host::Host;
use crate::protocol::{Activity, State, Status};

const PAGE: usize = 256;

impl Host {
    pub(crate) async fn keep_state_fresh(self: &Arc<Self>) -> Result<()> {
        self.refresh_on(|it: &Answered| it.agent.parent.is_none()).await?;
        self.refresh_on(|it: &TurnEnded| it.agent.parent.is_none()).await?;
        self.refresh_on(|_: &PolicyChanged| true).await?;
        self.refresh_on(|_: &JobEnded| true).await?;
        self.refresh_on(|it: &Printed| it.has_ended).await?;
        self.refresh_on(|it: &Appended| {
            [AskMode::TYPE, PlanMode::TYPE, RequestHeader::TYPE]
                .contains(&it.event.entry.kind.as_str())
        })
        .await?;
        let host = self.clone();
        let gather = async move {
            loop {
                host.state_wanted.notified().await;
                // It fails only between two agents, and the next one asks again.
                if host.board.lock().watchers > 0
                    && let Ok(state) = host.state().await
                {
                    host.board.change(|live| live.state = (live.state.0 + 1, state));
                }
            }
        };
        self.launch.ctx.spawn("state", gather).await.map(drop)
    }

    pub(crate) async fn state(&self) -> Result<State> {
        let (ctx, root) = (&self.launch.ctx, self.root()?);
        let mut state = State {
            model: Some(self.agents().await?.state(&root.id).await?.model),
            commands: self.commands(&root).await?,
            earlier: *self.earlier.get_or_try_init(|| self.spent_earlier(&root)).await?,
            ..State::default()
        };
        if let Some(sandbox) = ctx.optional::<dyn Sandbox>().await? {
            state.policy = Some(sandbox.policy().await?);
        }
        if let Some(planning) = ctx.optional::<dyn Planning>().await? {
            state.is_plan_mode = Some(planning.is_plan_mode().await?);
        }
        if state.commands.iter().any(|command| command.name == Mode::Ask.id()) {
            let mode = root.session.last::<AskMode>().await?;
            state.is_asking = Some(mode.is_some_and(|mode| mode.active));
        }
        if let Some(compaction) = ctx.optional::<dyn Compaction>().await? {
            state.context = compaction.gauge(&root).await.ok().map(|gauge| gauge.tokens);
        }
        if let Some(kernels) = ctx.optional::<dyn Kernels>().await? {
            state.variables = kernels.variables(&root).await.unwrap_or_default();
            // What is new or has changed comes first, and the rest keep their places.
            let live = self.board.lock();
            let known = live.state.1.variables.iter().enumerate();
            let places: HashMap<_, _> =
                known.map(|(at, it)| ((&it.name, &it.summary), at)).collect();
            state.variables.sort_by_cached_key(|it| places.get(&(&it.name, &it.summary)).copied());
        }
        if let Some(shell) = ctx.optional::<dyn Shell>().await? {
            state.jobs = shell.jobs(&root).await?;
        }
        if let Some(tools) = ctx.optional::<dyn Tools>().await? {
            let specs = tools.list(&root.scope).await?;
            state.cell = specs.iter().map(|it| &it.shown).find(|it| it.code.is_some()).cloned();
        }
        Ok(state)
    }

    pub(crate) async fn status(&self) -> Result<Status> {
        let is_asked = !self.board.lock().questions.is_empty();
        let status = match (is_asked, self.is_busy().await) {
            (true, _) => Activity::Waiting,
            (_, true) => Activity::Running,
            _ => Activity::Idle,
        };
        let (Agent { id, folder, .. }, cwd) = (self.root()?, self.launch.paths.workspace.clone());
        Ok(Status { id, cwd, status, pid: std::process::id(), folder })
    }

    async fn spent_earlier(&self, root: &Agent) -> Result<Usage> {
        let first = self.board.lock().agent(&root.id).map_or(0, |agent| agent.first);
        let (mut usage, mut from) = (Usage::new(), 0);
        loop {
            let query = Query::of::<AssistantMessage>().with_from(from).with_before(first);
            let page = root.session.read(query.with_limit(PAGE)).await?;
            let Some(last) = page.last() else { return Ok(usage) };
            from = last.seq + 1;
            let replies = page.iter().filter_map(|event| event.entry.record::<AssistantMessage>());
            replies.filter_map(|reply| reply.usage).for_each(|spent| usage += spent);
        }
    }

    async fn refresh_on<E: Event<Reply = ()>>(
        self: &Arc<Self>,
        matters: fn(&E) -> bool,
    ) -> Result<Effect> {
        let hear = move |host: Arc<Self>, event: E| {
            if matters(&event) {
                host.state_wanted.notify_one();
            }
            std::future::ready(Ok(()))
        };
        self.launch.ctx.on(self.clone(), hear).await
    }
}
