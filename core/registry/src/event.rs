//! Typed events, and the four ways to dispatch one.
//!
//! A dispatch reaches the listeners whose scope contains the dispatching context's. They run in
//! the order of [`Context::order`], then of row id, then of registration.

use std::sync::Arc;

use dashr_wire::{Callback, Code, Data, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::port::Listener;
use crate::{Context, Effect};

/// Something that listeners are told. Keep it small, as it is copied for each library.
pub trait Event: Data {
    /// The name by which emitters and listeners find each other.
    const NAME: &'static str;
    /// A service that it concerns. It then stays inside that service's realm.
    const ABOUT: Option<&'static str> = None;
    /// What a listener returns: `()`, or an `Option` for an event that is sent with `serial`.
    type Reply: Data;
}

/// An operation that listeners wrap, the first outermost.
pub trait Waterfall: Data {
    /// The name by which emitters and listeners find each other.
    const NAME: &'static str;
    /// A service that it concerns. It then stays inside that service's realm.
    const ABOUT: Option<&'static str> = None;
    /// The result of the operation.
    type Output: Data;
    /// What a listener may change. Only changes travel, so an older plugin drops no newer field.
    type Patch: Data;

    /// Applies a listener's changes.
    fn apply(&mut self, _patch: Self::Patch) {}
}

/// The rest of a waterfall. It may be run any number of times, or never.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Next<W: Waterfall>(Callback<Option<W::Patch>, W::Output>);

impl<W: Waterfall> Next<W> {
    /// Runs the inner listeners and the operation.
    pub async fn run(&self) -> Result<W::Output> {
        self.0.call(None).await
    }

    /// Runs them on a changed event.
    pub async fn run_with(&self, patch: W::Patch) -> Result<W::Output> {
        self.0.call(Some(patch)).await
    }
}

impl Context {
    /// Listens to an event. The listener gets its own clone of `state` each time.
    pub async fn on<E, S, F>(
        &self,
        state: S,
        listener: impl Fn(S, E) -> F + Send + Sync + 'static,
    ) -> Result<Effect>
    where
        E: Event,
        S: Clone + Send + Sync + 'static,
        F: Future<Output = Result<E::Reply>> + Send + 'static,
    {
        self.listen(E::NAME, Callback::with(state, listener).cast()).await
    }

    /// Listens to the next occurrence of an event only.
    pub async fn once<E, F>(&self, listener: impl FnOnce(E) -> F + Send + 'static) -> Result<Effect>
    where
        E: Event<Reply = ()>,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (ctx, effect) = self.child(format!("once {}", E::NAME)).await?;
        let unheard = Arc::new(Mutex::new(Some((listener, effect.clone()))));
        ctx.on(unheard, |unheard, event: E| async move {
            let Some((listener, effect)) = unheard.lock().take() else { return Ok(()) };
            effect.dispose().await;
            listener(event).await
        })
        .await?;
        Ok(effect)
    }

    /// Wraps an operation. The listener gets its own clone of `state` each time.
    pub async fn wrap<W, S, F>(
        &self,
        state: S,
        listener: impl Fn(S, W, Next<W>) -> F + Send + Sync + 'static,
    ) -> Result<Effect>
    where
        W: Waterfall,
        S: Clone + Send + Sync + 'static,
        F: Future<Output = Result<W::Output>> + Send + 'static,
    {
        let callback =
            Callback::with(state, move |state, (event, next)| listener(state, event, next));
        self.listen(W::NAME, callback.cast()).await
    }

    /// Tells each listener in turn. A listener's error is reported and stops nothing.
    pub async fn emit<E: Event<Reply = ()>>(&self, event: E) {
        let listeners = match self.listeners(E::NAME, E::ABOUT).await {
            Ok(listeners) => listeners,
            Err(error) => return self.report(&format!("emitting `{}`", E::NAME), error).await,
        };
        for listener in listeners {
            if let Err(error) = listener.callback.cast::<E, ()>().call(event.clone()).await {
                self.report_for(&listener.row, &format!("handling `{}`", E::NAME), error).await;
            }
        }
    }

    /// Tells all listeners at once, waits for all, and returns their failures together.
    pub async fn parallel<E: Event<Reply = ()>>(&self, event: E) -> Result<()> {
        let calls = self.listeners(E::NAME, E::ABOUT).await?.into_iter().map(|listener| {
            let event = event.clone();
            async move {
                let outcome = listener.callback.cast::<E, ()>().call(event).await;
                outcome.err().map(|error| error.context(listener.row))
            }
        });
        let mut failures: Vec<_> =
            futures::future::join_all(calls).await.into_iter().flatten().collect();
        if failures.len() > 1 {
            let messages: Vec<_> = failures.iter().map(|error| error.message.as_str()).collect();
            return Err(Code::Failed
                .error(messages.join("; "))
                .with_data(serde_json::to_value(&failures)?));
        }
        failures.pop().map_or(Ok(()), Err)
    }

    /// Asks each listener in turn, and returns the first answer or error.
    pub async fn serial<E: Event<Reply = Option<T>>, T: Data>(
        &self,
        event: E,
    ) -> Result<Option<T>> {
        for listener in self.listeners(E::NAME, E::ABOUT).await? {
            if let Some(answer) =
                listener.callback.cast::<E, Option<T>>().call(event.clone()).await?
            {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }

    /// Runs `operation` inside the listeners that wrap it.
    pub async fn waterfall<W: Waterfall>(
        &self,
        event: W,
        operation: Callback<W, W::Output>,
    ) -> Result<W::Output> {
        let listeners = self.listeners(W::NAME, W::ABOUT).await?;
        let chain = listeners.into_iter().rev().fold(operation, |inner, listener| {
            let listener = listener.callback.cast::<(W, Next<W>), W::Output>();
            Callback::with((inner, listener), |(inner, listener), event: W| async move {
                let next = Callback::with(
                    (inner, event.clone()),
                    |(inner, mut event), patch| async move {
                        if let Some(patch) = patch {
                            event.apply(patch);
                        }
                        inner.call(event).await
                    },
                );
                listener.call((event, Next(next))).await
            })
        });
        chain.call(event).await
    }

    async fn listen(&self, event: &str, callback: Callback<(), ()>) -> Result<Effect> {
        let (row, scope) = (self.row().to_owned(), self.scope().clone());
        self.port.listen(event, Listener { row, order: self.order(), scope, callback }).await
    }

    async fn listeners(&self, event: &str, about: Option<&str>) -> Result<Vec<Listener>> {
        self.port.listeners(event, self.scope(), about.map(str::to_owned)).await
    }
}
