use dashr_sdk::prelude::*;

/// Why a session cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("there is no session `{0}`; `dashr session list` shows those that exist")]
    Unknown(String),
    #[error("`{prefix}` starts the ids of several sessions ({}); give more of it", ids.join(", "))]
    Ambiguous { prefix: String, ids: Vec<String> },
    #[error(
        "the session {0} is in use by another dashr; join it with `dashr attach {0}`, end it with `dashr stop {0}`, or copy it with `dashr session fork {0}`"
    )]
    InUse(String),
    #[error(
        "{path} is damaged at line {line}: {cause}. The file is unchanged; mend that line, or cut the file before it"
    )]
    Damaged { path: Utf8PathBuf, line: usize, cause: String },
    #[error(
        "{path} has format version {version}, which is newer than this dashr reads; upgrade dashr"
    )]
    TooNew { path: Utf8PathBuf, version: u32 },
    #[error("cannot read {path}: {source}")]
    Read { path: Utf8PathBuf, source: std::io::Error },
    #[error("cannot write {path}: {source}; {}", remedy(source))]
    Write { path: Utf8PathBuf, source: std::io::Error },
    #[error("the session {0} is not open for writing")]
    Closed(String),
}

impl LogError {
    pub fn reading(path: &Utf8Path) -> impl Fn(std::io::Error) -> Self {
        move |source| Self::Read { path: path.to_owned(), source }
    }

    pub fn writing(path: &Utf8Path) -> impl Fn(std::io::Error) -> Self {
        move |source| Self::Write { path: path.to_owned(), source }
    }
}

fn remedy(error: &std::io::Error) -> &'static str {
    use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => {
            "free some disk space, then resume the session"
        }
        _ => "set DASHR_HOME to a folder that you can write to",
    }
}

impl From<LogError> for Error {
    fn from(error: LogError) -> Self {
        let code = match error {
            LogError::Unknown(_) => Code::NotFound,
            LogError::Ambiguous { .. } => Code::Ambiguous,
            _ => Code::Failed,
        };
        code.error(error.to_string())
    }
}
