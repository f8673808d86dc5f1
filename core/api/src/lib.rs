//! The definitions of DASHR's services, and their data.
//!
//! A provider and its consumers meet only here, so a preset can replace any provider.

pub mod agents;
pub mod commands;
pub mod host;
pub mod llm;
pub mod message;
pub mod prompt;
pub mod sandbox;
pub mod schema;
pub mod sessions;
pub mod tools;
pub mod user;
