use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::{Code, Data, Error, Parcel, Result};

/// An async function that can be handed to another plugin, linked or not.
///
/// Dropping the future of a call stops the call. Dropping the last clone releases the function.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Callback<A, R> {
    pub(crate) function: Function,
    #[serde(skip)]
    signature: PhantomData<fn(A) -> R>,
}

/// A callback whose signature is forgotten.
#[derive(Clone)]
pub(crate) struct Function(pub Arc<DynFunction>);

type DynFunction = dyn Fn(Parcel) -> BoxFuture<'static, Result<Parcel>> + Send + Sync;

impl<A: Data, R: Data> Callback<A, R> {
    /// Wraps a function.
    pub fn new<F>(function: impl Fn(A) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<R>> + Send + 'static,
    {
        Self::from_function(Function(Arc::new(move |argument| match argument.open() {
            Ok(argument) => function(argument).map(|result| result.map(Parcel::new)).boxed(),
            Err(error) => std::future::ready(Err(error)).boxed(),
        })))
    }

    /// Wraps a function that gets its own clone of `state` at each call.
    pub fn with<S, F>(state: S, function: impl Fn(S, A) -> F + Send + Sync + 'static) -> Self
    where
        S: Clone + Send + Sync + 'static,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        Self::new(move |argument| function(state.clone(), argument))
    }

    /// Calls the function. A panic in it comes back as an error.
    pub async fn call(&self, argument: A) -> Result<R> {
        self.function.call(Parcel::new(argument)).await?.open()
    }

    /// The same function under another signature, which is checked at each call.
    pub fn cast<B: Data, S: Data>(self) -> Callback<B, S> {
        Callback::from_function(self.function)
    }

    pub(crate) fn from_function(function: Function) -> Self {
        Self { function, signature: PhantomData }
    }
}

impl Function {
    pub async fn call(&self, argument: Parcel) -> Result<Parcel> {
        contain(async { (self.0)(argument).await }).await
    }
}

/// Runs a future, and turns a panic in it into an error.
pub async fn contain<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(future).catch_unwind().await.unwrap_or_else(|panic| Err(from_panic(panic)))
}

pub(crate) fn from_panic(panic: Box<dyn Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Code::Panic.error(format!("a plugin panicked ({text}); report this to its author"))
}

impl<A, R> Clone for Callback<A, R> {
    fn clone(&self) -> Self {
        Self { function: self.function.clone(), signature: PhantomData }
    }
}

impl<A, R> fmt::Debug for Callback<A, R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Callback")
    }
}
