//! One registry root with a preset mounted in it. Each root session has its own.

use dashr_distro::{Override, Plan, Selection, Tree};
use dashr_registry::{Fault, Registry};
use dashr_sdk::Service;
use dashr_sdk::agents::{Agent, Agents, Start};
use dashr_sdk::host::{Host, Paths};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Header, NewSession, Sessions};
use dashr_sdk::user::{Notice, User};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::diagnostics::{self, usage};
use crate::flags::Flags;
use crate::host::{Launcher, Nobody};

/// Contained errors that wait to be shown. Any more are only traced.
const FAULT_BACKLOG: usize = 64;

pub struct Launch {
    /// The root context. A listener that is put here before `mount` misses nothing.
    pub ctx: Context,
    pub paths: Paths,
    pub registry: Registry,
    tree: Tree,
    /// Stops the root agent.
    agent: Mutex<Option<Effect>>,
}

/// What `mount` resolved.
pub struct Mounted {
    pub plan: Plan,
    /// The session that the flags ask to go on with.
    pub resumed: Option<Header>,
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
        ctx.provide::<dyn Host>(Arc::new(Launcher(paths.clone()))).await?;
        ctx.provide(user).await?;
        let emitter = ctx.clone();
        ctx.spawn("faults", async move {
            while let Some(fault) = contained.recv().await {
                emitter.emit(Notice::warning(fault.to_string())).await;
            }
            Ok(())
        })
        .await?;
        Ok(Self { ctx, paths, tree: Tree::new(&registry), registry, agent: Mutex::default() })
    }

    /// A launch with nobody to ask, whose notices go to stderr.
    pub async fn headless(paths: Paths) -> Result<Self> {
        let launch = Self::new(paths, Arc::new(Nobody)).await?;
        let show = |(), notice: Notice| async move {
            diagnostics::line(format_args!(
                "{}{}",
                if notice.is_warning { "warning: " } else { "" },
                notice.text
            ));
            Ok(())
        };
        launch.ctx.on((), show).await?;
        Ok(launch)
    }

    /// Mounts the preset that the flags select. A second call changes only the rows that differ,
    /// and should come between `stop_agent` and `start_agent`.
    pub async fn mount(&self, flags: &Flags) -> Result<Mounted> {
        let resumed = session_to_resume(&self.paths, flags).await?;
        let recorded = resumed.as_ref().and_then(|header| header.preset.clone());
        let plan = self.plan(flags.selection(recorded)?).await?;
        self.apply(&plan).await?;
        Ok(Mounted { plan, resumed })
    }

    /// Makes a plan's rows the running ones.
    pub async fn apply(&self, plan: &Plan) -> Result<()> {
        self.tree.reconcile(plan.clone()).await
    }

    /// A preset's URL and limits describe its own model. When the flags choose another provider,
    /// those are dropped, or that provider's key would be sent to the wrong server.
    async fn plan(&self, mut selection: Selection) -> Result<Plan> {
        const OF_ONE_MODEL: [&str; 4] =
            ["base_url", "context_window", "max_output_tokens", "vision"];
        let plan = dashr_distro::plan(&self.paths, &selection).await?;
        let llm = |plan: &Plan| plan.config("llm").cloned().unwrap_or_default();
        let provider = |llm: &Value| Some(llm["model"].as_str()?.split('/').next()?.to_lowercase());
        let unflagged = Selection { overrides: Vec::new(), locked: false, ..selection.clone() };
        let may_have_own = unflagged.preset.is_some()
            || unflagged.recorded.is_some()
            || dashr_distro::finder(&self.paths).own("default").is_some();
        if selection.overrides.is_empty() || !may_have_own {
            return Ok(plan);
        }
        // A preset that is whole only with its flags has no model of its own to differ from.
        let own = dashr_distro::plan(&self.paths, &unflagged)
            .await
            .map(|plan| llm(&plan))
            .unwrap_or_default();
        if provider(&own).is_none() || provider(&own) == provider(&llm(&plan)) {
            return Ok(plan);
        }
        let dropped = OF_ONE_MODEL.map(|key| Override::flag("--model", "llm", key, Value::Null));
        selection.overrides.splice(..0, dropped);
        dashr_distro::plan(&self.paths, &selection).await
    }

    /// Mounts just the rows behind some services.
    pub async fn mount_only(&self, flags: &Flags, services: &[&str]) -> Result<()> {
        let plan = dashr_distro::plan(&self.paths, &flags.selection(None)?).await?;
        self.tree.reconcile(plan.only(services)).await
    }

    /// Creates or resumes the root agent, and gives it the files of `--context`.
    pub async fn start_agent(&self, flags: &Flags, mounted: &Mounted) -> Result<Agent> {
        let start = Start::new()
            .with_resume(mounted.resumed.as_ref().map(|header| header.id.clone()))
            .with_session(NewSession::new().with_preset(mounted.plan.record()));
        self.stop_agent().await;
        let (ctx, lifetime) = self.ctx.child("root agent").await?;
        *self.agent.lock() = Some(lifetime);
        let agent = self.service::<dyn Agents>().await?.start(&ctx, start).await?;
        for binding in &flags.context {
            binding.give(&self.ctx, &agent).await?;
        }
        Ok(agent)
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

/// A launch in which only `sessions` is mounted.
pub async fn store(paths: &Paths) -> Result<Launch> {
    let launch = Launch::headless(paths.clone()).await?;
    launch.mount_only(&Flags::default(), &[<dyn Sessions>::NAME]).await?;
    Ok(launch)
}

async fn session_to_resume(paths: &Paths, flags: &Flags) -> Result<Option<Header>> {
    if flags.resume.is_none() && !flags.continue_last {
        return Ok(None);
    }
    let store = Launch::headless(paths.clone()).await?;
    let found = async {
        let chosen = Flags { preset: flags.preset.clone(), ..Flags::default() };
        store.mount_only(&chosen, &[<dyn Sessions>::NAME]).await?;
        let sessions = store.service::<dyn Sessions>().await?;
        match &flags.resume {
            Some(prefix) => sessions.find(prefix).await,
            None => newest_in(&*sessions, &paths.workspace).await,
        }
    };
    let found = found.await;
    store.close().await;
    match found? {
        Header { id, parent: Some(_), .. } => Err(usage(format!(
            "{id} is a child's session; resume its root, or make it one with `dashr session fork {id}`"
        ))),
        header => Ok(Some(header)),
    }
}

async fn newest_in(sessions: &dyn Sessions, workspace: &Utf8Path) -> Result<Header> {
    let mut headers = sessions.list(None).await?.into_iter().map(|summary| summary.header);
    headers.find(|header| header.cwd == workspace).ok_or_else(|| {
        usage(format!(
            "no session has run in {workspace}; leave out --continue, or name one with --resume"
        ))
    })
}
