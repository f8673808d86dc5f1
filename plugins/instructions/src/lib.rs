//! AGENTS.md, skills, and the facts of the session.
//!
//! All of it reaches the model as messages, so that the system prompt is the same everywhere.

mod agents_md;
mod environment;
mod files;
mod skills;
