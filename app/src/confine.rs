//! The launcher as a supervisor.

pub fn run_if_asked() {}
