//! The `branches` service: gives children their branches, and keeps the records up with them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use dashr_sdk::Table;
use dashr_sdk::agents::events::{Answered, Started, TurnStarted};
use dashr_sdk::agents::{Agent, Agents};
use dashr_sdk::host::{Host, Paths};
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::sandbox::{self, Access, Isolation, Sandbox};
use dashr_sdk::subagents::Branches;
use dashr_sdk::text;
use dashr_walk::Git;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use crate::Config;
use crate::base::Base;
use crate::branch::Branch;
use crate::ledger::{self, Ledger, Records};
use crate::survey::{self, Survey, Workspace};
use crate::tree::Tree;

pub const FOLDER: &str = "branch";
/// Before other listeners, so that a copy outlasts its agent's kernel, jobs and children.
const FIRST: i32 = -1000;

#[derive(Clone)]
pub struct Provider(Arc<Shared>);

pub struct Shared {
    pub ctx: Context,
    pub config: Config,
    pub agents: Handle<dyn Agents>,
    pub sandbox: Handle<dyn Sandbox>,
    paths: Paths,
    git: Arc<Git>,
    /// By the id of each running child, a context that lasts as long as it does.
    contexts: Mutex<HashMap<String, Context>>,
    owners: Table<Arc<Owner>>,
    /// It is held while a base is made or a branch is merged, so that no base has half of a merge.
    pub newest: tokio::sync::Mutex<Option<Moment>>,
}

/// An agent's workspace when a branch began.
pub struct Moment {
    agent: String,
    /// When the survey began.
    time: Instant,
    survey: Arc<Survey>,
    base: Base,
}

/// An agent that has a branch.
pub struct Owner {
    pub agent: Agent,
    parent: Scope,
    /// It is read when it is first wanted.
    branch: Mutex<Option<Branch>>,
    /// What the parent had when the branch began, for the first filling.
    survey: Mutex<Option<Arc<Survey>>>,
    /// What its model is told of the present filling.
    remarks: Mutex<String>,
    /// How many calls have ended that no record has followed.
    unrecorded: AtomicU64,
    has_copy: AtomicBool,
    awaits_first_turn: AtomicBool,
}

impl std::ops::Deref for Provider {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Owner {
    /// Does blocking work on the branch.
    pub async fn with<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Branch) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        let working = spawn_blocking(move || match &mut *this.branch.lock() {
            Some(branch) => work(branch),
            unread => {
                let records = Records::open(this.agent.folder.join(FOLDER))?;
                work(unread.insert(Branch { records, copy: None }))
            }
        });
        working.await?
    }
}

impl Provider {
    pub async fn new(ctx: &Context, config: Config) -> Result<Self> {
        let sandbox = ctx.service::<dyn Sandbox>().await?;
        let provider = Self(Arc::new(Shared {
            ctx: ctx.clone(),
            config,
            agents: ctx.service().await?,
            paths: ctx.service::<dyn Host>().await?.paths().await?,
            git: Arc::new(Git::new(sandbox.clone())),
            sandbox,
            contexts: Mutex::default(),
            owners: Table::new(FOLDER),
            newest: tokio::sync::Mutex::default(),
        }));
        ctx.ordered(FIRST).on(provider.clone(), Self::admit).await?;
        ctx.on(provider.clone(), |this, TurnStarted { agent, .. }| async move {
            this.owner(&agent).inspect(|it| it.awaits_first_turn.store(false, Ordering::SeqCst));
            Ok(())
        })
        .await?;
        // The working copy goes with the launcher, so each call's work is recorded while the
        // model thinks.
        ctx.on(provider.clone(), |this, Answered { agent, .. }| async move {
            match this.owners.get(&agent.scope, FOLDER) {
                Some(owner) => {
                    owner.unrecorded.fetch_add(1, Ordering::SeqCst);
                    let ctx = this.ctx.clone();
                    ctx.spawn("record", async move { this.record(&owner).await }).await.map(drop)
                }
                None => Ok(()),
            }
        })
        .await?;
        let fact = Fact::new(FOLDER, Callback::with(provider.clone(), Self::describe));
        ctx.service::<dyn Prompt>().await?.fact(ctx, fact).await?;
        Ok(provider)
    }

    /// The agent's own branch, and not one that it shares with an agent above it.
    pub fn owner(&self, agent: &Agent) -> Option<Arc<Owner>> {
        self.owners.get(&agent.scope, FOLDER).filter(|it| it.agent.id == agent.id)
    }

    pub async fn workspace(&self, scope: &Scope) -> Result<Workspace> {
        let Paths { workspace, home, cache, .. } = &self.paths;
        let place =
            sandbox::of(&self.sandbox, scope).await?.locate(".".into(), Access::Read).await?;
        let hidden = match self.sandbox.hidden().await {
            Err(error) if error.code == Code::Unavailable => Vec::new(),
            globs => globs?,
        };
        let inside =
            |it: &Utf8PathBuf| Some(it.canonicalize().ok()?.strip_prefix(workspace).ok()?.into());
        let own = [home, cache].into_iter().filter_map(inside).collect();
        let (git, hidden) = (self.git.clone(), survey::matcher(&hidden)?);
        Ok(Workspace { place, git, hidden, real: workspace.clone(), own })
    }

    pub async fn record(&self, owner: &Arc<Owner>) -> Result<()> {
        if !owner.has_copy.load(Ordering::SeqCst) {
            return Ok(());
        }
        // While this is held, the copy stays.
        let _sandbox = sandbox::of(&self.sandbox, &owner.agent.scope).await?;
        let workspace = self.workspace(&owner.agent.scope).await?;
        // An agent that has stopped has no copy, and that was its parent's workspace.
        if self.owner(&owner.agent).is_none() {
            return Ok(());
        }
        let calls = owner.unrecorded.load(Ordering::SeqCst);
        owner.with(move |branch| branch.record(&workspace)).await?;
        let _ = owner.unrecorded.compare_exchange(calls, 0, Ordering::SeqCst, Ordering::SeqCst);
        Ok(())
    }

    async fn admit(self, Started { agent, ctx, .. }: Started) -> Result<()> {
        let Some(parent) = &agent.parent else { return Ok(()) };
        let ((ctx, _), id, this) = (ctx.child(FOLDER).await?, agent.id.clone(), self.clone());
        self.contexts.lock().insert(id.clone(), ctx.clone());
        let forget = async move {
            this.contexts.lock().remove(&id);
            Ok(())
        };
        ctx.defer("entry", forget).await?;
        if agent.folder.join(FOLDER).join(ledger::FILE).exists() {
            self.isolate(&self.agents.state(parent).await?.agent, &agent, None).await?;
        }
        Ok(())
    }

    async fn isolate(
        &self,
        parent: &Agent,
        child: &Agent,
        new: Option<(Branch, Arc<Survey>)>,
    ) -> Result<()> {
        let ctx = self.contexts.lock().get(&child.id).cloned();
        let ctx = ctx.ok_or_else(|| Code::Failed.error("the child has stopped"))?;
        let (branch, survey) = new.unzip();
        let owner = Arc::new(Owner {
            agent: child.clone(),
            parent: parent.scope.clone(),
            awaits_first_turn: branch.is_some().into(),
            branch: branch.into(),
            survey: survey.into(),
            remarks: Mutex::default(),
            unrecorded: 0.into(),
            has_copy: false.into(),
        });
        let state = (self.clone(), owner.clone());
        let fill = Callback::with(state.clone(), |(this, owner), folder| this.fill(owner, folder));
        let may_remove = Callback::with(state, |(this, owner), ()| async move {
            let is_busy = this.agents.state(&owner.agent.id).await.is_ok_and(|it| it.is_busy);
            let is_idle = !is_busy
                && !owner.awaits_first_turn.load(Ordering::SeqCst)
                && owner.unrecorded.load(Ordering::SeqCst) == 0;
            owner.has_copy.fetch_and(!is_idle, Ordering::SeqCst);
            Ok(is_idle)
        });
        self.sandbox.isolate(&ctx, Isolation::new(fill, may_remove)).await?;
        self.owners.insert(&ctx, FOLDER, owner.clone()).await?;
        let this = self.clone();
        let finish = async move {
            let is_behind = owner.unrecorded.load(Ordering::SeqCst) > 0;
            if is_behind { this.record(&owner).await } else { Ok(()) }
        };
        ctx.defer("last record", finish).await.map(drop)
    }

    async fn survey(&self, workspace: &Workspace) -> Result<Arc<Survey>> {
        let (workspace, limit) = (workspace.clone(), self.config.max_file_bytes);
        spawn_blocking(move || workspace.survey(limit).map(Arc::new)).await?
    }

    async fn fill(self, owner: Arc<Owner>, folder: Utf8PathBuf) -> Result<Vec<Utf8PathBuf>> {
        let _sandbox = sandbox::of(&self.sandbox, &owner.parent).await?;
        let (parent, first) = (self.workspace(&owner.parent).await?, owner.survey.lock().take());
        let mut remarks = String::new();
        let survey = match first {
            Some(survey) => survey,
            None => {
                remarks += " It has been made anew, with your changes to tracked files only.";
                self.survey(&parent).await?
            }
        };
        let large = survey.borrowed.iter().filter(|(_, stamp)| !stamp.is_folder());
        let large: Vec<_> = large.map(|(path, _)| path.as_str()).collect();
        if !large.is_empty() {
            remarks += &format!(
                " Too large to copy, and so read-only: {}.",
                text::headline(&large.join(", "), 300)
            );
        }
        let borrowed = owner.with(move |branch| branch.fill(&folder, &parent, &survey)).await?;
        *owner.remarks.lock() = remarks;
        owner.has_copy.store(true, Ordering::SeqCst);
        Ok(borrowed)
    }

    async fn describe(self, agent: Agent) -> Result<Option<String>> {
        let Some(owner) = self.owners.get(&agent.scope, FOLDER) else { return Ok(None) };
        let path = sandbox::of(&self.sandbox, &agent.scope).await?.entrance().await?.workspace;
        let place = match path == self.paths.workspace {
            true => "at the same path".into(),
            false => format!("at {path}; use that path or relative ones"),
        };
        Ok(Some(format!(
            "You work on a private copy of the workspace, {place}. Your changes reach the original \
             only if they are merged later, and your commits and changes to git-ignored files \
             never do.{}",
            owner.remarks.lock()
        )))
    }
}

#[async_trait]
impl Branches for Provider {
    async fn begin(&self, parent: &Agent, child: &Agent) -> Result<()> {
        let asked = Instant::now();
        let mut newest = self.newest.lock().await;
        let _sandbox = sandbox::of(&self.sandbox, &parent.scope).await?;
        let workspace = self.workspace(&parent.scope).await?;
        // Children that start together share a survey.
        let (time, survey) = match &*newest {
            Some(it) if it.agent == parent.id && it.time > asked => (it.time, it.survey.clone()),
            _ => (Instant::now(), self.survey(&workspace).await?),
        };
        let limit = self.config.max_bytes;
        let size: u64 = survey.tracked.iter().map(|(_, stamp)| stamp.size).sum();
        if size > limit {
            return Err(Code::TooLarge.error(format!(
                "the workspace has {size} bytes to copy, and `branches.max_bytes` is {limit}; have \
                 git ignore its data, or leave out `isolate`"
            )));
        }
        let (folder, same, listed) = (child.folder.join(FOLDER), newest.take(), survey.clone());
        let making = spawn_blocking(move || {
            std::fs::create_dir(&folder)?;
            let base = match same.filter(|it| it.survey.tracked == listed.tracked) {
                Some(Moment { base, .. }) => base.share(&folder)?,
                None => Base::write(&folder, &mut Tree::open(&workspace.place)?, &listed.tracked)?,
            };
            let mut records = Records { folder, base, ledger: Ledger::default() };
            records.save(Ledger::default()).map(|()| records)
        });
        let records = making.await??;
        let (agent, base) = (parent.id.clone(), records.base.clone());
        *newest = Some(Moment { agent, time, survey: survey.clone(), base });
        drop(newest);
        self.isolate(parent, child, Some((Branch { records, copy: None }, survey))).await?;
        sandbox::of(&self.sandbox, &child.scope).await.map(drop)
    }

    async fn changes(&self, child: &Agent) -> Result<Option<Vec<String>>> {
        let Some(owner) = self.owner(child) else { return Ok(None) };
        self.record(&owner).await?;
        self.announce(&owner).await.map(Some)
    }
}
