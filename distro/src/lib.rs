//! What makes DASHR a distribution: the bundled plugins and presets, the store of added plugins,
//! markets, lockfiles, the scaffold for new plugins, and the check that they work together.

mod bundled;
pub mod check;
mod contents;
mod curated;
mod files;
mod git;
pub mod install;
mod kind;
mod library;
mod lockfile;
pub mod market;
mod npm;
mod pack;
mod plan;
mod python;
pub mod scaffold;
mod selection;
mod source;
mod stage;
mod store;
pub mod update;

pub use curated::{Available, available};
pub use dashr_credentials as credentials;
pub use dashr_mcp::account as mcp_account;
pub use dashr_preset::{Catalog, Finder};
pub use dashr_sandbox::supervise_if_asked;
pub use kind::Kind;
pub use library::Profile;
pub use lockfile::Lockfile;
pub use npm::DSH_RELEASE;
pub use plan::{Plan, PlannedRow, Tree, bundled_plugin, finder, plan};
pub use selection::{Override, Selection};
pub use source::Wanted;
pub use store::{Added, Store};

/// The `source` of a plugin that is linked into the launcher.
pub const BUNDLED: &str = "bundled";
/// The plugin of a row that is one MCP server.
pub const MCP_SERVER: &str = "mcp";
/// The plugin that has the root agent's answers fit the `schema` of its config.
pub const OUTPUT_SCHEMA: &str = "output-schema";
