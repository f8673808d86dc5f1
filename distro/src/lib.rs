//! What makes DASHR a distribution: the bundled plugins and presets, the store of added plugins,
//! and lockfiles.

mod bundled;
mod files;
mod lockfile;
mod plan;
mod selection;
mod store;

pub use dashr_preset::{Catalog, Finder};
pub use lockfile::Lockfile;
pub use plan::{Plan, PlannedRow, Tree, finder, plan};
pub use selection::{Override, Selection};
pub use store::{Added, Store};

/// The `source` of a plugin that is linked into the launcher.
pub const BUNDLED: &str = "bundled";
