//! The host's view: the root context, and what is running under it.

use std::fmt;
use std::sync::Arc;

use dashr_wire::Error;

use crate::ledger::Node;
use crate::port::LocalPort;
use crate::state::{ROOT, Shared};
use crate::{Context, EffectTree, Scope, Status};

const ROOT_ROW: &str = "host";

/// One tree of fibers with its services and listeners. Clones share it.
#[derive(Clone)]
pub struct Registry {
    shared: Arc<Shared>,
    effects: Arc<Node>,
}

/// An error that was contained: in a setup, a disposer, a listener or a task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// The row at fault.
    pub row: String,
    /// What it was doing.
    pub doing: String,
    /// What went wrong.
    pub error: Error,
}

/// A fiber as it is at one moment.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FiberInfo {
    /// Its row's id.
    pub row: String,
    /// Its plugin's name.
    pub plugin: String,
    /// Where it is in its life.
    pub status: Status,
    /// The services that it injects and that have no active provider.
    pub missing: Vec<String>,
    /// Why its setup failed.
    pub error: Option<Error>,
    /// What it has registered.
    pub effects: Vec<EffectTree>,
}

impl Registry {
    /// An empty registry that tells `on_fault` of each error that it contains.
    pub fn new(on_fault: impl Fn(Fault) + Send + Sync + 'static) -> Self {
        let on_fault = Box::new(on_fault);
        let shared =
            Arc::new(Shared { state: Default::default(), changed: Default::default(), on_fault });
        Self { effects: Node::root(ROOT_ROW, shared.reporter(ROOT_ROW)), shared }
    }

    /// The context that owns everything else.
    pub fn root(&self) -> Context {
        let port = LocalPort::handle(self.shared.clone(), ROOT, self.effects.clone());
        Context::new(port, ROOT_ROW, Scope::default())
    }

    /// Waits until every fiber rests. Pending counts as rest, so look at [`Self::fibers`] next.
    pub async fn settle(&self) {
        self.shared.until(|state| state.fibers.values().all(|record| !record.in_transition)).await;
    }

    /// Every fiber, oldest first.
    pub fn fibers(&self) -> Vec<FiberInfo> {
        let state = self.shared.state.lock();
        let describe = |(id, record): (&u64, &crate::state::Record)| {
            let manifest = &record.plugin.manifest;
            let missing =
                manifest.inject.iter().filter(|name| state.active_slot(*id, name).is_none());
            FiberInfo {
                row: record.row.clone(),
                plugin: manifest.name.clone(),
                status: record.status.clone(),
                missing: missing.cloned().collect(),
                error: record.error.clone(),
                effects: record.effects.as_ref().map(|node| node.effects()).unwrap_or_default(),
            }
        };
        state.fibers.iter().map(describe).collect()
    }

    /// The effects of the root context.
    pub fn effects(&self) -> Vec<EffectTree> {
        self.effects.effects()
    }

    /// One sorted line for each service and listener, with the row that owns it.
    pub fn registrations(&self) -> Vec<String> {
        let state = self.shared.state.lock();
        let row = |fiber| state.fibers.get(&fiber).map_or(ROOT_ROW, |record| &record.row);
        let mut lines = Vec::new();
        for (name, slots) in &state.slots {
            lines
                .extend(slots.iter().map(|slot| format!("{} provides {name}", row(slot.provider))));
        }
        for (name, listeners) in &state.listeners {
            lines.extend(
                listeners.iter().map(|it| format!("{} listens to {name}", it.listener.row)),
            );
        }
        lines.sort();
        lines
    }

    /// Undoes everything, newest first. The registry can be used again afterwards.
    pub async fn clear(&self) {
        self.effects.dispose_children().await;
    }
}

impl Fault {
    /// What [`Self::doing`] is when a setup fails.
    pub const STARTING: &'static str = "starting";
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}` failed while {}: {}", self.row, self.doing, self.error)
    }
}
