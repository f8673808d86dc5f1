use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::callback::Function;
use crate::{Code, Result};

/// A value that can cross the boundary.
pub trait Data: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Data for T {}

/// Some [`Data`] whose type is forgotten, so that the core can carry what it does not know.
///
/// It becomes JSON only when it crosses to a library or is opened as another type.
#[derive(Clone)]
pub struct Parcel(Arc<dyn Contents>);

/// JSON, with the callbacks that it refers to by position.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Encoded {
    pub value: Box<RawValue>,
    pub callbacks: Vec<Function>,
}

trait Contents: Any + Send + Sync {
    fn encode(&self) -> Result<Encoded>;
}

struct Typed<T>(T);

thread_local! {
    /// The callbacks of the value that this thread is encoding or decoding. Serde has no way to
    /// pass state to a field.
    static CALLBACKS: RefCell<Option<Vec<Function>>> = const { RefCell::new(None) };
}

impl Parcel {
    /// Wraps a value.
    pub fn new<T: Data>(value: T) -> Self {
        Self(Arc::new(Typed(value)))
    }

    /// Gets the value back, or reads it as any type of the same JSON shape.
    pub fn open<T: Data>(self) -> Result<T> {
        let contents: &dyn Any = &*self.0;
        if !contents.is::<Typed<T>>() {
            return self.encode()?.decode();
        }
        let contents: Arc<dyn Any + Send + Sync> = self.0;
        let typed =
            contents.downcast::<Typed<T>>().map_err(|_| Code::Failed.error("wrong type"))?;
        Ok(Arc::try_unwrap(typed).map_or_else(|shared| shared.0.clone(), |only| only.0))
    }

    pub(crate) fn encode(&self) -> Result<Encoded> {
        self.0.encode()
    }
}

impl Encoded {
    pub fn into_parcel(self) -> Parcel {
        Parcel(Arc::new(self))
    }

    fn decode<T: Data>(self) -> Result<T> {
        let (value, _) = with_callbacks(self.callbacks, || serde_json::from_str(self.value.get()));
        value.map_err(|error| {
            let expected = std::any::type_name::<T>();
            Code::InvalidArgs.error(format!("expected {expected} from the other plugin: {error}"))
        })
    }
}

impl Contents for Encoded {
    fn encode(&self) -> Result<Encoded> {
        Ok(self.clone())
    }
}

impl<T: Data> Contents for Typed<T> {
    fn encode(&self) -> Result<Encoded> {
        let (value, callbacks) =
            with_callbacks(Vec::new(), || serde_json::value::to_raw_value(&self.0));
        Ok(Encoded { value: value?, callbacks })
    }
}

fn with_callbacks<T>(callbacks: Vec<Function>, work: impl FnOnce() -> T) -> (T, Vec<Function>) {
    let outer = CALLBACKS.replace(Some(callbacks));
    let value = work();
    (value, CALLBACKS.replace(outer).unwrap_or_default())
}

impl Serialize for Function {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let position = CALLBACKS.with_borrow_mut(|callbacks| {
            let callbacks = callbacks.as_mut()?;
            callbacks.push(self.clone());
            Some(callbacks.len() - 1)
        });
        let stored = || serde::ser::Error::custom("a callback can be passed, but not stored");
        position.ok_or_else(stored)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Function {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let position = usize::deserialize(deserializer)?;
        CALLBACKS
            .with_borrow(|callbacks| callbacks.as_ref()?.get(position).cloned())
            .ok_or_else(|| serde::de::Error::custom("no such callback came with this value"))
    }
}

impl Serialize for Parcel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.encode().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Parcel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Encoded::deserialize(deserializer).map(Encoded::into_parcel)
    }
}

impl fmt::Debug for Parcel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Parcel")
    }
}
