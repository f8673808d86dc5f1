//! An agent's kernel as its model knows it: it outlasts each process, through the snapshot.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;
use dashr_sdk::user::Notice;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedMutexGuard};

use crate::inventory::{self, Inventory};
use crate::kernel::Kernel;
use crate::pool::Pool;
use crate::restore::{self, Restored};
use crate::store::{Entry, Store};
use crate::writer::Job;

pub const POLICY_CHANGED: &str = "The kernel was restarted, as the sandbox's policy changed.";

/// The least time between two snapshots. A fork costs a few milliseconds, so a burst of quick
/// cells shares one.
const SNAPSHOT_GAP: Duration = Duration::from_millis(500);

pub struct AgentKernel {
    pub agent: Agent,
    pub pool: Arc<Pool>,
    pub store: Store,
    pub state: Mutex<State>,
    /// Fires when the agent has stopped.
    pub closed: Cancel,
    /// Held for a cell, and for any change of kernel.
    turn: Arc<tokio::sync::Mutex<()>>,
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
    has_warned: bool,
}

impl AgentKernel {
    pub fn new(pool: &Arc<Pool>, agent: &Agent) -> Arc<Self> {
        let (store, fault) = Store::open(agent.folder.join("kernel"));
        let inventory = Inventory::of(&store.manifest());
        let note = match fault {
            Some(fault) => Some(format!("The kernel has none of its earlier variables: {fault}.")),
            None if store.manifest().variables.is_empty() => None,
            None => Some(format!(
                "The kernel has been restarted from its last snapshot, without running tasks.\n{}",
                inventory.describe()
            )),
        };
        let names = inventory.back.into_iter().collect();
        let agent_kernel = Arc::new(Self {
            agent: agent.clone(),
            pool: pool.clone(),
            store,
            state: Mutex::new(State {
                names,
                notes_for_turn: Vec::from_iter(note),
                ..State::default()
            }),
            closed: Cancel::new(),
            turn: Arc::default(),
            changed: Notify::new(),
        });
        agent_kernel.in_background(|agent_kernel| async move {
            loop {
                agent_kernel.changed.notified().await;
                agent_kernel.save_or_warn().await;
                tokio::time::sleep(SNAPSHOT_GAP).await;
            }
        });
        agent_kernel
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
            Some(kernel) if self.pool.source.is_current(&kernel).await => return Ok(kernel),
            present => {
                if present.is_some() {
                    self.release(turn, POLICY_CHANGED).await;
                }
                self.start(turn).await?;
            }
        }
        let started = self.state.lock().kernel.clone();
        started.ok_or_else(Error::cancelled)
    }

    /// Starts a kernel in place of a dead one, and returns what the model must know of that.
    pub async fn replace(&self, turn: &Turn, cause: &str) -> Result<String> {
        let (inventory, mut details) = self.restore(turn).await?;
        details.push("Running tasks are gone. No cell has been run again.".into());
        Ok(inventory::reset(cause, &format!("{}\n{}", inventory.describe(), details.join(" "))))
    }

    /// Notes that variables may have changed, so that a snapshot follows.
    pub fn note_change(&self) {
        self.state.lock().cells += 1;
        self.changed.notify_one();
    }

    /// Brings the snapshot up to date.
    pub async fn save(&self, even_if_no_cell_ran: bool) -> Result<()> {
        let _writing = self.store.writing.lock().await;
        let (cells, cells_saved) = {
            let state = self.state.lock();
            (state.cells, state.cells_saved)
        };
        let is_due = cells > cells_saved || even_if_no_cell_ran;
        let Some(kernel) = self.running().filter(|_| is_due) else { return Ok(()) };
        let max_bytes = self.pool.limits.max_variable_bytes;
        let job = Job { kernel: &kernel, store: &self.store, names: None, max_bytes };
        let mut manifest = job.run().await?;
        manifest.place.cwd.take_if(|cwd| *cwd == kernel.home);
        {
            let names: HashSet<_> = manifest.variables.iter().map(Entry::name).collect();
            self.state.lock().unloaded.retain(|entry| !names.contains(entry.name()));
        }
        manifest.variables.extend(self.state.lock().unloaded.iter().cloned());
        self.store.commit(manifest).await?;
        self.state.lock().cells_saved = cells;
        Ok(())
    }

    /// Saves and stops the kernel. The next cell starts another.
    pub async fn release(&self, _: &Turn, because: &'static str) {
        let Some(kernel) = self.running() else { return };
        let (runs_on, has_run) = {
            let state = self.state.lock();
            (state.runs_on, state.cells > 0)
        };
        if let Err(error) = self.save(runs_on).await {
            self.warn(error).await;
        }
        {
            let mut state = self.state.lock();
            (state.kernel, state.stopped_because) = (None, Some(because));
        }
        if has_run {
            kernel.stop().await;
        }
    }

    /// Takes the last snapshot, and ends the kernel for good.
    pub async fn close(&self) {
        // One that is under way would otherwise be thrown away, and begun again.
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
        let mut details = Vec::new();
        if state.cells > state.cells_saved {
            let count = state.cells - state.cells_saved;
            details.push(format!("The values are from before the last {count} finished cell(s)."));
        }
        details.extend(lost_cwd.map(|cwd| format!("{cwd} is gone, so it is in the workspace.")));
        state.cells_saved = state.cells;
        state.unloaded = failed.into_iter().map(|(entry, _)| entry).collect();
        state.kernel = Some(kernel);
        Ok((inventory, details))
    }

    async fn save_or_warn(&self) {
        match self.save(false).await {
            // The kernel is in a long call, or dead. The end of its cell asks again.
            Err(error) if error.code == Code::Unavailable => {}
            Err(error) => self.warn(error).await,
            Ok(()) => self.state.lock().has_warned = false,
        }
    }

    async fn warn(&self, error: Error) {
        if !std::mem::replace(&mut self.state.lock().has_warned, true) {
            let folder = &self.store.folder;
            let text = format!("The kernel's variables could not be saved to {folder}: {error}.");
            self.pool.ctx.emit(Notice::warning(text)).await;
        }
    }
}
