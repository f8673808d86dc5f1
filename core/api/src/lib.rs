//! The definitions of DASHR's services, and their data.
//!
//! A provider and its consumers meet only here, so a preset can replace any provider.

pub mod agents;
pub mod checkpoints;
pub mod commands;
pub mod compaction;
pub mod credentials;
pub mod fs;
pub mod guard;
pub mod harness;
pub mod host;
pub mod images;
pub mod kernels;
pub mod llm;
pub mod message;
pub mod planning;
pub mod prompt;
pub mod sandbox;
pub mod schema;
pub mod sessions;
pub mod shell;
pub mod subagents;
pub mod tools;
pub mod user;
