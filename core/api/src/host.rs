//! What the launcher knows and a plugin cannot find out for itself.

use std::collections::{BTreeMap, BTreeSet};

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

    /// What the person trusts in the workspace at this moment.
    #[later]
    async fn trust(&self) -> Result<Trust>;
}

/// What of a workspace may start programs or widen the rules. Each digest is a SHA-256 in hex.
#[data]
#[derive(Default, PartialEq)]
pub struct Trust {
    /// The digest of each such thing, as it was shown to the person.
    #[optional]
    pub digests: BTreeSet<String>,
    /// The workspace's scripts that those name, each with its digest then.
    #[optional]
    pub scripts: BTreeMap<Utf8PathBuf, String>,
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
