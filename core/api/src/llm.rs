//! Models, and the providers that reach them.

mod failure;
mod usage;

use std::sync::Arc;

use dashr_macros::{core_service as service, data};
use dashr_registry::{Context, Effect, Event, Waterfall};
use dashr_wire::{Callback, Cancel, Handle, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::failure::{Advice, Problem, Setback};
pub use self::usage::{Dollars, Price, Tier, Usage};
use crate::agents::Agent;
use crate::message::Message;

/// The one way to call a model.
#[service("llm")]
pub trait Llm {
    /// Adds a provider, under the name that comes before the slash in `provider/model`.
    async fn register(
        &self,
        ctx: &Context,
        name: &str,
        provider: Handle<dyn Provider>,
    ) -> Result<Effect>;

    /// Resolves `provider/model`, or the configured model. A wrong name, a missing key or a
    /// missing URL is a `CONFIG` error, which may have [`Advice`]. The model is not called.
    async fn model(&self, name: Option<String>) -> Result<Model>;

    /// Gets one whole reply, through the [`Generation`] waterfall.
    ///
    /// A failure is `TRANSIENT`, `OVERFLOW` or final, and may have a [`Setback`] as its data. A
    /// reply that the output limit cut has lost its calls.
    async fn generate(&self, request: Request, cancel: Cancel) -> Result<Reply>;

    /// The models that the person can use.
    #[later]
    async fn models(&self, listing: Listing) -> Result<Vec<Model>>;
}

/// A family of models behind one API and key.
#[service("provider")]
pub trait Provider {
    /// The model to use when the user names none, if this provider has a key.
    async fn default_model(&self) -> Result<Option<String>>;

    /// Completes a model's facts from the provider's table, or says why it cannot be used.
    async fn describe(&self, choice: Choice) -> Result<Model>;

    /// Makes one attempt. Dropping the future abandons it.
    async fn generate(&self, request: Request) -> Result<Reply>;

    /// Its models, or a `CONFIG` error if it is not set up.
    #[later]
    async fn models(&self, listing: Listing) -> Result<Vec<Model>>;
}

/// The facts and prices of models.
#[service("catalogue")]
pub trait Catalogue {
    /// Reads a newer edition from a URL, a file or its usual place, and says what that gave.
    async fn update(&self, from: Option<String>) -> Result<String>;
}

/// Which models to list.
#[data]
#[derive(Default)]
pub struct Listing {
    /// Only this provider's. Without it, a provider that is not set up is passed over.
    pub provider: Option<String>,
    /// Where to ask a provider, instead of its own URL.
    pub base_url: Option<String>,
    /// Whether to send no request, and list only what is known without one.
    #[optional]
    pub is_offline: bool,
}

/// A model as the user asked for it.
#[data]
pub struct Choice {
    /// Its name within the provider.
    pub name: String,
    /// Where to send requests instead of the provider's own URL.
    pub base_url: Option<String>,
    /// Its window, instead of the table's.
    pub context_window: Option<u64>,
    /// Its output limit, instead of the table's.
    pub max_output_tokens: Option<u64>,
    /// How hard it should think.
    pub effort: Option<String>,
    /// Whether it can see images, instead of the table's word.
    pub vision: Option<bool>,
}

/// A model that is ready to be called.
#[data]
#[derive(PartialEq)]
pub struct Model {
    /// Its provider's name.
    pub provider: String,
    /// Its name within the provider.
    pub name: String,
    /// The most tokens in a request and its reply together.
    pub context_window: u64,
    /// The most tokens in a reply.
    pub max_output_tokens: u64,
    /// Where requests go.
    pub base_url: Option<String>,
    /// How hard it should think.
    pub effort: Option<String>,
    /// Whether it can see images.
    #[optional]
    pub vision: bool,
    /// What it charges, if that is known.
    pub cost: Option<Price>,
    /// The efforts that it takes, from the lowest, if those are known.
    #[optional]
    pub efforts: Vec<String>,
}

impl Model {
    /// `provider/name`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.provider, self.name)
    }
}

/// Why a model is called.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Purpose {
    /// A step of an agent.
    Agent,
    /// A summary of old context.
    Compaction,
    /// A plain question from a program.
    Query,
    /// A review of the session for lessons.
    Refine,
    /// A purpose that this version does not know.
    #[serde(untagged)]
    Other(String),
}

/// What comes before the messages, and is the same in every request of a session.
#[data]
#[derive(Default, PartialEq)]
pub struct Preamble {
    /// The system prompt.
    #[optional]
    pub system: String,
    /// The tools on the wire.
    #[optional]
    pub tools: Vec<WireTool>,
}

/// A tool as a provider is told of it.
#[data]
#[derive(PartialEq)]
pub struct WireTool {
    /// Its name.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// One call of a model.
#[data]
pub struct Request {
    /// Whose bill it goes on.
    pub agent: Agent,
    /// Why it is made.
    pub purpose: Purpose,
    /// Whom it goes to.
    pub model: Model,
    /// The system prompt and tools.
    pub preamble: Arc<Preamble>,
    /// The conversation.
    pub messages: Vec<Arc<Message>>,
    /// A lower output limit than the model's.
    pub max_output_tokens: Option<u64>,
    /// Hears the reply as it streams.
    pub on_delta: Option<Callback<Delta, ()>>,
}

/// A piece of a reply that is still arriving.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Delta {
    /// An attempt begins, so the pieces of any earlier one are void.
    Start,
    /// More of the answer.
    Text(String),
    /// More of the thinking.
    Reasoning(String),
    /// More of a call's arguments.
    Arguments(String),
    /// A piece that this version does not know.
    #[serde(untagged)]
    Other(Value),
}

/// A whole reply.
#[data]
#[derive(PartialEq)]
pub struct Reply {
    /// What the model said and asked for.
    pub message: Arc<Message>,
    /// What the provider counted.
    #[optional]
    pub usage: Usage,
    /// Whether the output limit ended it.
    #[optional]
    pub is_cut: bool,
    /// The `provider/model` that answered, if that is not the one that was asked.
    pub model: Option<String>,
}

/// Wraps every attempt at a reply. It never carries the messages, which can be megabytes.
#[data]
pub struct Generation {
    /// Whose bill it goes on.
    pub agent: Agent,
    /// Why it is made.
    pub purpose: Purpose,
    /// Whom it goes to.
    pub model: Model,
}

/// What a listener may change in a [`Generation`].
#[data]
#[derive(Default)]
pub struct GenerationPatch {
    /// Another model.
    pub model: Option<Model>,
}

impl Waterfall for Generation {
    const NAME: &'static str = "llm/generate";
    type Output = Reply;
    type Patch = GenerationPatch;

    fn apply(&mut self, patch: GenerationPatch) {
        if let Some(model) = patch.model {
            self.model = model;
        }
    }
}

/// Where the bundled listeners of [`Generation`] sit. The default order, 0, is outside them all.
pub mod order {
    /// Tries again after a transient failure.
    pub const RETRY: i32 = 100;
    /// Queues attempts.
    pub const QUEUE: i32 = 200;
    /// Holds an attempt back while its provider's rate limit lasts.
    pub const PAUSE: i32 = 250;
    /// Refuses an attempt once a limit is reached.
    pub const BUDGET: i32 = 300;
}

/// A provider has counted tokens.
#[data]
pub struct Spent {
    /// The id of the agent whose bill they go on.
    pub agent: String,
    /// What for.
    pub purpose: Purpose,
    /// How many.
    pub usage: Usage,
}

impl Event for Spent {
    const NAME: &'static str = "llm/spent";
    type Reply = ();
}
