use dashr_sdk::prelude::*;

use super::rows::{MAX_BYTES, MAX_LINE_BYTES};

/// Why a file cannot be imported.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("{0}; give the path of a session.jsonl or session.jsonl.zstd")]
    Unreadable(#[from] std::io::Error),
    #[error(
        "it is no dsh log, as its first line is not a session's header; dsh keeps its logs under \
         ~/.dsh/sessions"
    )]
    NoLog,
    #[error(
        "it is a log of DASHR, not of dsh; to move that session, copy its folder to \
         $DASHR_HOME/sessions"
    )]
    Ours,
    #[error("it has version {0} of dsh's format, and only 0 is known; try a newer dashr")]
    Version(Value),
    #[error("line {line} is damaged: {cause}. To keep what comes before, import a copy cut there")]
    Damaged { line: u64, cause: String },
    #[error(
        "line {0} is longer than {max} MiB; import a copy that is cut before it",
        max = MAX_LINE_BYTES >> 20
    )]
    LongLine(u64),
    #[error("it holds more than {max} GiB; import a copy that is cut short", max = MAX_BYTES >> 30)]
    TooLarge,
}

impl From<ImportError> for Error {
    fn from(error: ImportError) -> Self {
        Code::InvalidArgs.error(error.to_string())
    }
}
