//! The `fs` service on the local disk, and the tools that use it.

mod local;
mod tools;
