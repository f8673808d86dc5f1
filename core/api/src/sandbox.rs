//! What cells, commands and tools may touch.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use dashr_macros::{core_service as service, data};
use dashr_registry::{Context, Effect, Event, Scope};
use dashr_wire::{Callback, Code, Handle, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kernels::Finding;

/// The policy of one agent tree, and its enforcement.
#[service("sandbox")]
pub trait Sandbox {
    /// The policy now.
    async fn policy(&self) -> Result<Policy>;

    /// Lowers the mode until `ctx` is disposed.
    async fn narrow(&self, ctx: &Context, mode: Mode) -> Result<Effect>;

    /// Keeps what these absolute globs match, and all below it, from tools and confined processes,
    /// for as long as the sandbox lasts. In a glob `*` stays within one name, and `**` does not.
    #[later]
    async fn hide(&self, globs: Vec<String>) -> Result<()>;

    /// Such globs for all that is hidden now, under whatever name. Whoever reads many files
    /// without [`Self::check`] must leave these out.
    #[later]
    async fn hidden(&self) -> Result<Vec<String>>;

    /// A folder of this tree that confined processes can write in every mode. It is removed when
    /// the sandbox is unmounted.
    async fn scratch(&self) -> Result<Utf8PathBuf>;

    /// A folder that is kept for this workspace from one session to the next, such as for
    /// installed packages. Confined processes can write it unless the mode is read-only.
    async fn workspace_cache(&self) -> Result<Utf8PathBuf>;

    /// The process to start in order to run this one under the policy.
    ///
    /// The returned process stands for the command: it passes on its standard streams, and exits
    /// with its status. Killing it ends the command with all of its descendants; after `SIGTERM`
    /// they get a moment to tidy up, and it exits once they are gone. Descendants that the command
    /// leaves behind live until the sandbox is narrowed or unmounted, or the launcher dies.
    async fn wrap(&self, process: Process) -> Result<Process>;

    /// Ends a process that descends from a wrapped one, with its own descendants. Any other
    /// process is `NOT_FOUND`.
    async fn stop(&self, pid: u32) -> Result<()>;

    /// The real path behind an absolute one, or `DENIED` if a tool may not use it so.
    async fn check(&self, path: Utf8PathBuf, access: Access) -> Result<Utf8PathBuf>;

    /// As [`Self::check`], for the file that confined processes see at that path. They may have
    /// folders of their own, such as `/tmp`.
    #[later]
    async fn locate(&self, path: Utf8PathBuf, access: Access) -> Result<Place>;

    /// From now on nothing ends what wrapped processes have started, or removes the scratch
    /// folder while any of it runs. Its output is read and dropped once the launcher has gone.
    #[later]
    async fn keep_processes(&self) -> Result<()>;

    /// Tries a confined command, and says what is enforced. A finding with a fix is a gap in the
    /// sandbox, and an error means that it does not work.
    #[later]
    async fn health(&self) -> Result<Vec<Finding>>;

    /// Gives the agents of the context's scope a copy in place of the workspace, until `ctx` is
    /// disposed. It is made when [`Self::isolated`] first wants it.
    #[later]
    async fn isolate(&self, ctx: &Context, isolation: Isolation) -> Result<Effect>;

    /// The sandbox of a scope that has a copy of the workspace. Its paths and processes are in the
    /// copy. See [`of`].
    #[later]
    async fn isolated(&self, scope: &Scope) -> Result<Option<Handle<dyn Sandbox>>>;

    /// How a confined process that is already running gets into this sandbox's copy. `NOT_FOUND`
    /// if it has none.
    #[later]
    async fn entrance(&self) -> Result<Entrance>;
}

/// The sandbox to use on behalf of an agent, which may have its own copy of the workspace.
pub async fn of(sandbox: &Handle<dyn Sandbox>, scope: &Scope) -> Result<Handle<dyn Sandbox>> {
    match sandbox.isolated(scope).await {
        Err(error) if error.code != Code::Unavailable => Err(error),
        isolated => Ok(isolated.ok().flatten().unwrap_or_else(|| sandbox.clone())),
    }
}

/// How a copy of the workspace is made.
#[data]
pub struct Isolation {
    /// Fills an empty folder. It returns the relative paths that are to be *borrowed* and not
    /// copied, at each of which it has left an empty folder or file. A borrowed folder keeps its
    /// changes to itself, and a borrowed file is read-only.
    pub fill: Callback<Utf8PathBuf, Vec<Utf8PathBuf>>,
    /// Whether the copy may be removed to make room for another, and filled again when wanted.
    pub may_remove: Callback<(), bool>,
}

/// The way into a copy of the workspace.
#[data]
#[derive(PartialEq)]
pub struct Entrance {
    /// It differs for each copy that is made.
    pub id: u64,
    /// Where processes see the copy: at the workspace's own path, if there are namespaces.
    pub workspace: Utf8PathBuf,
    /// The files of the user and the mount namespace to join. With none, only a process that
    /// [`Sandbox::wrap`] starts is kept from the real workspace.
    #[optional]
    pub namespaces: Vec<Utf8PathBuf>,
}

/// Where a file of confined processes is.
#[data]
#[derive(PartialEq)]
pub struct Place {
    /// The folder that is their `/`.
    pub root: Utf8PathBuf,
    /// The file's real path for them, which is the one to show.
    pub path: Utf8PathBuf,
}

impl Place {
    /// The path by which the launcher reaches it.
    pub fn reach(&self) -> Utf8PathBuf {
        self.root.join(self.path.strip_prefix("/").unwrap_or(&self.path))
    }
}

/// How much may be written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Mode {
    /// Nothing but scratch space.
    ReadOnly,
    /// The workspace and the added folders.
    #[default]
    WorkspaceWrite,
    /// Whatever the user can.
    DangerFullAccess,
    /// A mode that this version does not know.
    #[serde(untagged)]
    #[schemars(skip)]
    Other(String),
}

/// What is allowed.
#[data]
#[derive(PartialEq)]
pub struct Policy {
    /// How much may be written.
    pub mode: Mode,
    /// Whether cells and commands may use the network.
    pub network: bool,
    /// Whether no cell or command starts, as the mode was narrowed where nothing can enforce it.
    #[optional]
    pub runs_nothing: bool,
}

/// What a tool wants to do with a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Access {
    /// Read or list it.
    Read,
    /// Create, change or remove it.
    Write,
    /// An access that this version does not know.
    #[serde(untagged)]
    Other(String),
}

/// A program to run.
#[data]
pub struct Process {
    /// Its path, or a name to look for on `PATH`.
    pub program: String,
    /// Its arguments.
    #[optional]
    pub args: Vec<String>,
    /// Variables to set on top of the launcher's own.
    #[optional]
    pub env: BTreeMap<String, String>,
    /// Variables of the launcher to leave out.
    #[optional]
    pub env_remove: Vec<String>,
    /// Where it starts, if not in the workspace.
    pub cwd: Option<Utf8PathBuf>,
    /// Whether it is only supervised: a person approved it, or the user configured it.
    #[optional]
    pub unconfined: bool,
    /// Whether [`Sandbox::keep_processes`] spares the process itself, and not only what it started.
    #[optional]
    pub may_stay: bool,
    /// Whether it needs no network and writes nothing. A sandbox can then confine it more quickly.
    #[optional]
    pub only_reads: bool,
}

impl Process {
    /// The command that starts it.
    pub fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.args).envs(&self.env);
        for name in &self.env_remove {
            command.env_remove(name);
        }
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        command
    }
}

/// The policy has changed. Running processes keep the old one, so their owners must act.
#[data]
pub struct PolicyChanged {
    /// The new policy.
    pub policy: Policy,
    /// Whether it allows less than the old one.
    pub narrowed: bool,
}

impl Event for PolicyChanged {
    const NAME: &'static str = "sandbox/changed";
    const ABOUT: Option<&'static str> = Some("sandbox");
    type Reply = ();
}
