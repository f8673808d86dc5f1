//! What goes to stderr, and which exit code an error has.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use dashr_sdk::Code;
use dashr_sdk::user::Notice;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The run failed: a provider, the disk, or a session that is in use or damaged.
pub const FAILED: u8 = 1;
/// The usage, a preset, a plugin or a lockfile is wrong.
pub const USAGE: u8 = 2;
/// A limit on steps, tokens, time or repeats was reached.
pub const LIMIT: u8 = 3;

/// Turns on the logs that `DASHR_LOG` asks for, and keeps panics from printing themselves.
pub fn install() {
    if let Ok(filter) = std::env::var("DASHR_LOG") {
        match filter.parse::<Targets>() {
            Ok(filter) => tracing_subscriber::fmt::layer()
                .with_writer(std::io::stderr)
                .with_filter(filter)
                .with_subscriber(tracing_subscriber::registry())
                .init(),
            Err(error) => line(format_args!("warning: DASHR_LOG is ignored: {error}")),
        }
    }
    // A plugin's panic comes back as the error of its call. One on the main thread ends us.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("{panic}");
        if std::thread::current().name() == Some("main") {
            let cause = panic.payload_as_str().unwrap_or("no message");
            line(format_args!(
                "error: dashr has a bug ({cause}); please report it with DASHR_LOG=error"
            ));
        }
    }));
}

/// Writes a line on stderr. Control characters in it are shown, and not obeyed.
pub fn line(text: impl Display) {
    // There is nowhere left to tell of a failure.
    drop(std::io::stderr().write_all(dashr_sdk::text::inert(&format!("{text}\n")).as_bytes()));
}

pub fn notice(notice: &Notice) {
    line(format_args!("{}{}", if notice.is_warning { "warning: " } else { "" }, notice.text));
}

/// Writes a line on stderr, unless it is empty.
pub fn remark(text: &str) {
    if !text.is_empty() {
        line(text);
    }
}

/// Asks a question on stderr, and says whether the next line of stdin is a yes.
pub fn confirm(question: &str) -> std::io::Result<bool> {
    line(format_args!("{question} [y/N]"));
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// A mistake in how the launcher was called.
pub fn usage(message: impl Into<String>) -> dashr_sdk::Error {
    Code::Config.error(message)
}

/// Shows an error, and returns its exit code. A closed stdout is no error.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if error.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    line(format_args!("error: {error:#}"));
    error.downcast_ref().map_or(FAILED, code_of).into()
}

/// The exit code of an error that kept a command from doing its work.
pub fn code_of(error: &dashr_sdk::Error) -> u8 {
    match error.code {
        Code::Config | Code::InvalidArgs | Code::NotFound | Code::Ambiguous => USAGE,
        _ => FAILED,
    }
}
