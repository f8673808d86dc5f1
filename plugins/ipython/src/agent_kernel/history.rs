//! Ties a root's snapshots to its log, so that a fork which is cut at a turn has that turn's values.

use dashr_sdk::kernels::Rewound;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Forked, Query};
use tokio::net::UnixStream;

use super::AgentKernel;
use crate::changes;
use crate::inventory::Inventory;
use crate::kernel::Kernel;
use crate::store::{Manifest, Past, Span};
use crate::unsaved::Unsaved;

impl AgentKernel {
    /// The position of a change that begins now.
    pub async fn position(&self) -> Result<u64> {
        let newest = self.agent.session.read(Query::new().with_limit(1).with_newest(true)).await?;
        Ok(newest.first().map_or(0, |event| event.seq + 1))
    }

    /// Notes that the variables are about to change.
    pub fn mark(&self, position: u64) {
        if self.agent.parent.is_some() {
            return;
        }
        let (mut state, session) = (self.state.lock(), self.agent.id.clone());
        let is_pinned = std::mem::take(&mut state.is_pinned);
        state.span = Some(match state.span.take() {
            Some(open) if !is_pinned => Span { last: position.max(open.last), ..open },
            closed => {
                let previous = closed.map(|it| it.last);
                let position = position.max(previous.unwrap_or_default());
                Span { session, previous, first: position, last: position }
            }
        });
    }

    /// Keeps the variables as they are now as a point. The next cell need not wait for that.
    pub fn pin(self: &Arc<Self>) {
        let Ok(pinning) = self.pins.clone().try_read_owned() else { return };
        let (span, cells, is_saved) = {
            let mut state = self.state.lock();
            let Some(span) = state.span.clone().filter(|_| !state.is_pinned) else { return };
            state.is_pinned = true;
            (span, state.cells, state.cells == state.cells_saved && !state.runs_on)
        };
        let kernel = self.running().filter(|_| !is_saved);
        let writer = kernel.and_then(|kernel| Some((kernel.fork_writer().ok()?, kernel)));
        self.in_background(|this| async move {
            let _pinning = pinning;
            match this.write_point(span, cells, writer).await {
                Err(error) if error.code != Code::Unavailable => this.warn(error).await,
                _ => {}
            }
        });
    }

    async fn write_point(
        &self,
        span: Span,
        cells: u64,
        writer: Option<(UnixStream, Arc<Kernel>)>,
    ) -> Result<()> {
        let _writing = self.store.writing.lock().await;
        let (present, at) = (self.store.manifest(), span.last);
        let (cells_saved, runs_on) = {
            let state = self.state.lock();
            (state.cells_saved, state.runs_on)
        };
        let is_overtaken = present.span.as_ref().is_some_and(|it| it.last > at);
        let is_saved = cells_saved == cells && !is_overtaken;
        let mut manifest = match writer {
            Some((writer, kernel)) if !is_saved || runs_on => {
                self.pickle(&kernel, Some(writer)).await?
            }
            _ if is_saved => Manifest::clone(&present),
            _ => return Ok(()),
        };
        manifest.span = Some(span);
        if cells >= cells_saved && !is_overtaken {
            self.commit(manifest.clone(), cells).await?;
        }
        Ok(self.store.pin(at, manifest, self.pool.limits.max_history_bytes).await?)
    }

    /// Waits until the present variables are a point, and all earlier ones are on disk.
    pub(super) async fn settle(self: &Arc<Self>) {
        self.pin();
        drop(self.pins.write().await);
    }

    pub async fn preview(self: &Arc<Self>, before: u64) -> Result<Rewound> {
        self.settle().await;
        let present = self.store.manifest();
        let Past { manifest, caveat } = self.store.at(before).await?;
        let lost = Inventory::of(&manifest).losses().into_iter();
        let lost = lost.chain(caveat.map(|it| format!("the variables ({it})"))).collect();
        let modified = changes::modified(&present, &manifest);
        let changes = changes::between(&present.described(), &manifest.described(), &modified);
        Ok(Rewound::new().with_changes(changes).with_lost(lost))
    }

    /// At a root's start, makes the snapshot its own: a fork has all of its original's.
    pub async fn follow_log(&self) -> Result<()> {
        let present = self.store.manifest();
        let session = self.agent.id.clone();
        let Some(span) = &present.span else {
            if !present.variables.is_empty() {
                // Nothing says when an older format's values came about.
                let last = self.position().await?;
                let mut state = self.state.lock();
                state.span = Some(Span { session, previous: None, first: 0, last });
                state.recent.forgotten = last;
            }
            return Ok(());
        };
        if span.session == session {
            return Ok(());
        }
        let _held = (self.turn().await, self.store.writing.lock().await);
        let forks = self.agent.session.read(Query::of::<Forked>()).await?;
        let is_from_owner = |fork: Forked| fork.of == span.session;
        let first = forks.iter().find(|event| event.entry.record().is_some_and(is_from_owner));
        let cut = first.or(forks.last()).map_or(u64::MAX, |event| event.seq);
        let Past { mut manifest, caveat } = self.store.at(cut).await?;
        let unsaved =
            if manifest == *present { self.state.lock().on_disk } else { Unsaved::default() };
        manifest.span = manifest.span.map(|span| match span.last > cut {
            true => Span { session, previous: None, first: 0, last: cut },
            false => Span { session, ..span },
        });
        self.store.cut(cut).await?;
        self.store.commit(manifest).await?;
        self.begin_from_snapshot(unsaved, caveat);
        Ok(())
    }
}
