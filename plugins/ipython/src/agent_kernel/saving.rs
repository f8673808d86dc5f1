//! Keeps an agent's snapshot up with its kernel, and says where it falls short.

use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use dashr_sdk::prelude::*;
use dashr_sdk::user::Notice;
use tokio::net::UnixStream;

use super::{AgentKernel, State};
use crate::kernel::Kernel;
use crate::store::{Entry, Manifest};
use crate::unsaved::Unsaved;
use crate::writer::{Job, Origin};
use crate::{changes, inventory};

/// The least time between two snapshots. A fork costs a few milliseconds, so a burst of quick
/// cells shares one.
const SNAPSHOT_GAP: Duration = Duration::from_millis(500);

impl AgentKernel {
    /// Notes that a cell has finished, so that a snapshot follows.
    pub fn note_cell(&self, runs_on: bool, new_names: Option<BTreeSet<String>>) {
        {
            let mut state = self.state.lock();
            state.cells += 1;
            state.runs_on = runs_on;
            if let Some(names) = new_names {
                state.names = names;
            }
        }
        self.record_unsaved();
        self.changed.notify_one();
    }

    /// Writes down what a resume would now have to be told.
    pub fn record_unsaved(&self) {
        let mut state = self.state.lock();
        let unsaved = state.unsaved();
        // A disk that refuses this refuses the snapshot too, which is reported.
        if unsaved != state.on_disk && unsaved.write(&self.agent.folder).is_ok() {
            state.on_disk = unsaved;
        }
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
        let mut manifest = self.pickle(&kernel, None).await?;
        // A cell that has begun meanwhile may have had a part in it.
        manifest.span = self.state.lock().span.clone();
        self.commit(manifest, cells).await
    }

    /// The manifest of a kernel's variables. The caller holds `writing`.
    pub(super) async fn pickle(
        &self,
        kernel: &Kernel,
        writer: Option<UnixStream>,
    ) -> Result<Manifest> {
        let (origin, max_bytes) = (Origin::Kernel(kernel), self.pool.limits.max_variable_bytes);
        let job = Job { origin, store: &self.store, names: None, max_bytes };
        // Many children only call tools, and need no fork to show that they hold nothing.
        let is_bare = writer.is_none() && kernel.is_bare.load(SeqCst);
        let mut manifest = if is_bare { Manifest::default() } else { job.run(writer).await? };
        self.complete(&mut manifest, &kernel.home);
        Ok(manifest)
    }

    /// Adds what did not load to what a writer has found.
    pub(super) fn complete(&self, manifest: &mut Manifest, home: &Utf8Path) {
        manifest.place.cwd.take_if(|cwd| cwd == home);
        let names: HashSet<_> = manifest.variables.iter().map(Entry::name).collect();
        let mut state = self.state.lock();
        state.unloaded.retain(|entry| !names.contains(entry.name()));
        manifest.variables.extend(state.unloaded.iter().cloned());
    }

    /// Makes the variables after so many cells the snapshot. The caller holds `writing`.
    pub(super) async fn commit(&self, manifest: Manifest, cells: u64) -> Result<()> {
        let before = self.store.manifest();
        self.store.commit(manifest).await?;
        {
            let mut state = self.state.lock();
            if cells == state.cells && cells == state.cells_saved + 1 {
                state.recent.modified = changes::modified(&before, &self.store.manifest());
            }
            state.cells_saved = state.cells_saved.max(cells);
        }
        self.record_unsaved();
        self.report_too_large(&before).await;
        Ok(())
    }

    pub(super) async fn keep_saved(self: Arc<Self>) {
        loop {
            self.changed.notified().await;
            match self.save(false).await {
                // The kernel is in a long call, or dead. The end of its cell asks again.
                Err(error) if error.code == Code::Unavailable => {}
                Err(error) => self.warn(error).await,
                Ok(()) => self.state.lock().has_warned = false,
            }
            tokio::time::sleep(SNAPSHOT_GAP).await;
        }
    }

    pub(super) async fn warn(&self, error: Error) {
        if !std::mem::replace(&mut self.state.lock().has_warned, true) {
            let folder = &self.store.folder;
            let text = format!("The kernel's variables could not be saved to {folder}: {error}.");
            self.pool.ctx.emit(Notice::warning(text)).await;
        }
    }

    /// Tells the model and the person of each variable that has just outgrown the cap.
    async fn report_too_large(&self, before: &Manifest) {
        let too_large = |manifest: &Manifest| -> Vec<String> {
            manifest
                .variables
                .iter()
                .filter(|it| it.is_too_large())
                .map(|it| it.name().into())
                .collect()
        };
        let (known, mut names) = (too_large(before), too_large(&self.store.manifest()));
        names.retain(|name| !known.contains(name));
        if !names.is_empty() {
            let text = format!(
                "Too large to save, so a crash or a resume will lose it: {}. The cap, \
                 `max_variable_bytes`, is {}.",
                inventory::list(&names),
                self.pool.limits.max_variable_bytes
            );
            self.state.lock().notes_for_cell.push(format!("[{text}]"));
            self.pool.ctx.emit(Notice::warning(text)).await;
        }
    }
}

impl State {
    pub(super) fn unsaved(&self) -> Unsaved {
        Unsaved {
            cells: self.cells - self.cells_saved,
            tasks: self.runs_on && self.kernel.is_some(),
        }
    }
}
