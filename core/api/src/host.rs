//! What the launcher knows and a plugin cannot find out for itself.

use camino::Utf8PathBuf;
use dashr_macros::{core_service as service, data};
use dashr_wire::Result;

/// The launcher. It provides this service before any row is mounted.
#[service("host")]
pub trait Host {
    /// Where things are.
    async fn paths(&self) -> Result<Paths>;

    /// A provider's key: from the environment variable, else as `dashr login` stored it.
    async fn key(&self, provider: &str, variable: &str) -> Result<Option<String>>;
}

/// Absolute paths. Only the workspace and the launcher are sure to exist.
#[data]
pub struct Paths {
    /// The folder that the agent works in, with symlinks resolved.
    pub workspace: Utf8PathBuf,
    /// `$DASHR_HOME`: what the user would miss.
    pub home: Utf8PathBuf,
    /// `$DASHR_CACHE`: what can be built again.
    pub cache: Utf8PathBuf,
    /// The `dashr` binary.
    pub launcher: Utf8PathBuf,
}
