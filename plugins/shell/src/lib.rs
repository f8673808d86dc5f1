//! The `shell` service, and the tools for commands and jobs.

mod jobs;
mod local;
mod process;
mod tools;
