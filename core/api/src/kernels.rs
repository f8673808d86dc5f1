//! Kernels: one persistent Python process for each agent.
//!
//! A kernel starts when it is first needed, from the agent's snapshot if there is one, and ends
//! with the agent. Nothing here assumes that it runs on this machine.

mod displayed;
mod python;

use std::sync::Arc;

use camino::Utf8PathBuf;
use dashr_macros::{core_service as service, data};
use dashr_registry::{Context, Effect};
use dashr_wire::{Callback, Cancel, Result};
use serde_json::Value;

pub use self::displayed::{Displayed, Raised, Rich, Table};
pub use self::python::{Parameter, function_name, identifier, literal, parameters, type_of};
use crate::agents::Agent;
use crate::commands::Completions;
use crate::message::Image;
use crate::tools::{Call, Output, Spec};

/// The kernels of one agent tree.
#[service("kernels")]
pub trait Kernels {
    /// Runs a cell, after any that the agent is already running. A cell that raises, is
    /// interrupted or kills its kernel is an [`Executed`]; an error means that it never started.
    async fn run(&self, agent: &Agent, cell: Cell) -> Result<Executed>;

    /// The agent's variables, by name. This is quick, and starts no kernel: for one that is busy
    /// or not running, it gives what was last known.
    async fn variables(&self, agent: &Agent) -> Result<Vec<Variable>>;

    /// How some code could go on, in the agent's namespace. While a cell runs there is no match.
    #[later]
    async fn complete(&self, agent: &Agent, code: &str, cancel: Cancel) -> Result<Completions>;

    /// A page of a variable for a person, or its value as plain data. Nothing is logged, and the
    /// model is not told. While a cell runs it fails with `UNAVAILABLE`.
    ///
    /// `{name, isWhole: true}` gives `{json}`. `{name, path, offset, limit, column, sort,
    /// descending}` gives `{page}`: `path` has the positions that lead into the value, `column` is
    /// the first to show, and `sort` is a column's position or null. Either may give `{missing}`.
    #[later]
    async fn inspect(&self, agent: &Agent, look: Value, cancel: Cancel) -> Result<Value>;

    /// What the agent's last cell did to its variables, a line for each. They are known only where
    /// a person is present.
    #[later]
    async fn changes(&self, agent: &Agent) -> Result<Vec<String>>;

    /// Brings a root's snapshots up to date, and says how the variables would differ in a fork of
    /// its session that is cut before this seq.
    #[later]
    async fn preview(&self, agent: &Agent, before: u64) -> Result<Rewound>;

    /// Takes back the cells of an idle root that began at or after this seq. The model is not told.
    /// If that moment is no longer kept, it fails with `NOT_FOUND` and changes nothing.
    #[later]
    async fn undo(&self, agent: &Agent, before: u64) -> Result<Rewound>;

    /// Gives the text of a file, as `read` would give it, to a variable before the agent's next
    /// cell. It fails with `NOT_TEXT` if the file cannot be decoded. The model is not told.
    async fn bind_file(&self, agent: &Agent, name: &str, file: Utf8PathBuf) -> Result<()>;

    /// Gives a child that has run no cell all of its parent's variables, as they are now. The
    /// parent's cell may be awaiting a tool. The child's model is told of a fallback.
    async fn fork(&self, parent: &Agent, child: &Agent, cancel: Cancel) -> Result<Forked>;

    /// Copies variables as they are now, for an agent that need not exist yet. It fails with
    /// `NOT_FOUND` or `INVALID_ARGS`, and the name, if one is missing or cannot be copied.
    async fn copy(&self, agent: &Agent, names: Vec<String>, cancel: Cancel) -> Result<Copies>;

    /// Lets the cells of the context's scope import from a folder, until `ctx` is disposed.
    async fn add_import_path(&self, ctx: &Context, folder: Utf8PathBuf) -> Result<Effect>;

    /// Adds to what `help` says of a topic in the cells of the context's scope, until `ctx` is
    /// disposed.
    #[later]
    async fn add_help(&self, ctx: &Context, help: Help) -> Result<Effect>;

    /// Does now whatever the first kernel would wait for, with its progress as notices. It
    /// returns a line that says what is ready.
    async fn prepare(&self, cancel: Cancel) -> Result<String>;

    /// What works and what does not. This builds nothing.
    async fn health(&self) -> Result<Vec<Finding>>;
}

/// Code to run.
#[data]
pub struct Cell {
    /// Its source, in IPython's syntax.
    pub code: String,
    /// The tools that the kernel has as functions from now on. By default it keeps those it had.
    pub functions: Option<Functions>,
    /// The id of the model's call, which calls from the cell are logged under.
    #[optional]
    pub call_id: String,
    /// Called when the kernel is ready and the code begins to run: a time limit starts there.
    pub on_start: Option<Callback<(), ()>>,
    /// Interrupts the cell. Variables are kept, unless the kernel ignores that and is replaced.
    #[optional]
    pub cancel: Cancel,
}

/// Tools, as the async functions of a kernel.
#[data]
pub struct Functions {
    /// What they are.
    pub specs: Vec<Arc<Spec>>,
    /// Runs a call that a cell, or a task that it left behind, has made.
    pub call: Callback<Call, Output>,
}

/// What `help("topic")` prints in a cell. Several of one topic are printed together.
#[data]
pub struct Help {
    /// One lower-case word, such as `agents`.
    pub topic: String,
    /// The tools whose signatures it shows, as far as the kernel has them.
    #[optional]
    pub tools: Vec<String>,
    /// Advice and examples. They are left out unless the kernel has all of the tools.
    #[optional]
    pub text: String,
}

/// What a cell gave.
#[data]
#[derive(PartialEq)]
pub struct Executed {
    /// Its output, value and traceback, shortened for a model, and any news of a replaced kernel.
    pub text: String,
    /// What it displayed, and what the tools that it called attached.
    #[optional]
    pub images: Vec<Image>,
    /// Whether it did not run to its end.
    #[optional]
    pub is_error: bool,
    /// Whether that was because its `cancel` fired.
    #[optional]
    pub interrupted: bool,
}

/// A name in a kernel.
#[data]
#[derive(PartialEq)]
pub struct Variable {
    /// The name.
    pub name: String,
    /// Its type, such as `list`, `function` or `module`.
    pub kind: String,
    /// Its size or a short preview, such as `3 items` or `42`.
    #[optional]
    pub summary: String,
}

/// How a child came by its parent's variables.
#[data]
#[derive(PartialEq)]
pub struct Forked {
    /// Nothing, if the child has them all, copy-on-write. Otherwise a sentence for the parent:
    /// why they came from a snapshot, and which are missing.
    pub fallback: Option<String>,
}

/// Copies of variables. Dropping the last clone discards them.
#[data]
pub struct Copies {
    /// Gives them to an agent, whose cell may be awaiting a tool. This starts no kernel.
    pub give: Callback<Agent, ()>,
}

/// What going back does to the variables.
#[data]
#[derive(Default, PartialEq)]
pub struct Rewound {
    /// A line for each that differs, such as `df: 880,112 to 1,204,331 rows`.
    #[optional]
    pub changes: Vec<String>,
    /// What does not come back as it was, each with the reason.
    #[optional]
    pub lost: Vec<String>,
}

/// One line of a health report.
#[data]
#[derive(PartialEq)]
pub struct Finding {
    /// What was looked at, such as `Python`.
    pub subject: String,
    /// What was found.
    pub detail: String,
    /// What to do about it, if it is a fault.
    pub fix: Option<String>,
}
