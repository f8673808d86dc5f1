//! The life of a fiber: it loads and unloads, one transition at a time, towards its target.

use std::collections::HashMap;
use std::ops::RangeBounds;
use std::sync::Arc;

use dashr_wire::__private::async_trait;
use dashr_wire::{Code, Result};
use serde_json::Value;

use crate::ledger::Node;
use crate::port::LocalPort;
use crate::state::{Epoch, FiberId, Record, Shared, State};
use crate::{Context, Fiber, Mount, Realms, Scope, Status};

enum Transition {
    Load(Epoch),
    Unload,
    Remove,
}

impl Record {
    pub(crate) fn new(parent: FiberId, scope: Scope, mount: Mount) -> Self {
        Self {
            row: mount.id,
            parent,
            plugin: mount.plugin,
            config: mount.config,
            realms: mount.realms,
            scope,
            status: Status::Pending,
            error: None,
            epoch: None,
            injected: HashMap::new(),
            effects: None,
            in_transition: false,
            wants_restart: false,
            wants_disposal: false,
        }
    }
}

impl State {
    fn next_transition(&self, fiber: FiberId) -> Option<Transition> {
        let (record, target) = (self.fibers.get(&fiber)?, self.target(fiber));
        match (&record.epoch, target) {
            (Some(epoch), Some(target)) if *epoch == target && !record.wants_restart => None,
            (Some(_), _) => Some(Transition::Unload),
            (None, Some(target)) => Some(Transition::Load(target)),
            (None, None) => record.wants_disposal.then_some(Transition::Remove),
        }
    }
}

impl Shared {
    /// Changes the tables, then sets in motion each fiber that is no longer at its target.
    pub(crate) fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        self.change_among(.., change)
    }

    /// The same, for a change that can move the targets of only these fibers.
    fn change_among<T>(
        self: &Arc<Self>,
        affected: impl RangeBounds<FiberId>,
        change: impl FnOnce(&mut State) -> T,
    ) -> T {
        let mut state = self.state.lock();
        let value = change(&mut state);
        let resting = state.fibers.range(affected).filter(|(_, record)| !record.in_transition);
        let due: Vec<_> =
            resting.map(|(id, _)| *id).filter(|id| state.next_transition(*id).is_some()).collect();
        for fiber in due {
            state.fibers.entry(fiber).and_modify(|record| record.in_transition = true);
            tokio::spawn(self.clone().transition(fiber));
        }
        drop(state);
        self.changed.notify_waiters();
        value
    }

    /// Changes what other fibers' targets depend on: whether this one is active, or its realms.
    fn publish<T>(
        self: &Arc<Self>,
        fiber: FiberId,
        change: impl FnOnce(&mut Record) -> T,
    ) -> Option<T> {
        self.change(|state| state.fibers.get_mut(&fiber).map(change))
    }

    /// Changes anything else in a record.
    fn update<T>(
        self: &Arc<Self>,
        fiber: FiberId,
        change: impl FnOnce(&mut Record) -> T,
    ) -> Option<T> {
        self.change_among(fiber..=fiber, |state| state.fibers.get_mut(&fiber).map(change))
    }

    /// A transition is never cancelled. A change during it only moves the target of the next.
    async fn transition(self: Arc<Self>, fiber: FiberId) {
        let transition = self.state.lock().next_transition(fiber);
        match transition {
            Some(Transition::Load(epoch)) => self.load(fiber, epoch).await,
            Some(Transition::Unload) => self.unload(fiber).await,
            Some(Transition::Remove) => drop(self.change(|state| state.fibers.remove(&fiber))),
            None => {}
        }
        self.update(fiber, |record| record.in_transition = false);
    }

    async fn load(self: &Arc<Self>, fiber: FiberId, epoch: Epoch) {
        let prepared = self.change_among(fiber..=fiber, |state| {
            // A provider may have left since the target was read.
            state.target(fiber).filter(|target| *target == epoch)?;
            let services = state.fibers.get(&fiber)?.plugin.manifest.inject.iter();
            let injected = services
                .filter_map(|name| Some((name.clone(), state.slot(fiber, name)?.service.clone())))
                .collect();
            let record = state.fibers.get_mut(&fiber)?;
            let effects = Node::root(&record.row, self.reporter(&record.row));
            record.status = Status::Loading;
            record.wants_restart = false;
            record.epoch = Some(epoch);
            record.injected = injected;
            record.effects = Some(effects.clone());
            let port = LocalPort::handle(self.clone(), fiber, effects);
            let ctx = Context::new(port, &record.row, record.scope.clone());
            Some((record.plugin.apply.clone(), ctx, record.config.clone()))
        });
        let Some((apply, ctx, config)) = prepared else { return };
        match apply.call((ctx.clone(), config)).await {
            Ok(()) => drop(self.publish(fiber, |record| record.status = Status::Active)),
            Err(error) => {
                self.undo_effects(fiber).await;
                self.report(ctx.row(), crate::Fault::STARTING, error.clone());
                self.update(fiber, |record| {
                    (record.status, record.error) = (Status::Failed, Some(error))
                });
            }
        }
    }

    async fn unload(self: &Arc<Self>, fiber: FiberId) {
        self.undo_effects(fiber).await;
        self.update(fiber, |record| {
            (record.status, record.epoch, record.error) = (Status::Pending, None, None);
            std::mem::take(&mut record.injected)
        });
    }

    /// Dependents drain first, so that their disposers can still call this fiber's services.
    async fn undo_effects(self: &Arc<Self>, fiber: FiberId) {
        let effects = self.publish(fiber, |record| {
            record.status = Status::Unloading;
            record.effects.clone().inspect(|effects| effects.close())
        });
        self.until(|state| !state.is_draining(fiber)).await;
        if let Some(effects) = effects.flatten() {
            effects.dispose().await;
        }
        self.update(fiber, |record| record.effects.take());
    }

    pub(crate) async fn remove(self: &Arc<Self>, fiber: FiberId) {
        self.update(fiber, |record| record.wants_disposal = true);
        self.until(|state| !state.fibers.contains_key(&fiber)).await;
    }
}

pub(crate) struct LocalFiber {
    pub shared: Arc<Shared>,
    pub id: FiberId,
    /// The effect of its parent that removes it.
    pub effect: Arc<Node>,
}

#[async_trait]
impl Fiber for LocalFiber {
    async fn rest(&self) -> Result<Status> {
        let is_resting =
            |state: &State| state.fibers.get(&self.id).is_none_or(|it| !it.in_transition);
        self.shared.until(is_resting).await;
        match self.shared.state.lock().fibers.get(&self.id) {
            Some(record) => record.error.clone().map_or(Ok(record.status.clone()), Err),
            None => Ok(Status::Disposed),
        }
    }

    async fn update(&self, config: Value) -> Result<Status> {
        self.shared
            .update(self.id, |record| (record.config, record.wants_restart) = (config, true))
            .ok_or_else(|| Code::Disposed.error("the fiber has been disposed; mount it again"))?;
        self.rest().await
    }

    async fn rebind(&self, realms: Realms) -> Result<()> {
        self.shared.publish(self.id, |record| record.realms = realms);
        Ok(())
    }

    async fn dispose(&self) -> Result<()> {
        self.effect.dispose().await;
        Ok(())
    }
}
