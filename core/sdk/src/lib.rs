//! Everything that a DASHR plugin needs.
//!
//! A plugin is an async function. It declares the services that it injects, passes its context to
//! each registration, and needs no teardown code: unmounting it undoes them all.
//!
//! ```
//! use dashr_sdk::prelude::*;
//! use dashr_sdk::tools::{Call, Tool, Tools};
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Args {
//!     /// The text to measure.
//!     text: String,
//! }
//!
//! /// Offers `count_words`.
//! #[plugin(name = "word-count", inject = [Tools])]
//! async fn word_count(ctx: Context) -> Result<()> {
//!     let tool = Tool::typed("count_words", "Counts the words of a text.", (), count);
//!     ctx.service::<dyn Tools>().await?.register(&ctx, tool).await?;
//!     Ok(())
//! }
//!
//! async fn count((): (), args: Args, _: Call) -> Result<usize> {
//!     Ok(args.text.split_whitespace().count())
//! }
//!
//! assert_eq!(dashr_sdk::linked()[0].manifest.inject, ["tools"]);
//! ```
//!
//! The same source runs linked into the launcher or as a library. A library calls [`export!`] once.

mod define;
#[cfg(feature = "http")]
pub mod http;
pub mod output;
pub mod search;
mod tap;
pub mod testkit;
pub mod text;

pub use dashr_api::*;
pub use dashr_macros::{plugin, service};
pub use dashr_registry::{
    Context, Effect, Event, Fiber, Manifest, Mount, Next, Plugin, Scope, Table, Waterfall,
};
pub use dashr_wire::__private::async_trait;
pub use dashr_wire::{
    Callback, Cancel, CancelGuard, Code, Data, Error, Handle, Latch, LatchGuard, Result, Service,
};
pub use define::linked;
pub use tap::Tap;

/// What nearly every plugin uses. The derives also need `serde` and `schemars` as dependencies.
pub mod prelude {
    pub use std::sync::Arc;

    pub use camino::{Utf8Path, Utf8PathBuf};
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};

    pub use crate::{
        Callback, Cancel, Code, Context, Effect, Error, Handle, Next, Result, Scope, async_trait,
        plugin,
    };
}

/// Offers every plugin of this crate to a launcher that loads it as a `cdylib`. Call it once.
#[macro_export]
macro_rules! export {
    () => {
        $crate::__private::export_plugins!($crate::linked);
    };
}

#[doc(hidden)]
pub mod __private {
    pub use crate::define::{Entry, NoConfig, define};
    pub use dashr_abi::export_plugins;
    pub use dashr_registry::Manifest;
    pub use dashr_wire::__private::*;
    pub use inventory;
}
