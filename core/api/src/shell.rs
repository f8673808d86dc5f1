//! Shell commands and jobs.
