//! The operations behind a [`Context`](crate::Context).
//!
//! They form a service, so a plugin in a library reaches them as it reaches any other, while the
//! host keeps the only ledger of effects.

use std::sync::Arc;

use dashr_macros::core_service as service;
use dashr_wire::__private::async_trait;
use dashr_wire::{Callback, Code, Error, Handle, Latch, Parcel, Result};
use serde::{Deserialize, Serialize};

use crate::fiber::LocalFiber;
use crate::ledger::Node;
use crate::state::{FiberId, Record, Registered, Shared, Slot};
use crate::{Effect, Fiber, Mount, Scope};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Listener {
    pub row: String,
    pub order: i32,
    pub scope: Scope,
    /// The event's type knows the real signature.
    pub callback: Callback<(), ()>,
}

#[service("port")]
pub(crate) trait Port {
    async fn defer(&self, label: String, undo: Callback<(), ()>) -> Result<Effect>;
    async fn group(
        &self,
        label: String,
        set_up: Option<Latch>,
    ) -> Result<(Handle<dyn Port>, Effect)>;
    async fn provide(&self, name: &str, service: Parcel) -> Result<Effect>;
    async fn injected(&self, name: &str) -> Result<Parcel>;
    async fn lookup(&self, name: &str) -> Result<Option<Parcel>>;
    async fn listen(&self, event: &str, listener: Listener) -> Result<Effect>;
    async fn listeners(
        &self,
        event: &str,
        scope: &Scope,
        about: Option<String>,
    ) -> Result<Vec<Listener>>;
    async fn mount(&self, mount: Mount, scope: Scope) -> Result<Handle<dyn Fiber>>;
    async fn report(&self, row: &str, doing: &str, error: Error) -> Result<()>;
}

pub(crate) struct LocalPort {
    shared: Arc<Shared>,
    fiber: FiberId,
    owner: Arc<Node>,
}

impl LocalPort {
    pub fn handle(shared: Arc<Shared>, fiber: FiberId, owner: Arc<Node>) -> Handle<dyn Port> {
        Handle::new(Arc::new(Self { shared, fiber, owner }))
    }
}

fn effect_of(node: Arc<Node>) -> Effect {
    Effect(Callback::with(node, |node, ()| async move {
        node.dispose().await;
        Ok(())
    }))
}

#[async_trait]
impl Port for LocalPort {
    async fn defer(&self, label: String, undo: Callback<(), ()>) -> Result<Effect> {
        self.owner.add_effect(label, undo).await.map(effect_of)
    }

    async fn group(
        &self,
        label: String,
        set_up: Option<Latch>,
    ) -> Result<(Handle<dyn Port>, Effect)> {
        let node = self.owner.add_group(label, set_up)?;
        Ok((Self::handle(self.shared.clone(), self.fiber, node.clone()), effect_of(node)))
    }

    async fn provide(&self, name: &str, service: Parcel) -> Result<Effect> {
        self.owner.check_open()?;
        let provider = self.fiber;
        let id = self.shared.change(|state| {
            if let Some(slot) = state.slot(provider, name) {
                let holder = state.fibers.get(&slot.provider).map_or("the host", |it| &it.row);
                return Err(Code::Duplicate.error(format!(
                    "the service `{name}` is already provided by `{holder}`; disable one of the \
                     two rows, or isolate the service in a group"
                )));
            }
            let id = state.fresh_id();
            state.slots.entry(name.to_owned()).or_default().push(Slot { id, provider, service });
            Ok(id)
        })?;
        let state = (self.shared.clone(), name.to_owned());
        let withdraw = Callback::with(state, move |(shared, name), ()| async move {
            let withdrawn: Vec<Slot> = shared.change(|state| {
                state.slots.entry(name).or_default().extract_if(.., |slot| slot.id == id).collect()
            });
            shared.until(|state| !state.is_draining(provider)).await;
            drop(withdrawn);
            Ok(())
        });
        self.defer(format!("service {name}"), withdraw).await
    }

    async fn injected(&self, name: &str) -> Result<Parcel> {
        self.owner.check_alive()?;
        let state = self.shared.state.lock();
        let realm = state.realm(self.fiber, name);
        let slot = state.slot(self.fiber, name);
        let mut fiber = self.fiber;
        // A child reads what its ancestors inject or provide, within the same realm.
        while state.realm(fiber, name) == realm {
            let record = state.fibers.get(&fiber);
            let provided = slot.filter(|slot| slot.provider == fiber).map(|slot| &slot.service);
            if let Some(service) = record.and_then(|it| it.injected.get(name)).or(provided) {
                return Ok(service.clone());
            }
            let Some(record) = record else { break };
            fiber = record.parent;
        }
        Err(Code::Undeclared.error(format!(
            "the service `{name}` is not injected; add it to the plugin's `inject`"
        )))
    }

    async fn lookup(&self, name: &str) -> Result<Option<Parcel>> {
        self.owner.check_alive()?;
        Ok(self.shared.state.lock().active_slot(self.fiber, name).map(|slot| slot.service.clone()))
    }

    async fn listen(&self, event: &str, listener: Listener) -> Result<Effect> {
        self.owner.check_open()?;
        let id = {
            let mut state = self.shared.state.lock();
            let id = state.fresh_id();
            let listeners = state.listeners.entry(event.to_owned()).or_default();
            let place = listeners.partition_point(|other| {
                (other.listener.order, &other.listener.row) <= (listener.order, &listener.row)
            });
            listeners.insert(place, Registered { id, owner: self.fiber, listener });
            id
        };
        let state = (self.shared.clone(), event.to_owned());
        let remove = Callback::with(state, move |(shared, event), ()| async move {
            let removed: Vec<Registered> = {
                let mut state = shared.state.lock();
                state.listeners.entry(event).or_default().extract_if(.., |it| it.id == id).collect()
            };
            drop(removed);
            Ok(())
        });
        self.defer(format!("listener {event}"), remove).await
    }

    async fn listeners(
        &self,
        event: &str,
        scope: &Scope,
        about: Option<String>,
    ) -> Result<Vec<Listener>> {
        let state = self.shared.state.lock();
        let realm_of = |fiber| about.as_ref().and_then(|service| state.realm(fiber, service));
        let hears = |it: &&Registered| {
            it.listener.scope.contains(scope) && realm_of(it.owner) == realm_of(self.fiber)
        };
        let all = state.listeners.get(event).into_iter().flatten();
        Ok(all.filter(hears).map(|it| it.listener.clone()).collect())
    }

    async fn mount(&self, mount: Mount, scope: Scope) -> Result<Handle<dyn Fiber>> {
        self.owner.check_open()?;
        let label = format!("plugin {}", mount.id);
        let id = self.shared.change(|state| {
            let id = state.fresh_id();
            state.fibers.insert(id, Record::new(self.fiber, scope, mount));
            id
        });
        let remove = Callback::with(self.shared.clone(), move |shared, ()| async move {
            shared.remove(id).await;
            Ok(())
        });
        let effect = self.owner.add_effect(label, remove).await?;
        Ok(Handle::new(Arc::new(LocalFiber { shared: self.shared.clone(), id, effect })))
    }

    async fn report(&self, row: &str, doing: &str, error: Error) -> Result<()> {
        self.shared.report(row, doing, error);
        Ok(())
    }
}
