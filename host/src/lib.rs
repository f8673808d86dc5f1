//! A running session, below every front end.
//!
//! A [`Host`] owns one root agent and the registry that it runs in. Front ends are its [`Client`]s:
//! they make [`protocol`] requests and draw updates, over a channel in the same process or over
//! the socket of a [`background`] session. Nothing here prints, or handles a signal.

#![allow(missing_docs, reason = "no crate but the SDK is published")]

pub mod background;
mod binding;
mod board;
mod choice;
mod client;
mod commands;
mod ending;
mod feed;
mod host;
mod launch;
mod launcher;
mod listing;
mod mode;
mod options;
pub mod pictures;
pub mod protocol;
mod questions;
mod relay;
mod requests;
mod settings;
pub mod setup;
mod slash;
mod socket;
mod state;
pub mod stored;

pub use binding::Binding;
pub use choice::{Choice, Flag};
pub use client::{Client, Updates};
pub use host::Host;
pub use launch::{Launch, service};
pub use launcher::{Launcher, Nobody, paths, raise_file_limit};
pub use listing::Listed;
pub use mode::Mode;
pub use options::{ModelChoice, Options, Resume};
pub use slash::command_in;

/// A mistake in what was asked for.
fn usage(message: impl Into<String>) -> dashr_sdk::Error {
    dashr_sdk::Code::Config.error(message)
}
