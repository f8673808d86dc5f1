use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Callback, Code, Data, Error, Parcel, Result};

/// A trait whose methods can be called across the boundary. `#[service]` implements it.
pub trait Service: Send + Sync + 'static {
    /// The name by which plugins provide and inject it.
    const NAME: &'static str;

    /// Calls the method that a proxy asked for.
    #[doc(hidden)]
    fn dispatch(
        this: Arc<Self>,
        method: String,
        arguments: Parcel,
    ) -> BoxFuture<'static, Result<Parcel>>;

    /// An implementation that forwards each method to the dispatcher.
    #[doc(hidden)]
    fn proxy(dispatcher: Dispatcher) -> Arc<Self>;
}

/// A shared implementation of a [`Service`]: the object itself when linked, else a proxy for it.
pub struct Handle<S: Service + ?Sized>(Arc<S>);

/// What a [`Handle`] is on the other side of the boundary.
#[doc(hidden)]
#[derive(Clone, Serialize, Deserialize)]
pub struct Dispatcher(Callback<(String, Parcel), Parcel>);

impl Dispatcher {
    pub async fn call<A: Data, R: Data>(&self, method: &str, arguments: A) -> Result<R> {
        self.0.call((method.to_owned(), Parcel::new(arguments))).await?.open()
    }
}

/// The error of a call to a method that the provider lacks.
pub fn no_such_method(service: &str, method: &str) -> Error {
    Code::Unavailable
        .error(format!("the provider of `{service}` has no method `{method}`; upgrade that plugin"))
}

impl<S: Service + ?Sized> Handle<S> {
    /// Shares an implementation.
    pub fn new(service: Arc<S>) -> Self {
        Self(service)
    }
}

impl<S: Service + ?Sized> Deref for Handle<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.0
    }
}

impl<S: Service + ?Sized> Clone for Handle<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: Service + ?Sized> fmt::Debug for Handle<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Handle({})", S::NAME)
    }
}

impl<S: Service + ?Sized> Serialize for Handle<S> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        let dispatch = |this, (method, arguments)| S::dispatch(this, method, arguments);
        Dispatcher(Callback::with(self.0.clone(), dispatch)).serialize(serializer)
    }
}

impl<'de, S: Service + ?Sized> Deserialize<'de> for Handle<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Dispatcher::deserialize(deserializer).map(|dispatcher| Self(S::proxy(dispatcher)))
    }
}
