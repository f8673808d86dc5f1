//! A registry of services, with effects that can all be undone.
//!
//! A [`Plugin`] is mounted as a *fiber*, which runs while the services that it injects have
//! providers. Through its [`Context`] it provides services, listens to events and starts tasks.
//! Each of those is an [`Effect`] that the fiber owns, so unmounting leaves nothing behind.
//!
//! The registry knows nothing of what its plugins are for.

mod context;
mod event;
mod fiber;
mod ledger;
mod plugin;
mod port;
mod registry;
mod scope;
mod state;

pub use context::{Context, Effect};
pub use event::{Event, Next, Waterfall};
pub use ledger::EffectTree;
pub use plugin::{Fiber, Manifest, Mount, Plugin, Realms, Status};
pub use registry::{Fault, FiberInfo, Registry};
pub use scope::{Scope, Table};
