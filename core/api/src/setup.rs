//! What a repository and the person's home bring from other agents, as far as it is trusted.

use camino::Utf8PathBuf;
use dashr_macros::{core_service as service, data};
use dashr_registry::Event;
use dashr_wire::Result;
use serde_json::Value;

/// The one reader of those files. Each call reads them as they are now, so whatever has changed
/// since the person trusted it is left out.
#[service("setup")]
pub trait Setup {
    /// Each `.claude/settings*.json`, the person's own first. Of a project's, only `hooks` and
    /// `permissions` are given, and less what would run or widen anything without trust.
    async fn settings(&self) -> Result<Vec<SetupFile>>;

    /// Each file of MCP servers, the person's own first, as a map from name to server.
    async fn servers(&self) -> Result<Vec<SetupFile>>;

    /// Whether the shell lines in this text of a command or skill may run.
    async fn may_run(&self, path: Utf8PathBuf, text: &str) -> Result<bool>;

    /// The agent files, of which no two have one name.
    async fn agents(&self) -> Result<Vec<AgentFile>>;
}

/// A JSON file of a setup.
#[data]
pub struct SetupFile {
    /// Where it is.
    pub path: Utf8PathBuf,
    /// The project's root, or `~/.claude` for the person's own. A rule's `/x` starts here.
    pub root: Utf8PathBuf,
    /// What may be used of it.
    pub content: Value,
}

/// A kind of child.
#[data]
pub struct AgentFile {
    /// What a parent asks for it by.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// What the child is told.
    pub instructions: String,
    /// The only tools that it gets, by DASHR's names. One that ends in `*` is the start of names.
    pub tools: Option<Vec<String>>,
    /// Tools that it does not get, likewise.
    #[optional]
    pub without_tools: Vec<String>,
    /// `provider/model`, or an alias such as `sonnet`. The default is the parent's.
    pub model: Option<String>,
}

/// The person is about to be asked about a call that no rule speaks of. A listener that answers
/// `true` has allowed it for them.
#[data]
pub struct Vouching {
    /// The agent's id.
    pub agent: String,
    /// The tool's name.
    pub name: String,
    /// Its arguments.
    pub arguments: Value,
}

impl Event for Vouching {
    const NAME: &'static str = "setup/vouching";
    type Reply = Option<bool>;
}
