//! What may cross between plugins: serde data, a [`Callback`], a [`Cancel`] and an [`Error`].
//!
//! Between linked plugins a value is moved as it is. Between a host and a library it is JSON in
//! the frames of a [`Peer`]. Code that uses these types cannot tell the difference.

mod callback;
mod cancel;
mod error;
mod handle;
mod latch;
mod parcel;
mod peer;

pub use callback::{Callback, contain};
pub use cancel::{Cancel, CancelGuard};
pub use error::{Code, Error, Result};
pub use handle::{Dispatcher, Handle, Service};
pub use latch::{Latch, LatchGuard};
pub use parcel::{Data, Parcel};
pub use peer::Peer;

#[doc(hidden)]
pub mod __private {
    pub use crate::handle::no_such_method;
    pub use crate::{Dispatcher, Parcel, Result, Service};
    pub use async_trait::async_trait;
}
