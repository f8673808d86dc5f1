use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The result of any call between plugins.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The one error that crosses the boundary. Its message names the cause and then the remedy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The kind of failure, for programs.
    pub code: Code,
    /// What happened and what to do, for people and models.
    pub message: String,
    /// Details that a caller would otherwise have to parse from the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<Value>>,
}

/// The kind of an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum Code {
    /// The arguments are of the wrong shape or out of range.
    InvalidArgs,
    /// The thing named does not exist.
    NotFound,
    /// A search that had to match did not.
    NoMatch,
    /// Several things fit where one was needed.
    Ambiguous,
    /// Text was expected, and the content is binary.
    NotText,
    /// The input is past a stated limit of size.
    TooLarge,
    /// A policy or a person forbids the action.
    Denied,
    /// The caller has no right to act on the target.
    Unauthorized,
    /// A limit on steps, tokens, depth or time has been reached.
    Limit,
    /// The service, method or person is not there.
    Unavailable,
    /// Any other failure.
    Failed,
    /// The caller's [`Cancel`](crate::Cancel) fired.
    Cancelled,
    /// A flag, preset or lockfile is wrong, so trying again cannot help.
    Config,
    /// The same call may succeed later.
    Transient,
    /// A request does not fit the model's context window.
    Overflow,
    /// A plugin panicked.
    Panic,
    /// The context has been, or is being, disposed.
    Disposed,
    /// A service was read without being injected.
    Undeclared,
    /// The name is taken.
    Duplicate,
    /// The target has changed since the caller last saw it.
    Conflict,
    /// A code that this version does not know.
    #[serde(untagged)]
    Other(String),
}

impl Code {
    /// An error of this kind.
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into(), data: None }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Error {
    /// The error of an operation whose [`Cancel`](crate::Cancel) fired.
    pub fn cancelled() -> Self {
        Code::Cancelled.error("cancelled")
    }

    /// Attaches details.
    #[must_use]
    pub fn with_data(mut self, data: Value) -> Self {
        self.data = Some(Box::new(data));
        self
    }

    /// Says what was being done, in front of the message.
    #[must_use]
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.message = format!("{doing}: {}", self.message);
        self
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let code = match error.kind() {
            std::io::ErrorKind::NotFound => Code::NotFound,
            std::io::ErrorKind::PermissionDenied => Code::Denied,
            _ => Code::Failed,
        };
        code.error(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Code::Failed.error(error.to_string())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        error.try_into_panic().map_or_else(|_| Self::cancelled(), crate::callback::from_panic)
    }
}
