//! Takes back a root's last cells. Where a person is present, a keepsake precedes each.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use dashr_sdk::kernels::{Rewound, Variable};
use dashr_sdk::prelude::*;
use dashr_sdk::user::User;
use nix::sys::signal::Signal;
use tokio::time::timeout;

use super::{AgentKernel, Turn};
use crate::changes;
use crate::keepsake::{Keepsake, is_memory_short};
use crate::kernel::Kernel;
use crate::store::{Manifest, Past};
use crate::writer::{Job, Origin};

const WAKE_LIMIT: Duration = Duration::from_secs(15);
/// How long a person waits for the snapshot that shows what a cell changed in place.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(2);
const NOT_KEPT: &str = "the variables from before that cell are no longer kept; /rewind goes back \
    by whole turns";
const SEVERED: &str = "its connection, process or thread is cut off";
const TASKS: &str = "tasks and threads (they are not running)";

/// What is known of the cells of this launch.
#[derive(Default)]
pub struct Cells {
    /// Oldest first.
    moments: VecDeque<Moment>,
    /// The position of the newest change that has no moment.
    pub forgotten: u64,
    /// The variables before the last cell, and after it.
    before: Option<Vec<Variable>>,
    after: Option<Vec<Variable>>,
    /// Those whose contents it changed, once a snapshot has shown that.
    pub modified: BTreeSet<String>,
}

/// The variables before a cell.
struct Moment {
    position: u64,
    keepsake: Keepsake,
    had_tasks: bool,
}

impl Cells {
    /// Lets go of all but the newest keepsakes.
    pub fn forget(&mut self, kept: usize) {
        let excess = self.moments.len().saturating_sub(kept);
        let newest = self.moments.drain(..excess).next_back().map(|it| it.position);
        self.forgotten = self.forgotten.max(newest.unwrap_or_default());
    }
}

impl AgentKernel {
    /// Notes that a cell begins, and says whether somebody may ask what it changed.
    pub async fn before_cell(&self, kernel: &Kernel) -> Result<bool> {
        if self.agent.parent.is_some() {
            return Ok(false);
        }
        let position = self.position().await?;
        self.mark(position);
        let is_watched = match self.pool.ctx.optional::<dyn User>().await? {
            Some(user) => user.is_present().await?,
            None => false,
        };
        let kept = if is_watched { self.pool.limits.undo_cells } else { 0 };
        let ready = kernel.keepsake.lock().take();
        let keepsake = ready.or_else(|| (kept > 0).then(|| Keepsake::of(kernel)).flatten());
        let mut state = self.state.lock();
        let (had_tasks, cells) = (state.runs_on, &mut state.recent);
        match keepsake {
            Some(keepsake) => cells.moments.push_back(Moment { position, keepsake, had_tasks }),
            None => cells.forgotten = position,
        }
        cells.forget(if kept > 1 && is_memory_short() { 1 } else { kept });
        let described = || self.store.manifest().described();
        cells.before = is_watched.then(|| cells.after.take().unwrap_or_else(described));
        cells.modified.clear();
        Ok(is_watched)
    }

    /// Makes the next cell's keepsake while the model thinks, unless tasks would outdate it.
    pub fn after_cell(&self, kernel: &Kernel, variables: Option<Vec<Variable>>, runs_on: bool) {
        if variables.is_some() && !runs_on && self.pool.limits.undo_cells > 0 {
            *kernel.keepsake.lock() = Keepsake::of(kernel);
        }
        self.state.lock().recent.after = variables;
    }

    /// What the last cell changed.
    pub async fn changes(self: &Arc<Self>) -> Vec<String> {
        let this = self.clone();
        if self.turn_if_idle().is_some() {
            let saving = tokio::spawn(async move { this.save(false).await });
            drop(timeout(SNAPSHOT_PATIENCE, saving).await);
        }
        match &self.state.lock().recent {
            Cells { before: Some(before), after: Some(after), modified, .. } => {
                changes::between(before, after, modified)
            }
            _ => Vec::new(),
        }
    }

    pub async fn undo(self: &Arc<Self>, before: u64) -> Result<Rewound> {
        let turn = self.turn().await;
        let (moment, old, modified) = {
            let mut state = self.state.lock();
            let is_untouched = state.span.as_ref().is_none_or(|span| span.last <= before);
            let cells = &mut state.recent;
            let first = cells.moments.partition_point(|it| it.position <= before);
            if is_untouched || cells.forgotten <= before && first == cells.moments.len() {
                return Ok(Rewound::new());
            }
            let old = cells.after.clone().unwrap_or_else(|| self.store.manifest().described());
            let moment = (cells.forgotten <= before).then(|| cells.moments.remove(first));
            (moment.flatten(), old, cells.modified.clone())
        };
        // The undoing comes after whatever has been logged.
        let position = self.position().await? + 1;
        let lost = match self.go_back_to(moment, position, &turn).await {
            Some(lost) => lost,
            None => {
                self.settle().await;
                let Past { manifest, caveat: None } = self.store.at(before).await? else {
                    self.state.lock().recent.forgotten = position;
                    return Err(Code::NotFound.error(NOT_KEPT));
                };
                let _writing = self.store.writing.lock().await;
                self.start_over(manifest, position).await?;
                drop(_writing);
                self.reload(&turn).await?
            }
        };
        let kernel = self.running().ok_or_else(|| Code::Failed.error("the kernel died"))?;
        let new: Vec<Variable> = kernel.link.ask("variables", json!({})).await?;
        let changes = changes::between(&old, &new, &modified);
        let names = new.iter().map(|it| it.name.clone()).collect();
        let mut state = self.state.lock();
        state.names = names;
        let cells = &mut state.recent;
        cells.moments.retain(|it| it.position <= before);
        cells.forgotten = cells.forgotten.min(before);
        (cells.before, cells.after, cells.modified) = (None, Some(new), BTreeSet::new());
        Ok(Rewound::new().with_changes(changes).with_lost(lost))
    }

    /// Goes on from a keepsake, unless that has died. It returns what is lost.
    async fn go_back_to(
        &self,
        moment: Option<Moment>,
        position: u64,
        turn: &Turn,
    ) -> Option<Vec<String>> {
        let Moment { keepsake, had_tasks, .. } = moment?;
        let tasks = had_tasks.then(|| TASKS.to_owned());
        if let Ok(Ok(kernel)) = timeout(WAKE_LIMIT, keepsake.wake(&self.agent)).await {
            let severed: Vec<String> = kernel.link.ask("severed", json!({})).await.ok()?;
            self.mark(position);
            self.put_in_place(Some(kernel));
            self.note_cell(false, None);
            let severed = severed.into_iter().map(|name| format!("{name} ({SEVERED})"));
            return Some(severed.chain(tasks).collect());
        }
        // A library that cannot run in a fork still lets the values be saved there.
        let writing = self.store.writing.lock().await;
        let (origin, max_bytes) =
            (Origin::Keepsake(&keepsake), self.pool.limits.max_variable_bytes);
        let job = Job { origin, store: &self.store, names: None, max_bytes };
        let mut manifest = job.run(None).await.ok()?;
        self.complete(&mut manifest, &keepsake.home);
        self.start_over(manifest, position).await.ok()?;
        drop(writing);
        Some(self.reload(turn).await.ok()?.into_iter().chain(tasks).collect())
    }

    /// Makes a manifest the snapshot, and ends the kernel. The caller holds `writing`.
    async fn start_over(&self, mut manifest: Manifest, position: u64) -> Result<()> {
        self.mark(position);
        manifest.span = self.state.lock().span.clone();
        self.store.commit(manifest).await?;
        self.put_in_place(None);
        let mut state = self.state.lock();
        state.cells += 1;
        (state.cells_saved, state.runs_on) = (state.cells, false);
        state.names.clear();
        Ok(())
    }

    async fn reload(&self, turn: &Turn) -> Result<Vec<String>> {
        self.record_unsaved();
        Ok(self.restore(turn).await?.0.losses())
    }

    /// The old kernel is killed, so that it writes nothing more to the files that it has open.
    fn put_in_place(&self, kernel: Option<Arc<Kernel>>) {
        if let Some(old) = std::mem::replace(&mut self.state.lock().kernel, kernel) {
            old.signal(Signal::SIGKILL);
        }
    }
}
