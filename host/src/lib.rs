//! A running session, below every front end.

#![allow(missing_docs, reason = "no crate but the SDK is published")]

mod binding;
mod choice;
mod launch;
mod launcher;

pub use binding::Binding;
pub use choice::{Choice, Flag};
pub use launch::{Launch, Mounted, service};
pub use launcher::{Launcher, Nobody, paths, raise_file_limit};

/// A mistake in what was asked for.
fn usage(message: impl Into<String>) -> dashr_sdk::Error {
    dashr_sdk::Code::Config.error(message)
}
