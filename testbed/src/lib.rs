//! A scratch machine for tests, benchmarks and chaos runs: a home, a workspace, the real binary,
//! and a scripted model on loopback. Whatever goes wrong in here panics with the evidence.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod bed;
pub mod eval;
pub mod fuzz;
mod gate;
mod installs;
mod jupyter;
mod model;
mod npm;
mod process;
mod reply;
mod request;
mod scenario;

pub use bed::Bed;
pub use gate::Gate;
pub use jupyter::Jupyter;
pub use model::Model;
pub use nix::sys::signal::Signal;
pub use process::{Run, Running, descendants, eventually, is_alive};
pub use reply::{DONE, Reply, call, cell, error, raw, say};
pub use request::Request;
pub use scenario::{Scenario, script, team};
pub use serde_json::{Value, json};
