//! The `kernels` service.

use std::collections::HashMap;
use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dashr_sdk::agents::Agent;
use dashr_sdk::commands::Completions;
use dashr_sdk::kernels::{
    Cell, Copies, Executed, Finding, Forked, Help, Kernels, Rewound, Variable, identifier,
};
use dashr_sdk::prelude::*;
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::agent_kernel::AgentKernel;
use crate::output::short_id;
use crate::pool::Pool;
use crate::{inheritance, restore};

/// How long an idle kernel gets to list its variables. A task may be hogging it.
const LIST_LIMIT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Provider {
    pub pool: Arc<Pool>,
    by_agent: Arc<Mutex<HashMap<String, Arc<AgentKernel>>>>,
    help_added: Arc<AtomicU64>,
}

impl Provider {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, by_agent: Arc::default(), help_added: Arc::default() }
    }

    pub fn of(&self, agent: &Agent) -> Arc<AgentKernel> {
        let mut by_agent = self.by_agent.lock();
        by_agent
            .entry(agent.id.clone())
            .or_insert_with(|| AgentKernel::new(&self.pool, agent))
            .clone()
    }

    pub fn all(&self) -> Vec<Arc<AgentKernel>> {
        self.by_agent.lock().values().cloned().collect()
    }

    pub async fn close(&self, agent: &str) {
        let agent_kernel = self.by_agent.lock().remove(agent);
        if let Some(agent_kernel) = agent_kernel {
            agent_kernel.close().await;
        }
    }
}

#[async_trait]
impl Kernels for Provider {
    async fn run(&self, agent: &Agent, cell: Cell) -> Result<Executed> {
        // In a task of its own, a cell that its caller drops is still interrupted and waited for.
        let (agent_kernel, cancel) = (self.of(agent), cell.cancel.child());
        let _if_dropped = cancel.guard();
        tokio::spawn(async move { agent_kernel.run(cell.with_cancel(cancel)).await }).await?
    }

    async fn variables(&self, agent: &Agent) -> Result<Vec<Variable>> {
        let agent_kernel = self.of(agent);
        if agent_kernel.turn_if_idle().is_some()
            && let Some(kernel) = agent_kernel.running()
            && let Ok(Ok(mut variables)) =
                timeout(LIST_LIMIT, kernel.link.ask::<Vec<Variable>>("variables", json!({}))).await
        {
            variables.sort_by(|a, b| a.name.cmp(&b.name));
            return Ok(variables);
        }
        let manifest = agent_kernel.store.manifest();
        let saved: HashMap<_, _> = manifest.variables.iter().map(|it| (it.name(), it)).collect();
        let names = agent_kernel.state.lock().names.clone();
        let is_running = agent_kernel.running().is_some();
        let known = names.iter().filter_map(|name| match saved.get(name.as_str()) {
            Some(entry) if entry.error().is_some() && !is_running => None,
            Some(entry) => Some(entry.variable.clone()),
            None => Some(Variable::new(name, "object")),
        });
        Ok(known.collect())
    }

    async fn complete(&self, agent: &Agent, code: &str, cancel: Cancel) -> Result<Completions> {
        let agent_kernel = self.of(agent);
        let Ok(turn) = timeout(LIST_LIMIT, agent_kernel.turn()).await else {
            return Ok(Completions::new());
        };
        let kernel = cancel.run(agent_kernel.ready(&turn)).await??;
        drop(turn);
        cancel.run(kernel.link.ask("completions", json!({ "code": code }))).await?
    }

    async fn inspect(&self, agent: &Agent, look: Value, cancel: Cancel) -> Result<Value> {
        let agent_kernel = self.of(agent);
        let busy = |_| Code::Unavailable.error("a cell is running; look again when it has ended");
        let turn = timeout(LIST_LIMIT, agent_kernel.turn()).await.map_err(busy)?;
        let kernel = cancel.run(agent_kernel.ready(&turn)).await??;
        drop(turn);
        cancel.run(kernel.link.ask("inspection", json!({ "look": look }))).await?
    }

    async fn changes(&self, agent: &Agent) -> Result<Vec<String>> {
        Ok(self.of(agent).changes().await)
    }

    async fn preview(&self, agent: &Agent, before: u64) -> Result<Rewound> {
        self.of(agent).preview(before).await
    }

    async fn undo(&self, agent: &Agent, before: u64) -> Result<Rewound> {
        // In a task of its own, it is never left half done.
        let agent_kernel = self.of(agent);
        tokio::spawn(async move { agent_kernel.undo(before).await }).await?
    }

    async fn bind_file(&self, agent: &Agent, name: &str, file: Utf8PathBuf) -> Result<()> {
        if identifier(name) != name {
            return Err(Code::InvalidArgs.error(format!(
                "`{name}` cannot name a Python variable; try `{}`",
                identifier(name)
            )));
        }
        let source = File::open(&file).map_err(|it| Error::from(it).context(&file))?;
        let (agent_kernel, name) = (self.of(agent), name.to_owned());
        let (turn, writing) =
            (agent_kernel.turn().await, agent_kernel.store.writing.clone().lock_owned().await);
        let decoded = agent_kernel.store.decode(source).await.map_err(|it| it.context(&file))?;
        agent_kernel.state.lock().names.insert(name.clone());
        agent_kernel.mark(agent_kernel.position().await?);
        agent_kernel.in_background(|agent_kernel| async move {
            let _held = (turn, writing);
            let bound = async {
                let entry = agent_kernel.store.add_text(&name, decoded).await?;
                let Some(kernel) = agent_kernel.running() else { return Ok(()) };
                restore::load(&kernel, &agent_kernel.store, &entry).await.map(drop)
            };
            if let Err(error) = bound.await {
                let error = error.context(format!("{file} could not be bound to `{name}`"));
                agent_kernel.state.lock().failure = Some(error);
            }
        });
        Ok(())
    }

    async fn fork(&self, parent: &Agent, child: &Agent, cancel: Cancel) -> Result<Forked> {
        cancel.run(inheritance::fork(self.of(parent), self.of(child))).await?
    }

    async fn copy(&self, agent: &Agent, names: Vec<String>, cancel: Cancel) -> Result<Copies> {
        let copies = cancel.run(inheritance::copy(&self.of(agent), &names)).await??;
        let give = Callback::with(
            (self.clone(), Arc::new(copies)),
            |(provider, copies), agent| async move { copies.give(&provider.of(&agent)).await },
        );
        Ok(Copies::new(give))
    }

    async fn add_import_path(&self, ctx: &Context, folder: Utf8PathBuf) -> Result<Effect> {
        // Two plugins may add one folder, so it cannot be the entry's name.
        self.pool.import_path.insert(ctx, &short_id(), folder).await
    }

    async fn add_help(&self, ctx: &Context, help: Help) -> Result<Effect> {
        // The names sort in the order in which they were added.
        let name = format!("{:08}", self.help_added.fetch_add(1, Ordering::Relaxed));
        self.pool.help.insert(ctx, &name, Arc::new(help)).await
    }

    async fn prepare(&self, cancel: Cancel) -> Result<String> {
        cancel.run(self.pool.source.prepare()).await?
    }

    async fn health(&self) -> Result<Vec<Finding>> {
        self.pool.source.health().await
    }
}
