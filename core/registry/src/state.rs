//! The tables of one registry, and the questions that are asked of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use dashr_wire::{Error, Parcel};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use crate::ledger::{Node, Reporter};
use crate::port::Listener;
use crate::{Fault, Plugin, Realms, Status};

pub(crate) type FiberId = u64;

/// The owner of the root context. It has no record, and is always active.
pub(crate) const ROOT: FiberId = 0;

/// The provider of each service that a fiber injects, in the order of its manifest.
pub(crate) type Epoch = Vec<FiberId>;

pub(crate) struct Shared {
    pub state: Mutex<State>,
    pub changed: Notify,
    pub on_fault: Box<dyn Fn(Fault) + Send + Sync>,
}

#[derive(Default)]
pub(crate) struct State {
    last_id: u64,
    pub fibers: BTreeMap<FiberId, Record>,
    /// The slots of each service name, at most one in a realm.
    pub slots: HashMap<String, Vec<Slot>>,
    /// The listeners of each event, in the order in which they run.
    pub listeners: HashMap<String, Vec<Registered>>,
}

pub(crate) struct Record {
    pub row: String,
    pub parent: FiberId,
    pub plugin: Plugin,
    pub config: Value,
    pub realms: Realms,
    pub scope: crate::Scope,
    pub status: Status,
    pub error: Option<Error>,
    /// The providers that it was last loaded with, even if that failed.
    pub epoch: Option<Epoch>,
    /// Its injected services. It keeps them until its own unload has ended.
    pub injected: HashMap<String, Parcel>,
    pub effects: Option<Arc<Node>>,
    pub in_transition: bool,
    pub wants_restart: bool,
    pub wants_disposal: bool,
}

pub(crate) struct Slot {
    pub id: u64,
    pub provider: FiberId,
    pub service: Parcel,
}

pub(crate) struct Registered {
    pub id: u64,
    pub owner: FiberId,
    pub listener: Listener,
}

impl Shared {
    /// Waits until the tables satisfy a condition.
    pub async fn until(&self, condition: impl Fn(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition(&self.state.lock()) {
                return;
            }
            changed.await;
        }
    }

    pub fn report(&self, row: &str, doing: &str, error: Error) {
        (self.on_fault)(Fault { row: row.to_owned(), doing: doing.to_owned(), error });
    }

    pub fn reporter(self: &Arc<Self>, row: &str) -> Reporter {
        let (shared, row) = (Arc::downgrade(self), row.to_owned());
        Arc::new(move |label, error| {
            if let Some(shared) = shared.upgrade() {
                shared.report(&row, &format!("undoing `{label}`"), error);
            }
        })
    }
}

impl State {
    pub fn fresh_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// A fiber's record and then those of its ancestors.
    pub fn lineage(&self, fiber: FiberId) -> impl Iterator<Item = &Record> {
        std::iter::successors(self.fibers.get(&fiber), |record| self.fibers.get(&record.parent))
    }

    /// The realm in which a fiber resolves a service, unless it is the outermost.
    pub fn realm(&self, fiber: FiberId, service: &str) -> Option<&String> {
        self.lineage(fiber).find_map(|record| record.realms.get(service))
    }

    /// The slot that a fiber sees, whether or not its provider is active.
    pub fn slot(&self, fiber: FiberId, service: &str) -> Option<&Slot> {
        let realm = self.realm(fiber, service);
        self.slots.get(service)?.iter().find(|slot| self.realm(slot.provider, service) == realm)
    }

    /// The slot that a fiber sees, if it counts.
    pub fn active_slot(&self, fiber: FiberId, service: &str) -> Option<&Slot> {
        self.slot(fiber, service).filter(|slot| {
            let provider = self.fibers.get(&slot.provider);
            provider.is_none_or(|provider| provider.status == Status::Active)
        })
    }

    /// The providers that a fiber should be running with, or nothing if it should not run.
    pub fn target(&self, fiber: FiberId) -> Option<Epoch> {
        let record = self.fibers.get(&fiber).filter(|record| !record.wants_disposal)?;
        let needed = record.plugin.manifest.inject.iter();
        needed.map(|service| Some(self.active_slot(fiber, service)?.provider)).collect()
    }

    /// Whether any fiber is still letting go of a provider.
    pub fn is_draining(&self, provider: FiberId) -> bool {
        self.fibers.values().any(|record| {
            record.in_transition
                && record.epoch.as_ref().is_some_and(|epoch| epoch.contains(&provider))
        })
    }
}
