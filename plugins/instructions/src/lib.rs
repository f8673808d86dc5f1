//! AGENTS.md, skills, commands, agent files, packs, and the facts of the session.
//!
//! All of it reaches the model as messages, so that the system prompt is the same everywhere.

mod agent_files;
mod agents_md;
mod commands;
mod environment;
mod files;
mod imports;
mod pack;
mod skills;
