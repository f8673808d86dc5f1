//! Shell commands and background jobs.
