//! What the plugin tells a supervisor. Both are the same binary, so this is no stable format.

use dashr_sdk::prelude::*;

use crate::lifeline::Address;

/// The launcher's first argument when it is to supervise.
pub const ARGUMENT: &str = "--supervise";
/// Holds the plan. In the arguments, the command would make `pgrep -f` find its own supervisors.
pub const VARIABLE: &str = "DASHR_SUPERVISE";

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub program: String,
    pub args: Vec<String>,
    /// When this is cut, everything ends.
    pub lifeline: Address,
    /// When this is cut, whatever the command has left behind ends.
    pub leftovers: Address,
    /// Removed if the launcher dies and cannot do so itself.
    pub scratch: Option<Utf8PathBuf>,
    pub rules: Option<Rules>,
}

/// What Landlock is to enforce.
#[derive(Serialize, Deserialize)]
pub struct Rules {
    pub abi: u32,
    pub network: bool,
    /// Absent with full access.
    pub files: Option<Files>,
}

/// Every path is absolute, and has no symlink before its last part.
#[derive(Serialize, Deserialize)]
pub struct Files {
    /// Writable, except for the protected paths inside them.
    pub writable: Vec<Utf8PathBuf>,
    pub protected: Vec<Utf8PathBuf>,
    /// Not even readable.
    pub secret: Vec<Utf8PathBuf>,
    /// Whether root is to keep its right to other users' files, as the workspace is another's.
    pub foreign_workspace: bool,
}
