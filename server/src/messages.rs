//! Talking to a session: messages, slash commands, and the answers to its questions.

use dashr_host::command_in;
use dashr_host::protocol::{self, Input, Request, State};
use dashr_sdk::agents::Delivery;
use dashr_sdk::llm::Model;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Header;
use dashr_sdk::{commands, user};
use dashr_transcript::html;

use crate::api::{Json, NoContent};
use crate::app::{App, Found, Id};
use crate::files;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Message {
    /// A message, or a slash command.
    #[schemars(length(min = 1))]
    text: String,
    /// Pictures for the model to see, by the names that their uploads gave.
    #[serde(default)]
    images: Vec<String>,
    /// Whether it waits for a turn of its own. Otherwise it steers a turn that is running.
    #[serde(default)]
    queue: bool,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Sent {
    /// Where a message is logged. A command has none.
    seq: Option<u64>,
    /// What a command gave.
    pub text: String,
    /// The same, in its colours.
    html: String,
    /// The session that the command leads to.
    pub next: Option<String>,
    /// Text for the person to edit and send.
    draft: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Stopped {
    id: String,
    /// Whether to stop all the agents below it too.
    #[serde(default)]
    children: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Queued {
    id: String,
    seq: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Typed {
    /// The command with its slash, or what has been typed of it.
    text: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Completions {
    /// The end of the text, which each match would replace.
    replaced: String,
    matches: Vec<String>,
}

/// Something for a person to decide.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    id: u64,
    /// On whose behalf it is asked. It is empty if a slash command asks.
    agent: String,
    text: String,
    /// Exactly what is being decided on.
    detail: String,
    options: Vec<String>,
    /// Those of the options that turn it down.
    refusals: Vec<String>,
    /// Whether any text is an answer.
    is_open_ended: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Asked {
    id: String,
    question: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// With none, the question is dismissed.
    answer: Option<String>,
}

impl Message {
    pub fn new(text: String) -> Result<Self> {
        let message = Self { text, images: Vec::new(), queue: false };
        message.check().map(|()| message)
    }

    fn check(&self) -> Result<()> {
        let empty = || Code::InvalidArgs.error("the message is empty");
        (!self.text.trim().is_empty()).then_some(()).ok_or_else(empty)
    }
}

impl Question {
    pub fn new(id: u64, question: user::Question) -> Self {
        let user::Question { agent, text, detail, options, refusals, open_ended, .. } = question;
        let is_open_ended = open_ended || options.is_empty();
        Self { id, agent, text, detail, options, refusals, is_open_ended }
    }
}

pub async fn send(
    app: Arc<App>,
    Id { id }: Id,
    Json(message): Json<Message>,
) -> Result<Json<Sent>> {
    message.check()?;
    let found = app.find(&id).await?;
    let input = Input {
        agent: Some(found.agent.id.clone()),
        images: files::uploaded(&app, &found.root, &message.images).await?,
        text: message.text,
        delivery: if message.queue { Delivery::FollowUp } else { Delivery::Steer },
    };
    // In a task of its own, a command can still be stopped after its sender has gone.
    tokio::spawn(deliver(app, found, input)).await?.map(Json)
}

async fn deliver(app: Arc<App>, Found { agent, root }: Found, input: Input) -> Result<Sent> {
    let cancel = app.commands.lock().entry(agent.id).or_default().clone();
    let sent = loop {
        let (client, mut updates) = app.wake(&root).await?;
        match updates.until(client.ask_until(Request::Send(input.clone()), cancel.clone())).await {
            // It was just ending, and has not taken the message.
            Err(error) if error.code == Code::Disposed => while updates.next().await.is_some() {},
            sent => break sent?,
        }
    };
    let done = match sent {
        protocol::Sent::Queued(seq) => return Ok(Sent { seq: Some(seq), ..Sent::default() }),
        protocol::Sent::Command(done) => *done,
    };
    let next = match done.next {
        Some(options) => Some(app.launch(options).await?),
        None => None,
    };
    let html = html::block(&done.language, &done.text);
    Ok(Sent { seq: None, text: done.text, html, next, draft: done.draft })
}

pub async fn command(
    app: Arc<App>,
    id: Id,
    Json(Typed { text }): Json<Typed>,
) -> Result<Json<Sent>> {
    let name = command_in(&text).map(|(name, _)| name).unwrap_or_default();
    if !has_command(&app, &app.find(&id.id).await?.root, name).await? {
        return Err(Code::NotFound.error(format!("the session's preset has no command `/{name}`")));
    }
    send(app, id, Json(Message::new(text)?)).await
}

async fn has_command(app: &App, root: &Header, name: &str) -> Result<bool> {
    let (client, mut updates) = app.wake(root).await?;
    let state: State = updates.until(client.ask(Request::State)).await?;
    Ok(state.commands.iter().any(|it| it.name == name))
}

pub async fn withdraw(app: Arc<App>, Queued { id, seq }: Queued, (): ()) -> Result<NoContent> {
    let agent = app.find(&id).await?.agent.id;
    let text: Option<String> = app.ask(&id, Request::Withdraw { agent, seq }).await?;
    text.map(|_| NoContent).ok_or_else(|| Code::NotFound.error("no such message waits any more"))
}

pub async fn interrupt(app: Arc<App>, stopped: Stopped, (): ()) -> Result<NoContent> {
    let Found { agent, root } = app.find(&stopped.id).await?;
    if let Some(commands) = app.commands.lock().remove(&agent.id) {
        commands.cancel();
    }
    let agent = Some(agent.id);
    let was_live =
        app.ask_if_live::<Value>(&root, Request::Interrupt { agent: agent.clone() }).await?;
    if stopped.children && was_live.is_some() && has_command(&app, &root, "agents").await? {
        let stop = Request::Send(Input { agent, ..Input::new("/agents stop all") });
        // It fails if none is running.
        drop(app.ask_if_live::<Value>(&root, stop).await);
    }
    Ok(NoContent)
}

pub async fn complete(
    app: Arc<App>,
    Id { id }: Id,
    Json(typed): Json<Typed>,
) -> Result<Json<Completions>> {
    let input = Input { agent: Some(app.find(&id).await?.agent.id), ..Input::new(typed.text) };
    let commands::Completions { replaced, matches, .. } =
        app.ask(&id, Request::Complete(input)).await?;
    Ok(Json(Completions { replaced, matches }))
}

pub async fn models(app: Arc<App>, Id { id }: Id, (): ()) -> Result<Json<Vec<String>>> {
    let models: Vec<Model> = app.ask(&id, Request::Models).await?;
    Ok(Json(models.iter().map(Model::id).collect()))
}

pub async fn questions(app: Arc<App>, Id { id }: Id, (): ()) -> Result<Json<Vec<Question>>> {
    let root = app.find(&id).await?.root;
    let open: Vec<(u64, _)> = app.ask_if_live(&root, Request::Questions).await?.unwrap_or_default();
    Ok(Json(open.into_iter().map(|(id, question)| Question::new(id, question)).collect()))
}

pub async fn answer(
    app: Arc<App>,
    Asked { id, question }: Asked,
    Json(Answer { answer }): Json<Answer>,
) -> Result<NoContent> {
    let answer = answer.ok_or_else(Error::cancelled);
    app.ask(&id, Request::Answer { question, answer }).await.map(|()| NoContent)
}
