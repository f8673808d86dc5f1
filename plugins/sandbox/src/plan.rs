//! What the plugin tells a supervisor. Both are the same binary, so this is no stable format.

use std::net::SocketAddr;

use dashr_sdk::prelude::*;

use crate::enforcement::Enforcement;
use crate::stop_pipe;

/// The launcher's first argument when it is to supervise.
pub const ARGUMENT: &str = "--supervise";
/// Holds the plan. In the arguments, the command would make `pgrep -f` find its own supervisors.
pub const VARIABLE: &str = "DASHR_SUPERVISE";
/// What a supervisor that fails prints before the cause.
pub const COMPLAINT: &str = "dashr: the sandbox could not start the command: ";
/// The folder in a mount's layer that has what was written.
pub const UPPER: &str = "upper";

#[derive(Serialize, Deserialize)]
pub enum Plan {
    /// Stand for one command.
    Wrapper(WrapperPlan),
    /// Start the confined commands of a session.
    Server(ServerPlan),
    /// Make the namespaces of a [`CopyPlan`].
    Copy,
    /// Follow a [`CoverPlan`].
    Cover,
    /// Read these pipes to their ends, from when the sandbox closes.
    Reader { stop: stop_pipe::Address, pipes: Vec<String> },
}

#[derive(Serialize, Deserialize)]
pub struct WrapperPlan {
    pub program: Program,
    /// Says when whatever the command has left behind must end.
    pub leftovers: stop_pipe::Address,
    pub route: Route,
}

#[derive(Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    pub args: Vec<String>,
    /// A folder of the private view, in which the wrapper itself could not start.
    pub cwd: Option<Utf8PathBuf>,
    /// The user and the mount namespace of the copy of the workspace that it runs in.
    pub namespaces: Vec<Utf8PathBuf>,
    /// Whether it lives on when processes are kept.
    pub may_stay: bool,
    /// Where orphans cannot be adopted, the variable by which its keeper knows them.
    pub mark: Option<String>,
    /// On top of the server's.
    pub rules: Rules,
}

/// Who starts a command.
#[derive(Serialize, Deserialize)]
pub enum Route {
    Direct(Lifetime),
    Server(Door),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Lifetime {
    /// Says when everything must end.
    pub stop: stop_pipe::Address,
    /// Removed if the launcher dies and cannot do so itself.
    pub temporary: Option<Utf8PathBuf>,
}

/// Where the server takes requests.
#[derive(Clone, Serialize, Deserialize)]
pub struct Door {
    /// The name of an abstract socket, which anyone can see.
    pub name: String,
    pub token: String,
}

#[derive(Serialize, Deserialize)]
pub struct ServerPlan {
    pub door: Door,
    pub lifetime: Lifetime,
    /// The private view, outermost first. With no mounts there is none.
    pub view: Vec<Mount>,
    /// Whether root must stay root, which in a user namespace has no right to others' files.
    pub needs_root: bool,
    /// A real folder that no command can reach, for what covers hidden files.
    pub covers: Utf8PathBuf,
    /// With any, commands have a network of their own, in which the launcher listens on these.
    pub listeners: Vec<SocketAddr>,
    /// What all of its commands are confined by together.
    pub rules: Rules,
}

/// The files that the view is to hide now, besides DASHR's own.
#[derive(Default, Serialize, Deserialize)]
pub struct Hidden {
    pub paths: Vec<Utf8PathBuf>,
    /// The folders above them that commands could move, which would give the files other names.
    pub pinned: Vec<Utf8PathBuf>,
}

/// What a process is to be confined by. The default is nothing.
#[derive(Default, Serialize, Deserialize)]
pub struct Rules {
    pub enforcement: Enforcement,
    pub is_offline: bool,
    /// Whether signals and abstract sockets reach only the processes under these rules.
    pub is_scoped: bool,
    pub files: Option<Files>,
}

/// Every path is absolute, and has no symlink before its last part.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Files {
    /// Writable, except for the protected paths inside them.
    pub writable: Vec<Utf8PathBuf>,
    /// Writable, but the sockets that other programs have there stay out of reach.
    pub shared: Vec<Utf8PathBuf>,
    /// Folders for copies of the workspace. One that is mounted elsewhere needs a rule of its own.
    pub copies: Vec<Utf8PathBuf>,
    pub protected: Vec<Utf8PathBuf>,
    /// Not even readable.
    pub hidden: Vec<Utf8PathBuf>,
    /// Sockets that can be reached, or folders of them.
    pub sockets: Vec<Utf8PathBuf>,
    /// Whether root is to keep its right to other users' files, as the workspace is another's.
    pub foreign_workspace: bool,
}

/// How a copy of the workspace is put in its place.
#[derive(Serialize, Deserialize)]
pub struct CopyPlan {
    /// The namespaces to start from.
    pub origin: Vec<Utf8PathBuf>,
    /// The user namespace of the copy that it is a copy of, whose kernels must be able to join it.
    pub owner: Option<Utf8PathBuf>,
    pub is_for_the_unprivileged: bool,
    /// The folder that holds `files` and the layers.
    pub copies: Utf8PathBuf,
    pub files: Utf8PathBuf,
    pub workspace: Utf8PathBuf,
    pub borrowed: Vec<Borrowed>,
}

/// What to hide in a copy's namespaces, which a refresh of the view does not reach.
#[derive(Serialize, Deserialize)]
pub struct CoverPlan {
    pub namespaces: Vec<Utf8PathBuf>,
    /// The view's folder of covers.
    pub covers: Utf8PathBuf,
    pub hidden: Hidden,
}

/// A folder that shows another and keeps its changes to itself, or a file that is read-only.
#[derive(Clone, Serialize, Deserialize)]
pub struct Borrowed {
    pub path: Utf8PathBuf,
    pub layer: Utf8PathBuf,
    /// What the copies above it have changed, and last the real thing.
    pub below: Vec<Utf8PathBuf>,
}

/// One difference between the private view and the real files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mount {
    pub path: Utf8PathBuf,
    pub kind: MountKind,
    /// A real folder of its own, which no command can reach, for what it must store.
    pub layer: Utf8PathBuf,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum MountKind {
    /// The real folder, with changes going to the layer.
    CopyOnWrite,
    /// New entries and changes to hidden folders go to the layer, and all else is read-only.
    Home,
    /// What is really there.
    Real { is_writable: bool },
    /// The real folder, read-only and without these entries, even if they are made later.
    Without(Vec<String>),
    /// Something empty that cannot be read.
    Covered,
    /// A copy of a folder's files that belongs to the user.
    Owned,
}

impl Files {
    /// Whether Landlock's rules for these hold for a whole session. It grants a folder that has an
    /// exception inside it entry by entry, and that must be done afresh for each command.
    pub fn are_lasting(&self) -> bool {
        let has_exception = |root| self.protected.iter().any(|own| own.starts_with(root));
        self.hidden.is_empty() && !self.writable.iter().any(has_exception)
    }
}

impl MountKind {
    /// Whether what is written there is not what the user sees.
    pub fn is_private(&self) -> bool {
        matches!(self, Self::CopyOnWrite | Self::Home)
    }
}

/// Whether a path or a name is this one, or one like `NAME.new` that may be renamed over it.
#[cfg(target_os = "linux")]
pub fn is_version_of(candidate: &std::ffi::OsStr, original: &str) -> bool {
    let rest = candidate.as_encoded_bytes().strip_prefix(original.as_bytes());
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"."))
}
