//! The binary boundary between DASHR and a plugin library.
//!
//! Its layout is frozen, because abi_stable rejects an older library once either side has grown.
//! Three functions carry JSON frames, and everything else evolves inside those.

mod guest;
mod host;
mod layout;

use dashr_registry::Manifest;
use dashr_wire::Callback;
use serde::{Deserialize, Serialize};

pub use host::{Library, LoadError};

/// The version of the frames and of the registry's operations inside them. A core loads a library
/// of its own version or an older one.
pub const PROTOCOL: u32 = 1;

/// What a library says of itself before it is started.
#[derive(Serialize, Deserialize)]
struct Contents {
    protocol: u32,
    plugins: Vec<Manifest>,
}

/// The host's first call, which the library answers with its plugins.
#[derive(Clone, Serialize, Deserialize)]
struct Hello {
    /// The most verbose `tracing` level that the host shows.
    level: String,
    /// Takes a level and a line.
    log: Callback<(String, String), ()>,
}

#[doc(hidden)]
pub mod __private {
    pub use crate::guest::library;
    pub use crate::layout::FunctionsRef;
    pub use abi_stable::library::{
        __call_root_module_loader, CheckTypeLayout, LibHeader, RootModuleResult,
    };
}

/// Exports the plugins that a function returns, under the symbol that abi_stable looks for.
#[doc(hidden)]
#[macro_export]
macro_rules! export_plugins {
    ($plugins:path) => {
        const _: () = {
            use $crate::__private::*;

            extern "C" fn load() -> RootModuleResult {
                __call_root_module_loader(|| library($plugins))
            }

            #[allow(unsafe_code)]
            #[unsafe(export_name = "_1as_0lib_1header_0root_bmodule_bloader")]
            // SAFETY: `load` returns the type that the header is made for.
            static HEADER: LibHeader =
                unsafe { LibHeader::from_constructor::<FunctionsRef>(load, CheckTypeLayout::Yes) };
        };
    };
}
