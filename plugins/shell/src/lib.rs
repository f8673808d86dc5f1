//! The `shell` service, and the tools for commands and jobs.

mod commands;
mod jobs;
mod local;
mod process;
mod tools;
