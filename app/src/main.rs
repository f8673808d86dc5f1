//! The launcher: the command line, and the clients of a session that it starts.

mod acp;
mod cli;
mod commands;
mod diagnostics;
mod flags;
mod import;
mod launch;
mod mcp;
mod run;
mod stdout;
mod tui;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    // The sandbox starts this binary as the supervisor of each command, before any thread exists.
    dashr_distro::supervise_if_asked();
    let cli = cli::Cli::parse();
    diagnostics::install();
    dashr_host::raise_file_limit();
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(cli.run());
        // A thread that is blocked on stdin would hold up an orderly shutdown for ever.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| diagnostics::report(&error))
}
