//! Tools, and the one pipeline that every call takes: validate, policy, run, log.

mod conduct;

use std::sync::Arc;

use camino::Utf8PathBuf;
use dashr_macros::{core_service as service, data};
use dashr_registry::{Context, Effect, Event, Scope, Waterfall};
use dashr_wire::{Callback, Cancel, Error, Handle, Result};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::conduct::{Caption, Shown, SideEffect};
use crate::agents::Agent;
use crate::llm::WireTool;
use crate::message::Image;
use crate::schema;
use crate::sessions::Record;

/// The registry of tools.
#[service("tools")]
pub trait Tools {
    /// Adds a tool in the context's scope and at its order.
    async fn register(&self, ctx: &Context, tool: Tool) -> Result<Effect>;

    /// Hides tools from the model, on the wire and in cells. Other tools can still call them.
    async fn mask(&self, ctx: &Context, names: Vec<String>) -> Result<Effect>;

    /// Keeps all but some tools off the wire.
    async fn restrict_wire(&self, ctx: &Context, restriction: WireRestriction) -> Result<Effect>;

    /// The tools that the model may know of in a scope, sorted by order, row id and name.
    async fn list(&self, scope: &Scope) -> Result<Vec<Arc<Spec>>>;

    /// Those of them that it may call directly.
    async fn wire(&self, scope: &Scope) -> Result<Vec<WireTool>>;

    /// Runs a call through the pipeline.
    async fn call(&self, call: Call) -> Result<Output>;
}

/// A function that models and other tools can call.
#[data]
pub struct Tool {
    /// What callers are told.
    pub spec: Spec,
    /// Its body, which is given arguments that fit the schema.
    pub run: Callback<Call, Output>,
}

/// What callers are told of a tool.
#[data]
#[derive(PartialEq)]
pub struct Spec {
    /// Its name: letters, digits, `_` and `-`, at most 64.
    pub name: String,
    /// What it does. A catalog shows the first paragraph, and `help` the rest.
    pub description: String,
    /// The JSON Schema of its arguments. The order of the properties is their positional order.
    pub parameters: Value,
    /// The JSON Schema of its value.
    #[optional]
    pub returns: Value,
    /// Its name in a cell, where its own would be awkward.
    pub function_name: Option<String>,
    /// Whether direct calls of it may overlap. Any other call waits for those before it.
    #[optional]
    pub concurrent: bool,
    /// An argument that names a file. A cell's calls that name one file run in the order made.
    pub ordered_by: Option<String>,
    /// An argument that may be a list, which then gives a list in the same order. A cell may make
    /// a call with a long one as several calls, so that the launcher never holds it whole.
    pub batched_by: Option<String>,
    /// Whether a catalog gives its name alone.
    #[optional]
    pub name_only: bool,
    /// Whether the wire and a catalog leave it out, as it cannot work as things are set up. It can
    /// still be called.
    #[optional]
    pub unlisted: bool,
    /// Other names that an argument is taken under, as pairs of the other name and the real one.
    #[optional]
    pub aliases: Vec<(String, String)>,
    /// Arguments that the model is told to give, but that a call may lack.
    #[optional]
    pub tolerates_missing: Vec<String>,
    /// What its calls may do. A tool that does not say is taken to do anything.
    pub effects: Option<Vec<SideEffect>>,
    /// Whether the sandbox limits all that it writes and runs. If not, plan mode asks first.
    #[optional]
    pub sandboxed: bool,
    /// How its calls are shown to a person.
    #[optional]
    pub shown: Shown,
}

/// Which tools are on the wire.
#[data]
pub struct WireRestriction {
    /// Their names.
    pub only: Vec<String>,
    /// Words the result of a direct call to any other name.
    pub refuse: Callback<Call, String>,
}

/// One call of a tool. As a waterfall it is the pipeline's policy stage: a listener allows the
/// call by running `next`, and denies it by returning an error.
#[data]
pub struct Call {
    /// For whom it is made.
    pub agent: Agent,
    /// The tool's name.
    pub name: String,
    /// A JSON object.
    pub arguments: Value,
    /// The id of the model's call that this is, or that it is made within. It is empty for a call
    /// between steps.
    #[optional]
    pub id: String,
    /// Whether the model asked for it directly, and not a cell or another tool.
    #[optional]
    pub is_direct: bool,
    /// What relative paths start from, if not the workspace.
    pub cwd: Option<Utf8PathBuf>,
    /// Fires when the caller no longer wants the result.
    #[optional]
    pub cancel: Cancel,
    /// Set if its list is only a part of the caller's. See [`Spec::batched_by`].
    pub part: Option<Part>,
}

/// Where the list of one call lies in a longer one.
#[data]
pub struct Part {
    /// What the calls of the long list share, and no others.
    pub list: String,
    /// The index of this part's first item.
    pub start: usize,
    /// The length of the long list.
    pub total: usize,
}

impl Waterfall for Call {
    const NAME: &'static str = "tools/call";
    type Output = Output;
    type Patch = ();
}

/// What a call gave.
#[data]
#[derive(PartialEq)]
pub struct Output {
    /// The result for programs.
    pub value: Value,
    /// The result for a model that called directly. The default is the value as JSON.
    pub text: Option<String>,
    /// Pictures to show the model.
    #[optional]
    pub images: Vec<Image>,
    /// Whether it reports a failure, as a cell that raised does.
    #[optional]
    pub is_error: bool,
    /// The files that it read or changed.
    #[optional]
    pub files: Vec<FileOp>,
}

/// A file that a call touched.
#[data]
#[derive(PartialEq)]
pub struct FileOp {
    /// Its absolute path.
    pub path: Utf8PathBuf,
    /// Whether it was changed, and not only read.
    #[optional]
    pub changed: bool,
    /// The change as a unified diff, or the first 8 KB of that. A new file's starts `--- /dev/null`.
    pub diff: Option<String>,
}

/// The log's record of a call that a cell or another tool made.
#[data]
pub struct NestedCall {
    /// The tool's name.
    pub name: String,
    /// Its arguments. Past 8 KB, or 32 levels deep, this is `{head, bytes, sha256}` of their JSON.
    pub arguments: Value,
    /// The model's call that it was made within.
    #[optional]
    pub call_id: String,
    /// Its value, shortened as the arguments are.
    pub value: Option<Value>,
    /// How to show it.
    pub caption: Option<Caption>,
    /// Why it failed.
    pub error: Option<Error>,
    /// The files that it read or changed.
    #[optional]
    pub files: Vec<FileOp>,
}

impl Record for NestedCall {
    const TYPE: &'static str = "tool/nested";
}

/// A tool has been added, removed or masked.
#[data]
pub struct ToolsChanged {}

impl Event for ToolsChanged {
    const NAME: &'static str = "tools/changed";
    const ABOUT: Option<&'static str> = Some("tools");
    type Reply = ();
}

impl Tool {
    /// A tool whose schemas come from its function's types. The function gets its own clone of
    /// `state` at each call.
    pub fn typed<S, A, R, F>(
        name: &str,
        description: &str,
        state: S,
        run: impl Fn(S, A, Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        S: Clone + Send + Sync + 'static,
        A: DeserializeOwned + JsonSchema,
        R: Serialize + JsonSchema,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let run = Callback::with(state, move |state, call: Call| {
            let running = call.parse().map(|arguments| run(state, arguments, call));
            async move { Output::of(&running?.await?) }
        });
        Self::new(Spec::typed::<A, R>(name, description), run)
    }

    /// A tool that passes its arguments on to another, through the pipeline.
    pub fn alias(spec: Spec, tools: Handle<dyn Tools>, target: &str) -> Self {
        let forward = |(tools, target): (Handle<dyn Tools>, String), mut call: Call| async move {
            let arguments = call.arguments.take();
            tools.call(call.nested(&target, arguments)).await
        };
        Self::new(spec, Callback::with((tools, target.to_owned()), forward))
    }

    /// Lets direct calls of it overlap.
    #[must_use]
    pub fn concurrent(mut self) -> Self {
        self.spec.concurrent = true;
        self
    }

    /// Declares all that its calls may do.
    #[must_use]
    pub fn doing(self, effects: &[SideEffect]) -> Self {
        Self { spec: self.spec.doing(effects), ..self }
    }
}

impl Spec {
    /// A spec with the schemas of these arguments and this value.
    pub fn typed<A: JsonSchema, R: JsonSchema>(name: &str, description: &str) -> Self {
        Self::new(name, description, schema::of_input::<A>()).with_returns(schema::of_output::<R>())
    }

    /// Declares all that its calls may do.
    #[must_use]
    pub fn doing(self, effects: &[SideEffect]) -> Self {
        self.with_effects(effects.to_vec())
    }
}

impl Call {
    /// Its arguments as a type.
    pub fn parse<A: DeserializeOwned>(&self) -> Result<A> {
        schema::parse(&self.arguments)
    }

    /// A call of another tool from within this one.
    #[must_use]
    pub fn nested(&self, name: &str, arguments: Value) -> Self {
        let call = Self::new(self.agent.clone(), name, arguments).with_id(&self.id);
        call.with_cwd(self.cwd.clone()).with_cancel(self.cancel.clone())
    }
}

impl Output {
    /// The output that is just this value.
    pub fn of(value: &impl Serialize) -> Result<Self> {
        Ok(Self::new(serde_json::to_value(value)?))
    }
}
