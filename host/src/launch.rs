//! One registry root with a preset mounted in it. Each root session has its own.

use dashr_distro::{Plan, Tree};
use dashr_registry::{Fault, Registry};
use dashr_sdk::Service;
use dashr_sdk::agents::{Agent, Agents, Start};
use dashr_sdk::host::{Host, Paths};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Sessions;
use dashr_sdk::user::{Notice, User};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::{Choice, Launcher, Nobody, usage};

/// Contained errors that wait to be shown. Any more are only traced.
const FAULT_BACKLOG: usize = 64;

pub struct Launch {
    /// The root context. A listener that is put here before `mount` misses nothing.
    pub ctx: Context,
    pub paths: Paths,
    pub registry: Registry,
    tree: Tree,
    launcher: Arc<Launcher>,
    /// Stops the root agent.
    agent: Mutex<Option<Effect>>,
}

impl Launch {
    /// A registry in which only `host` and `user` are provided.
    pub async fn new(paths: Paths, user: Arc<dyn User>) -> Result<Self> {
        let (faults, mut contained) = mpsc::channel(FAULT_BACKLOG);
        let registry = Registry::new(move |fault| {
            tracing::warn!("{fault}");
            // A failed setup is the error of `mount`.
            if fault.doing != Fault::STARTING {
                drop(faults.try_send(fault));
            }
        });
        let ctx = registry.root();
        let launcher = Arc::new(Launcher::new(paths.clone()));
        ctx.provide::<dyn Host>(launcher.clone()).await?;
        ctx.provide(user).await?;
        let emitter = ctx.clone();
        ctx.spawn("faults", async move {
            while let Some(fault) = contained.recv().await {
                emitter.emit(Notice::warning(fault.to_string())).await;
            }
            Ok(())
        })
        .await?;
        Ok(Self {
            ctx,
            paths,
            tree: Tree::new(&registry),
            registry,
            launcher,
            agent: Mutex::default(),
        })
    }

    /// A launch with nobody to ask.
    pub async fn unattended(paths: Paths) -> Result<Self> {
        Self::new(paths, Arc::new(Nobody)).await
    }

    /// Mounts a preset. A second call changes only the rows that differ, and should come between
    /// `stop_agent` and `start_agent`.
    pub async fn mount(&self, choice: &Choice) -> Result<Plan> {
        let mut choice = choice.clone();
        choice.fix_trust(&self.paths);
        let plan = choice.plan(&self.paths).await?;
        *self.launcher.lent_trust.lock() = choice.lent_trust;
        self.apply(&plan).await?;
        Ok(plan)
    }

    /// Makes a plan's rows the running ones.
    pub async fn apply(&self, plan: &Plan) -> Result<()> {
        self.tree.reconcile(plan.clone()).await
    }

    /// Mounts just the rows behind some services.
    pub async fn mount_only(&self, choice: &Choice, services: &[&str]) -> Result<()> {
        let plan = dashr_distro::plan(&self.paths, &choice.selection(&self.paths)?).await?;
        self.tree.reconcile(plan.only(services)).await
    }

    /// Mounts just the store of sessions, of this preset or the default one.
    pub async fn mount_sessions(&self, preset: Option<String>) -> Result<Handle<dyn Sessions>> {
        self.mount_only(&Choice::of(preset), &[<dyn Sessions>::NAME]).await?;
        self.service().await
    }

    /// Creates or resumes the root agent.
    pub async fn start_agent(&self, start: Start) -> Result<Agent> {
        self.stop_agent().await;
        let (ctx, lifetime) = self.ctx.child("root agent").await?;
        *self.agent.lock() = Some(lifetime);
        self.service::<dyn Agents>().await?.start(&ctx, start).await
    }

    /// Stops the root agent and all below it, and closes their sessions.
    pub async fn stop_agent(&self) {
        let lifetime = self.agent.lock().take();
        if let Some(lifetime) = lifetime {
            lifetime.dispose().await;
        }
    }

    /// A service that the preset must provide.
    pub async fn service<S: Service + ?Sized>(&self) -> Result<Handle<S>> {
        service(&self.ctx).await
    }

    /// Undoes everything. Agents stop first, while the rows that save their state still run.
    pub async fn close(&self) {
        self.stop_agent().await;
        self.registry.clear().await;
    }
}

/// A service that the preset must provide.
pub async fn service<S: Service + ?Sized>(ctx: &Context) -> Result<Handle<S>> {
    ctx.optional().await?.ok_or_else(|| {
        usage(format!(
            "no row of the preset provides `{}`; extend a shipped preset, or add such a row",
            S::NAME
        ))
    })
}
