//! The registry's semantics, through its public interface.

#![allow(clippy::unwrap_used)]

mod effects;
mod events;
mod fibers;
mod property;
mod services;

use std::sync::Arc;

use dashr_macros::core_service as service;
use dashr_registry::{Context, Effect, Fault, Fiber, Manifest, Mount, Plugin, Registry};
use dashr_wire::__private::async_trait;
use dashr_wire::{Callback, Handle, Result};
use parking_lot::Mutex;
use serde_json::Value;

/// What happened, in order.
#[derive(Clone, Default)]
struct Trace(Arc<Mutex<Vec<String>>>);

impl Trace {
    fn note(&self, what: impl ToString) {
        self.0.lock().push(what.to_string());
    }

    /// What has happened since the last call.
    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }

    /// An effect whose undo is noted.
    async fn effect(&self, ctx: &Context, label: &str) -> Result<Effect> {
        let (trace, undone) = (self.clone(), format!("undo {label}"));
        ctx.defer(label, async move {
            trace.note(undone);
            Ok(())
        })
        .await
    }

    async fn until(&self, what: &str) {
        while !self.0.lock().iter().any(|noted| noted == what) {
            tokio::task::yield_now().await;
        }
    }
}

struct World {
    registry: Registry,
    root: Context,
    trace: Trace,
    faults: Arc<Mutex<Vec<Fault>>>,
}

impl World {
    fn new() -> Self {
        let faults = Arc::new(Mutex::new(Vec::new()));
        let heard = faults.clone();
        let registry = Registry::new(move |fault| heard.lock().push(fault));
        Self { root: registry.root(), registry, trace: Trace::default(), faults }
    }

    /// A plugin whose setup is given the trace.
    fn plugin<F>(
        &self,
        name: &str,
        inject: &[&str],
        setup: impl Fn(Context, Trace) -> F + Send + Sync + 'static,
    ) -> Mount
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let manifest =
            Manifest::new(name, "1").with_inject(inject.iter().map(|it| it.to_string()).collect());
        let apply = Callback::with(self.trace.clone(), move |trace, (ctx, _): (_, Value)| {
            setup(ctx, trace)
        });
        Mount::new(name, Plugin::new(manifest, apply))
    }

    /// A plugin that provides `greeter` under its own name.
    fn provider(&self, name: &str) -> Mount {
        self.plugin(name, &[], |ctx, _| async move { provide(&ctx, ctx.row()).await.map(drop) })
    }

    /// A plugin that notes whom it loads with, and when it unloads.
    fn consumer(&self, name: &str) -> Mount {
        self.plugin(name, &["greeter"], |ctx, trace| async move {
            trace.note(format!(
                "{} with {}",
                ctx.row(),
                ctx.service::<dyn Greeter>().await?.name().await?
            ));
            trace.effect(&ctx, ctx.row()).await.map(drop)
        })
    }

    /// Mounts a plugin and lets everything come to rest.
    async fn mount(&self, mount: Mount) -> Handle<dyn Fiber> {
        let fiber = self.root.mount(mount).await.unwrap();
        self.registry.settle().await;
        fiber
    }

    fn faults(&self) -> Vec<String> {
        self.faults.lock().iter().map(|fault| format!("{}: {}", fault.row, fault.error)).collect()
    }
}

#[service("greeter")]
trait Greeter {
    async fn name(&self) -> Result<String>;
    async fn remember(&self, ctx: &Context, label: &str) -> Result<Effect>;
}

struct Named(String);

#[async_trait]
impl Greeter for Named {
    async fn name(&self) -> Result<String> {
        Ok(self.0.clone())
    }

    async fn remember(&self, ctx: &Context, label: &str) -> Result<Effect> {
        ctx.defer(label, async { Ok(()) }).await
    }
}

async fn provide(ctx: &Context, name: &str) -> Result<Effect> {
    ctx.provide::<dyn Greeter>(Arc::new(Named(name.into()))).await
}

/// Lets every other task run as far as it can.
async fn pause() {
    for _ in 0..50 {
        tokio::task::yield_now().await;
    }
}
