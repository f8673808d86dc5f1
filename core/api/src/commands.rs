//! Slash commands: what plugins offer to a person in a front end.

use dashr_macros::{core_service as service, data};
use dashr_registry::{Context, Effect, Scope};
use dashr_wire::{Callback, Cancel, Result};
use serde_json::{Map, Value};

use crate::agents::{Agent, Agents, Delivery};
use crate::message::{Block, Image, Message, source};
use crate::sessions::{Query, Record};
use crate::tools::{Caption, Output};

const CODE: &str = "code";

/// The registry of commands.
#[service("commands")]
pub trait Commands {
    /// Adds a command.
    async fn register(&self, ctx: &Context, command: Command) -> Result<Effect>;

    /// The commands of a scope.
    async fn list(&self, scope: &Scope) -> Result<Vec<Command>>;
}

/// Something that a person can ask for by name.
#[data]
pub struct Command {
    /// Its name, without the slash.
    pub name: String,
    /// One line for a menu.
    pub description: String,
    /// Its body, which returns text for the person.
    pub run: Callback<Invocation, String>,
    /// What may follow the name, such as `[INSTRUCTIONS]`.
    #[optional]
    pub usage: String,
    /// The language that its text is in, such as `diff`, if that is not plain.
    #[optional]
    pub language: String,
    /// The language of its arguments, if they are a program that it runs by
    /// [`Invocation::run_program`]. A front end then shows the log's events in place of its text.
    pub runs: Option<String>,
    /// Completes its arguments, which end where the cursor is.
    pub complete: Option<Callback<Invocation, Completions>>,
}

/// The ways in which a text could go on.
#[data]
#[derive(Default, PartialEq)]
pub struct Completions {
    /// The end of the text, which each match would replace.
    #[optional]
    pub replaced: String,
    /// The matches, the likeliest first.
    #[optional]
    pub matches: Vec<String>,
}

/// One use of a command.
#[data]
pub struct Invocation {
    /// The agent in front.
    pub agent: Agent,
    /// What the person typed after the name.
    #[optional]
    pub arguments: String,
    /// Fires when the person gives up.
    #[optional]
    pub cancel: Cancel,
}

/// The person runs a program of their own, such as a cell.
#[data]
pub struct UserCall {
    /// What its result, and the calls that it makes, are logged under.
    pub call_id: String,
    /// The program, under the key that the caption names.
    pub arguments: Value,
    /// How to show it.
    pub caption: Caption,
}

/// What the person's program gave.
#[data]
pub struct UserResult {
    /// The id of its [`UserCall`].
    pub call_id: String,
    /// Its output.
    #[optional]
    pub text: String,
    /// What it displayed.
    #[optional]
    pub images: Vec<Image>,
    /// Whether it failed.
    #[optional]
    pub is_error: bool,
}

impl Record for UserCall {
    const TYPE: &'static str = "user/call";
}

impl Record for UserResult {
    const TYPE: &'static str = "user/result";
}

impl Invocation {
    /// Runs the arguments as a program of the person's, logs it with its result, and tells the
    /// model with its next message. `run` is given the call's id. `place` ends "The user ran this".
    pub async fn run_program<F: Future<Output = Result<Output>>>(
        &self,
        ctx: &Context,
        language: &str,
        place: &str,
        run: impl FnOnce(String) -> F,
    ) -> Result<String> {
        let Self { agent, arguments: code, .. } = self;
        let newest = agent.session.read(Query::new().with_limit(1).with_newest(true)).await?;
        let id = format!("user_{}", newest.first().map_or(0, |event| event.seq + 1));
        let caption = Caption::new().with_code(CODE.to_owned()).with_language(language);
        let arguments = Map::from_iter([(CODE.to_owned(), code.as_str().into())]);
        agent.session.log(&UserCall::new(&id, arguments.into(), caption)).await?;
        let result = match run(id.clone()).await {
            Ok(Output { text, images, is_error, .. }) => {
                UserResult { call_id: id, text: text.unwrap_or_default(), images, is_error }
            }
            Err(error) => UserResult::new(id).with_text(error.message).with_is_error(true),
        };
        agent.session.log(&result).await?;
        let text = if result.text.is_empty() { "[no output]".into() } else { result.text };
        if let Some(agents) = ctx.optional::<dyn Agents>().await? {
            let note = format!("The user ran this {place}:\n{code}\n\nIts result:\n{text}");
            let mut message = Message::user(source::USER_CALL, note);
            message.content.extend(result.images.into_iter().map(Block::Image));
            agents.send(&agent.id, message, Delivery::Inject).await?;
        }
        Ok(text)
    }
}
