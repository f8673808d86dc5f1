//! An agent's kernel as its model knows it: it outlasts each process, through the snapshot.

mod history;
mod saving;
mod undoing;

use std::collections::BTreeSet;

use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedMutexGuard};

use self::undoing::Cells;
use crate::inventory::{self, Inventory};
use crate::kernel::Kernel;
use crate::pool::Pool;
use crate::restore::{self, Restored};
use crate::store::{Entry, Span, Store};
use crate::unsaved::Unsaved;

const ALSO_GONE: &str = "Running tasks, changes to `os.environ` and temporary files are gone.";

pub struct AgentKernel {
    pub agent: Agent,
    pub pool: Arc<Pool>,
    pub store: Store,
    pub state: Mutex<State>,
    /// Fires when the agent has stopped.
    pub closed: Cancel,
    /// Held for a cell, and for any change of kernel.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// Read by each point that is being written.
    pins: Arc<tokio::sync::RwLock<()>>,
    changed: Notify,
}

/// Proof that no cell is running, and that nobody else will change the kernel.
pub type Turn = OwnedMutexGuard<()>;

#[derive(Default)]
pub struct State {
    pub kernel: Option<Arc<Kernel>>,
    /// The kernel's variables when its last cell ended.
    pub names: BTreeSet<String>,
    /// How many cells have run, and how many of them the snapshot reflects.
    pub cells: u64,
    pub cells_saved: u64,
    /// Whether tasks or threads may change variables between cells.
    pub runs_on: bool,
    /// Variables that did not load. They stay in the snapshot until their name is used again.
    pub unloaded: Vec<Entry>,
    /// Why the last kernel was stopped, for when that has cost the model something.
    pub stopped_because: Option<&'static str>,
    /// For the head of the next cell's result.
    pub notes_for_cell: Vec<String>,
    /// For a message at the start of the next turn.
    pub notes_for_turn: Vec<String>,
    /// Why no kernel could be started. It ends the turn, as the model can do nothing about it.
    pub failure: Option<Error>,
    /// Fires when an idle child gets work again.
    pub idle: Cancel,
    /// What it takes to show and to undo the last cells.
    pub recent: Cells,
    /// A root's latest changes, and whether a point ends them.
    span: Option<Span>,
    is_pinned: bool,
    /// What a resume would be told now.
    on_disk: Unsaved,
    has_warned: bool,
}

impl AgentKernel {
    pub fn new(pool: &Arc<Pool>, agent: &Agent) -> Arc<Self> {
        let (store, fault) = Store::open(agent.folder.join("kernel"), &pool.chunks);
        let on_disk = Unsaved::read(&agent.folder);
        let agent_kernel = Arc::new(Self {
            agent: agent.clone(),
            pool: pool.clone(),
            store,
            state: Mutex::new(State { on_disk, ..State::default() }),
            closed: Cancel::new(),
            turn: Arc::default(),
            pins: Arc::default(),
            changed: Notify::new(),
        });
        agent_kernel.begin_from_snapshot(on_disk, None);
        if let Some(fault) = fault {
            let note = format!("The kernel has none of its earlier variables: {fault}.");
            agent_kernel.state.lock().notes_for_turn = vec![note];
        }
        agent_kernel.in_background(Self::keep_saved);
        agent_kernel
    }

    /// Has the model told what the snapshot holds.
    fn begin_from_snapshot(&self, unsaved: Unsaved, caveat: Option<&str>) {
        let manifest = self.store.manifest();
        let inventory = Inventory::of(&manifest);
        let mut remarks = unsaved.sentences();
        remarks.extend(caveat.map(|it| format!("Beware: {it}.")));
        remarks.push(ALSO_GONE.into());
        let is_news = !manifest.variables.is_empty() || unsaved.cells > 0 || caveat.is_some();
        let note = format!(
            "The kernel has been restarted from its last snapshot.\n{}\n{}",
            inventory.describe(),
            remarks.join(" ")
        );
        let last = manifest.span.as_ref().map(|span| span.last);
        let mut state = self.state.lock();
        state.notes_for_turn = Vec::from_iter(is_news.then_some(note));
        state.names = inventory.back.into_iter().collect();
        state.span = manifest.span.clone();
        state.is_pinned = last.is_some_and(|it| self.store.has_point(it));
        state.recent.forgotten = last.unwrap_or_default();
    }

    /// Runs a task until it ends or the agent stops.
    pub fn in_background<F>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (closed, task) = (self.closed.clone(), task(self.clone()));
        tokio::spawn(async move { closed.run(task).await });
    }

    pub async fn turn(&self) -> Turn {
        self.turn.clone().lock_owned().await
    }

    pub fn turn_if_idle(&self) -> Option<Turn> {
        self.turn.clone().try_lock_owned().ok()
    }

    pub fn running(&self) -> Option<Arc<Kernel>> {
        self.state.lock().kernel.clone().filter(|kernel| kernel.is_alive())
    }

    /// The kernel, which is started, replaced or restarted first if need be.
    pub async fn ready(&self, turn: &Turn) -> Result<Arc<Kernel>> {
        let present = self.state.lock().kernel.clone();
        match present {
            Some(kernel) if !kernel.is_alive() => {
                let note = self.replace(turn, "The kernel had died since the last cell.").await?;
                self.state.lock().notes_for_cell.push(note);
            }
            Some(kernel) => {
                let Some(why) = self.pool.source.why_outdated(&self.agent, &kernel).await else {
                    return Ok(kernel);
                };
                self.release(turn, why).await;
                self.start(turn).await?;
            }
            None => self.start(turn).await?,
        }
        let started = self.state.lock().kernel.clone();
        started.ok_or_else(Error::cancelled)
    }

    /// Starts a kernel in place of a dead one, and returns what the model must know of that.
    pub async fn replace(&self, turn: &Turn, cause: &str) -> Result<String> {
        let (inventory, mut details) = self.restore(turn).await?;
        self.state.lock().runs_on = false;
        self.record_unsaved();
        details.push(
            "Running tasks and changes to `os.environ` are gone. No cell has been run again."
                .into(),
        );
        Ok(inventory::reset(cause, &format!("{}\n{}", inventory.describe(), details.join(" "))))
    }

    /// Saves and stops the kernel. The next cell starts another.
    pub async fn release(&self, _: &Turn, because: &'static str) {
        self.state.lock().recent.forget(0);
        let Some(kernel) = self.running() else { return };
        let (runs_on, has_run) = {
            let state = self.state.lock();
            (state.runs_on, state.cells > 0)
        };
        let saved = self.save(runs_on).await;
        {
            let mut state = self.state.lock();
            (state.kernel, state.stopped_because) = (None, Some(because));
        }
        match saved {
            Ok(()) if has_run => self.record_unsaved(),
            Ok(()) => {}
            Err(error) => self.warn(error).await,
        }
        if has_run {
            kernel.stop().await;
        }
    }

    /// Takes the last snapshot, and ends the kernel for good.
    pub async fn close(&self) {
        // One that is under way would otherwise be thrown away, and begun again.
        drop(self.pins.write().await);
        let writing = self.store.writing.lock().await;
        self.closed.cancel();
        drop(writing);
        self.release(&self.turn().await, "").await;
        self.state.lock().kernel = None;
    }

    async fn start(&self, turn: &Turn) -> Result<()> {
        let (inventory, mut details) = self.restore(turn).await?;
        let mut state = self.state.lock();
        let cause = state.stopped_because.take();
        if cause.is_some() && std::mem::take(&mut state.runs_on) {
            details.push("Running tasks and threads are gone.".into());
        }
        // With no earlier kernel, the model has been told what the snapshot lacks.
        let has_lost = cause.map_or(!state.unloaded.is_empty(), |_| !inventory.lost.is_empty());
        if has_lost || !details.is_empty() {
            details.insert(0, inventory.describe());
            let cause = cause.unwrap_or("The kernel was started from its snapshot.");
            state.notes_for_cell.push(inventory::reset(cause, &details.join("\n")));
        }
        Ok(())
    }

    /// Starts a kernel with the snapshot's variables. It returns them, and any other losses.
    async fn restore(&self, _: &Turn) -> Result<(Inventory, Vec<String>)> {
        // A writer outlives its kernel, so the newest snapshot may still be on its way.
        drop(self.store.writing.lock().await);
        let Restored { kernel, failed, lost_cwd } =
            restore::start(&self.pool, &self.agent, &self.store).await?;
        let mut inventory = Inventory::of(&self.store.manifest());
        for (entry, reason) in &failed {
            inventory.lose(entry.name(), &format!("could not be loaded: {reason}"));
        }
        let mut state = self.state.lock();
        let mut unsaved =
            std::mem::replace(&mut state.names, inventory.back.iter().cloned().collect());
        unsaved.retain(|name| !state.names.contains(name));
        for (name, _) in &inventory.lost {
            unsaved.remove(name);
        }
        inventory.lost.extend(unsaved.into_iter().map(|name| (name, "not saved yet".into())));
        let mut details = state.unsaved().sentences();
        details.extend(lost_cwd.map(|cwd| format!("{cwd} is gone, so it is in the workspace.")));
        state.cells_saved = state.cells;
        state.unloaded = failed.into_iter().map(|(entry, _)| entry).collect();
        state.kernel = Some(kernel);
        Ok((inventory, details))
    }
}
