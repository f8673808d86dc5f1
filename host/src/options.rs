//! How to open a session.

use std::time::Duration;

use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;

use crate::{Binding, Choice};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    pub paths: Paths,
    pub choice: Choice,
    pub resume: Option<Resume>,
    /// A model that the person chose in another session, to use in place of the preset's.
    pub model: Option<ModelChoice>,
    /// What the person calls it from now on.
    pub name: Option<String>,
    /// Files to give to the agent as variables.
    pub bindings: Vec<Binding>,
    /// An editor's MCP servers, each by name with the config of its row. No log records them.
    pub mcp_servers: Vec<(String, Value)>,
    /// A JSON Schema that the root agent's answers must fit.
    pub output_schema: Option<Value>,
    /// Whether questions wait for a client to answer them. If not, none is asked.
    pub is_attended: bool,
    /// Whether a client takes the place of the root agent's model, with `Request::Call`.
    pub is_relayed: bool,
    /// Whether what the agent started outlives a session that ends with its task complete.
    pub keeps_processes: bool,
    /// Whether it runs in a process of its own.
    pub is_background: bool,
    /// How long a background session's first task may take.
    pub timeout: Option<Duration>,
}

/// Which stored session to go on with.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resume {
    /// The one whose id starts with this.
    Id(String),
    /// The newest of this folder, or else of its repository.
    Newest,
}

/// What `/model` and `/effort` chose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelChoice {
    /// `provider/model`.
    pub id: String,
    pub effort: Option<String>,
}

impl Options {
    /// A new session with nobody to ask.
    pub fn new(paths: Paths, choice: Choice) -> Self {
        Self {
            paths,
            choice,
            resume: None,
            model: None,
            name: None,
            bindings: Vec::new(),
            mcp_servers: Vec::new(),
            output_schema: None,
            is_attended: false,
            is_relayed: false,
            keeps_processes: false,
            is_background: false,
            timeout: None,
        }
    }
}
