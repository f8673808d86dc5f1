//! A plugin's way into the registry.

use std::sync::Arc;

use dashr_wire::{Callback, Cancel, Code, Error, Handle, Latch, Parcel, Result, Service, contain};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::port::Port;
use crate::{Fiber, Manifest, Mount, Plugin, Scope};

/// The owner of whatever is registered through it. Clones are cheap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    pub(crate) port: Handle<dyn Port>,
    row: Arc<str>,
    scope: Scope,
    order: i32,
}

/// A registration. Its owner undoes it in the end, so it need not be kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Effect(pub(crate) Callback<(), ()>);

impl Effect {
    /// Undoes it now. A second call joins the first.
    pub async fn dispose(&self) {
        if let Err(error) = self.0.call(()).await {
            tracing::warn!(%error, "an effect could not be reached");
        }
    }
}

impl Context {
    pub(crate) fn new(port: Handle<dyn Port>, row: &str, scope: Scope) -> Self {
        Self { port, row: row.into(), scope, order: 0 }
    }

    /// The id of the row that this context belongs to.
    pub fn row(&self) -> &str {
        &self.row
    }

    /// Whom its registrations apply to, and whom its events are about.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Where its registrations sort: lower first, then by row id. The default is 0.
    pub fn order(&self) -> i32 {
        self.order
    }

    /// The same owner in another scope.
    #[must_use]
    pub fn within(&self, scope: &Scope) -> Self {
        Self { scope: scope.clone(), ..self.clone() }
    }

    /// The same owner, with its listeners and table entries at another place in their order.
    #[must_use]
    pub fn ordered(&self, order: i32) -> Self {
        Self { order, ..self.clone() }
    }

    /// Offers a service until this context is disposed.
    pub async fn provide<S: Service + ?Sized>(&self, service: Arc<S>) -> Result<Effect> {
        self.port.provide(S::NAME, Parcel::new(Handle::new(service))).await
    }

    /// A service that this plugin, or one that mounted it, injects or provides.
    pub async fn service<S: Service + ?Sized>(&self) -> Result<Handle<S>> {
        self.port.injected(S::NAME).await?.open()
    }

    /// A service that may be absent. Its coming and going restarts nothing, so do not keep it.
    pub async fn optional<S: Service + ?Sized>(&self) -> Result<Option<Handle<S>>> {
        self.port.lookup(S::NAME).await?.map(Parcel::open).transpose()
    }

    /// Runs a plugin as a child of this context. It starts once its services have providers.
    pub async fn mount(&self, mount: Mount) -> Result<Handle<dyn Fiber>> {
        self.port.mount(mount, self.scope.clone()).await
    }

    /// Runs `setup` whenever a service that is not injected has a provider, and undoes its
    /// effects when that provider leaves. `setup` gets its own clone of `state` each time.
    pub async fn whenever<S, T, F>(
        &self,
        state: T,
        setup: fn(T, Self, Handle<S>) -> F,
    ) -> Result<Handle<dyn Fiber>>
    where
        S: Service + ?Sized,
        T: Clone + Send + Sync + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let order = self.order;
        let apply = Callback::with(state, move |state, (ctx, _): (Self, _)| async move {
            let service = ctx.service().await?;
            setup(state, ctx.ordered(order), service).await
        });
        let manifest = Manifest::new(format!("{} with {}", self.row, S::NAME), "");
        let plugin = Plugin::new(manifest.with_inject(vec![S::NAME.into()]), apply);
        self.mount(Mount::new(self.row(), plugin)).await
    }

    /// Runs `undo` when this context is disposed, or at once if that has begun, which is an error.
    pub async fn defer<F>(&self, label: impl Into<String>, undo: F) -> Result<Effect>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let undo = Mutex::new(Some(undo));
        let undo = Callback::new(move |()| {
            let undo = undo.lock().take();
            async move { undo.ok_or_else(|| Code::Disposed.error("already undone"))?.await }
        });
        self.port.defer(label.into(), undo).await
    }

    /// A context whose effects can be undone together, before this one's.
    pub async fn child(&self, label: impl Into<String>) -> Result<(Self, Effect)> {
        let (port, effect) = self.port.group(label.into(), None).await?;
        Ok((Self { port, ..self.clone() }, effect))
    }

    /// Makes several effects as one. If `setup` fails, those it made are undone.
    ///
    /// Disposal waits for `setup`, whose next registration fails.
    pub async fn effect<F>(
        &self,
        label: impl Into<String>,
        setup: impl FnOnce(Self) -> F,
    ) -> Result<Effect>
    where
        F: Future<Output = Result<()>>,
    {
        let set_up = Latch::new();
        let running = set_up.guard();
        let (port, effect) = self.port.group(label.into(), Some(set_up)).await?;
        let outcome = setup(Self { port, ..self.clone() }).await;
        drop(running);
        if outcome.is_err() {
            effect.dispose().await;
        }
        outcome.map(|()| effect)
    }

    /// Runs a task until it ends or this context is disposed. Its error is reported.
    pub async fn spawn<F>(&self, label: impl Into<String>, task: F) -> Result<Effect>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (label, stop, ended) = (label.into(), Cancel::new(), Latch::new());
        let running = ended.guard();
        let undo = {
            let stop = stop.clone();
            async move {
                stop.cancel();
                ended.wait().await;
                Ok(())
            }
        };
        // The task starts first, because a refused undo runs at once and waits for it.
        let (registered, effect) = tokio::sync::oneshot::channel::<Effect>();
        let (ctx, doing) = (self.clone(), format!("running `{label}`"));
        tokio::spawn(async move {
            let Ok(Ok(effect)) = stop.run(effect).await else { return };
            if let Ok(Err(error)) = stop.run(contain(task)).await {
                ctx.report(&doing, error).await;
            }
            drop(running);
            effect.dispose().await;
        });
        let effect = self.defer(format!("task {label}"), undo).await?;
        drop(registered.send(effect.clone()));
        Ok(effect)
    }

    /// Tells the host of an error that has no caller to return to.
    pub async fn report(&self, doing: &str, error: Error) {
        self.report_for(self.row(), doing, error).await;
    }

    pub(crate) async fn report_for(&self, row: &str, doing: &str, error: Error) {
        if let Err(error) = self.port.report(row, doing, error).await {
            tracing::warn!(%error, "an error could not be reported");
        }
    }
}
