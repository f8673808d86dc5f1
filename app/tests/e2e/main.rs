//! The real binary, driven from outside. Only the model is scripted.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod agents;
mod branches;
mod bridges;
mod distro;
mod front;
mod kernel;
mod models;
mod mounted;
mod release;
mod remote;
mod sandbox;
mod setup;
mod sidecar;
mod undo;
mod web;
mod workbench;

use dashr_testbed::Bed;

/// A scratch machine for the binary that Cargo built, or for the one that `DASHR_BIN` names.
fn bed() -> Bed {
    Bed::new(std::env::var_os("DASHR_BIN").unwrap_or(env!("CARGO_BIN_EXE_dashr").into()))
}

/// Checks that a text holds each of the parts.
#[track_caller]
fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// Checks that a text holds none of the parts.
#[track_caller]
fn lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} should not be in:\n{text}");
    }
}
