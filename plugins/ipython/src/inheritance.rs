//! How a child agent comes by its parent's variables: all by a fork, or some as copies.

use std::time::Duration;

use dashr_sdk::kernels::Forked;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Entrance;
use dashr_sdk::text;
use tempfile::TempDir;

use crate::agent_kernel::AgentKernel;
use crate::inventory::{self, Inventory};
use crate::kernel::Kernel;
use crate::restore;
use crate::store::Store;
use crate::writer::{Job, Origin};

/// A parent that computes without awaiting does not see the request.
const FORK_LIMIT: Duration = Duration::from_secs(15);

/// Variables in a snapshot of their own, which goes when this is dropped.
pub struct Copied {
    store: Store,
    _folder: TempDir,
}

pub async fn fork(parent: Arc<AgentKernel>, child: Arc<AgentKernel>) -> Result<Forked> {
    let entrance = child.pool.source.entrance(&child.agent).await?;
    let _turn = child.turn().await;
    let writing = child.store.writing.clone().lock_owned().await;
    let refusal = match parent.running() {
        // Its snapshot is then all that the parent has.
        None => None,
        Some(origin) => match fork_live(&origin, &child, entrance.as_ref()).await {
            Ok(kernel) => {
                inherit_live(&parent, &child, kernel);
                // The child then need not write out again what it leaves unchanged. If this
                // fails, it does.
                child.in_background(|child| async move {
                    drop((child.store.adopt(&parent.store).await, writing));
                });
                return Ok(Forked::new());
            }
            Err(error) => Some(error),
        },
    };
    if refusal.is_some() {
        parent.save(true).await.map_err(|it| it.context("the variables cannot be forked"))?;
    }
    child.store.adopt(&parent.store).await?;
    let inventory = Inventory::of(&child.store.manifest());
    let fallback = refusal.map(|reason| {
        let lost = inventory.describe_lost().unwrap_or("None is missing.".into());
        format!("The variables came from a snapshot, and not by a live fork: {reason}. {lost}")
    });
    let mut state = child.state.lock();
    state.names = inventory.back.into_iter().collect();
    state.notes_for_turn = Vec::from_iter(fallback.clone());
    Ok(Forked::new().with_fallback(fallback))
}

pub async fn copy(agent_kernel: &AgentKernel, names: &[String]) -> Result<Copied> {
    let kernel = match agent_kernel.running() {
        Some(kernel) => kernel,
        None => agent_kernel.ready(&agent_kernel.turn().await).await?,
    };
    // Beside the sessions, so that a child can link to the files.
    let folder =
        tempfile::Builder::new().prefix("copies-").tempdir_in(&agent_kernel.agent.folder)?;
    let path = Utf8PathBuf::try_from(folder.path().to_owned()).map_err(|it| it.into_io_error())?;
    let (store, _) = Store::open(path, &agent_kernel.pool.chunks);
    let max_bytes = agent_kernel.pool.limits.max_variable_bytes;
    let job = Job { origin: Origin::Kernel(&kernel), store: &store, names: Some(names), max_bytes };
    let mut manifest = job.run(None).await?;
    for name in names {
        let shown = text::clip(name, 80);
        let Some(entry) = manifest.variables.iter().find(|entry| entry.name() == name) else {
            let known = agent_kernel.state.lock().names.clone();
            let remedy = text::nearest(name, known.iter().map(String::as_str))
                .map_or("pass the names of global variables".into(), |it| format!("is it `{it}`?"));
            return Err(Code::NotFound.error(format!("there is no variable `{shown}`; {remedy}")));
        };
        if let Some(error) = entry.error() {
            return Err(Code::InvalidArgs.error(format!(
                "the variable `{shown}` cannot be copied ({error}); pass plain data, or use a fork"
            )));
        }
    }
    // A copy may need a module that its owner could import, but the child starts in the workspace.
    manifest
        .place
        .path
        .extend(manifest.place.cwd.take().filter(|it| *it != kernel.home).map(Into::into));
    store.commit(manifest).await?;
    Ok(Copied { store, _folder: folder })
}

impl Copied {
    pub async fn give(&self, agent_kernel: &AgentKernel) -> Result<()> {
        let is_new = agent_kernel.agent.parent.is_some()
            && agent_kernel.running().is_none()
            && agent_kernel.store.manifest().variables.is_empty();
        if !is_new {
            return self.load_into(agent_kernel).await;
        }
        let (_turn, _writing) =
            (agent_kernel.turn().await, agent_kernel.store.writing.lock().await);
        agent_kernel.store.adopt(&self.store).await?;
        let manifest = self.store.manifest();
        let described = manifest.variables.iter().map(|entry| {
            let variable = &entry.variable;
            let size = if variable.summary.is_empty() { "" } else { ", " };
            format!("{} ({}{size}{})", variable.name, variable.kind, variable.summary)
        });
        let described = inventory::list(&described.collect::<Vec<_>>());
        let mut state = agent_kernel.state.lock();
        state.names.extend(manifest.variables.iter().map(|entry| entry.name().to_owned()));
        if !manifest.variables.is_empty() {
            state.notes_for_turn.push(format!("Your kernel already holds: {described}."));
        }
        Ok(())
    }

    /// Puts them among the variables of a kernel, whose cell may be the one that asks for this.
    async fn load_into(&self, agent_kernel: &AgentKernel) -> Result<()> {
        let idle = agent_kernel.turn_if_idle();
        let kernel = match (&idle, agent_kernel.running()) {
            (Some(turn), _) => agent_kernel.ready(turn).await?,
            (None, Some(kernel)) => kernel,
            (None, None) => agent_kernel.ready(&agent_kernel.turn().await).await?,
        };
        if idle.is_some() {
            agent_kernel.mark(agent_kernel.position().await? + 1);
        }
        let mut outcome = Ok(());
        for entry in &self.store.manifest().variables {
            if let Err(error) = restore::load(&kernel, &self.store, entry).await {
                outcome = Err(error.context(format!("`{}` could not be loaded", entry.name())));
                break;
            }
            agent_kernel.state.lock().names.insert(entry.name().to_owned());
        }
        if idle.is_some() {
            let runs_on = agent_kernel.state.lock().runs_on;
            agent_kernel.note_cell(runs_on, None);
        }
        outcome
    }
}

async fn fork_live(
    origin: &Kernel,
    child: &AgentKernel,
    entrance: Option<&Entrance>,
) -> Result<Arc<Kernel>> {
    let forking = origin.fork(&child.agent, entrance);
    let late = |_| Code::Unavailable.error("the parent's kernel did not fork in time");
    tokio::time::timeout(FORK_LIMIT, forking).await.map_err(late)?
}

fn inherit_live(parent: &AgentKernel, child: &AgentKernel, kernel: Arc<Kernel>) {
    let names = parent.state.lock().names.clone();
    let mut state = child.state.lock();
    state.kernel = Some(kernel);
    state.names = names;
    // Its snapshot lacks what the parent's running cell has done.
    state.cells += 1;
}
