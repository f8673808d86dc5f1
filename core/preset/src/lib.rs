//! From a YAML preset to mounted rows.
//!
//! A [`Preset`] is a chain of files merged into one, in which each value remembers where it was
//! written. Resolving it against a [`Catalog`] checks everything that can be checked without running
//! a plugin, and gives [`Row`]s. A [`Tree`] keeps a registry in step with such rows.
//!
//! Every mistake is a `CONFIG` error whose message shows the line.

mod config;
mod find;
mod layer;
mod merge;
mod node;
mod origin;
mod plain;
mod resolve;
mod schema;
pub mod secrets;
mod show;
mod tree;
mod variables;
mod wiring;
pub mod yaml;

pub use find::{Finder, Found};
pub use merge::{Preset, Setting};
pub use origin::suggest;
pub use resolve::{Catalog, Row};
pub use tree::Tree;
pub use variables::Variables;
