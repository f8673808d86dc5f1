//! The frozen types. abi_stable compares names as well as layouts, so nothing here may change.

#![allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks)]

use abi_stable::library::RootModule;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::RString;
use abi_stable::{StableAbi, declare_root_module_statics};

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = FunctionsRef)))]
pub struct Functions {
    /// JSON that lists the library's plugins and their needs.
    pub manifest: extern "C" fn() -> RString,
    /// Starts the library's runtime. It is called once, and returns an error message or nothing.
    pub open: extern "C" fn(Outlet) -> RString,
    /// Queues a frame and returns.
    #[sabi(last_prefix_field)]
    pub receive: extern "C" fn(RString),
}

/// Where a library sends its frames. `token` tells the host which library they are from.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct Outlet {
    pub token: usize,
    pub send: extern "C" fn(usize, RString),
}

impl RootModule for FunctionsRef {
    declare_root_module_statics! {FunctionsRef}
    const BASE_NAME: &'static str = "dashr_plugin";
    const NAME: &'static str = "dashr_plugin";
    const VERSION_STRINGS: VersionStrings = VersionStrings::new("1.0.0");
}
