//! One session that an editor has open.

use std::path::PathBuf;

use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, ContentBlock,
    EmbeddedResourceResource, McpServer, SessionUpdate, StopReason, UnstructuredCommandInput,
};
use dashr_sdk::Mount;
use dashr_sdk::agents::{Agent, Agents, Delivery, Status};
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::kernels::identifier;
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::user::Notice;
use parking_lot::Mutex;
use serde_json::Map;

use super::Editor;
use super::permission::Permissions;
use super::updates::Updates;
use crate::flags::Flags;
use crate::launch;
use dashr_host::Launch;
use dashr_transcript::export::fence;

/// What the editor asked for.
pub struct Opening {
    pub flags: Flags,
    pub folder: PathBuf,
    pub servers: Vec<McpServer>,
}

pub struct Session {
    launch: Launch,
    agent: Agent,
    updates: Arc<Updates>,
    /// Stops the prompts that are being answered now.
    cancel: Mutex<Cancel>,
}

impl Session {
    /// Starts or resumes an agent. The editor is sent all that a resumed one has said and done.
    pub async fn open(Opening { flags, folder, servers }: Opening, editor: Editor) -> Result<Self> {
        let folder = Utf8PathBuf::try_from(folder).ok().filter(|folder| folder.is_absolute());
        let folder = folder
            .ok_or_else(|| Code::InvalidArgs.error("cwd must be an absolute path in UTF-8"))?;
        let paths = dashr_host::paths(Some(&folder))?;
        let updates = Arc::new(Updates::new(editor, paths.workspace.clone()));
        let launch = Launch::new(paths, Arc::new(Permissions(updates.clone()))).await?;
        let started = async {
            updates.attach(&launch.ctx).await?;
            let mounted = launch::mount(&launch, &flags).await?;
            futures::future::join_all(servers.into_iter().map(|it| connect(&launch.ctx, it))).await;
            launch.start_agent(&flags.context, &mounted).await
        };
        match started.await {
            Ok(agent) => Ok(Self { launch, agent, updates, cancel: Mutex::default() }),
            Err(error) => {
                launch.close().await;
                Err(error)
            }
        }
    }

    pub fn id(&self) -> &str {
        &self.agent.id
    }

    pub fn cancellation(&self) -> Cancel {
        self.cancel.lock().clone()
    }

    pub fn cancel(&self) {
        std::mem::take(&mut *self.cancel.lock()).cancel();
    }

    pub async fn close(&self) {
        self.cancel();
        self.launch.close().await;
    }

    pub async fn announce_commands(&self) -> Result<()> {
        let describe = |command: Command| {
            let hint = Some(command.usage).filter(|usage| !usage.is_empty());
            let input = hint
                .map(|it| AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(it)));
            AvailableCommand::new(command.name, command.description).input(input)
        };
        let commands = self.commands().await?.into_iter().map(describe).collect();
        self.updates
            .send(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands)));
        self.updates.release_notices();
        Ok(())
    }

    /// Answers a prompt. That lasts until the agent and all below it have nothing left to do.
    pub async fn prompt(&self, blocks: Vec<ContentBlock>, cancel: Cancel) -> Result<StopReason> {
        let (agents, text) = (self.launch.service::<dyn Agents>().await?, text_of(blocks)?);
        let (first, arguments) = text.split_once(char::is_whitespace).unwrap_or((&text, ""));
        let commands = self.commands().await?;
        if let Some(command) = commands.iter().find(|it| first.strip_prefix('/') == Some(&it.name))
        {
            let invocation = Invocation::new(self.agent.clone()).with_arguments(arguments.trim());
            match command.run.call(invocation.with_cancel(cancel.clone())).await {
                Ok(text) if text.trim().is_empty() => {}
                Ok(text) => self
                    .updates
                    .say(&fence(if command.name == "diff" { "diff" } else { "" }, &text)),
                Err(_) if cancel.is_cancelled() => return Ok(StopReason::Cancelled),
                Err(error) => return Err(error),
            }
            // Some commands start a turn.
            if !agents.state(self.id()).await?.is_busy {
                return Ok(if cancel.is_cancelled() {
                    StopReason::Cancelled
                } else {
                    StopReason::EndTurn
                });
            }
        } else {
            agents.send(self.id(), Message::user(source::USER, text), Delivery::Steer).await?;
        }
        let outcome = agents.settled(self.id(), cancel.clone()).await;
        if cancel.is_cancelled() {
            // If the session is being closed, its agent has stopped already.
            drop(agents.interrupt(self.id(), true).await);
            return Ok(StopReason::Cancelled);
        }
        let outcome = outcome?;
        match (outcome.status, outcome.error) {
            (Status::Interrupted, _) => Ok(StopReason::Cancelled),
            (Status::Limit, error) => {
                error.iter().for_each(|error| self.updates.say(&error.message));
                Ok(StopReason::MaxTurnRequests)
            }
            (_, Some(error)) => Err(error),
            (_, None) => Ok(StopReason::EndTurn),
        }
    }

    async fn commands(&self) -> Result<Vec<Command>> {
        match self.launch.ctx.optional::<dyn Commands>().await? {
            Some(commands) => commands.list(&self.agent.scope).await,
            None => Ok(Vec::new()),
        }
    }
}

/// Mounts one of the editor's MCP servers. It is no part of the preset, so no session records it,
/// and a failure costs only its tools.
async fn connect(ctx: &Context, server: McpServer) {
    let pairs = |pairs: Vec<(String, String)>| {
        pairs.into_iter().map(|(key, value)| (key, value.into())).collect::<Map<_, _>>()
    };
    let (name, config) = match server {
        McpServer::Stdio(it) => {
            let env = pairs(it.env.into_iter().map(|it| (it.name, it.value)).collect());
            (it.name, json!({ "command": it.command, "args": it.args, "env": env }))
        }
        McpServer::Http(it) => {
            let headers = pairs(it.headers.into_iter().map(|it| (it.name, it.value)).collect());
            (it.name, json!({ "url": it.url, "headers": headers }))
        }
        _ => {
            return ctx
                .emit(Notice::warning(
                    "an MCP server is left out: only stdio and HTTP are supported",
                ))
                .await;
        }
    };
    let mounted = async {
        let plugin = dashr_sdk::linked().into_iter().find(|plugin| plugin.manifest.name == "mcp");
        let plugin =
            plugin.ok_or_else(|| Code::Unavailable.error("this build has no `mcp` plugin"))?;
        ctx.mount(Mount::new(identifier(&name), plugin).with_config(config)).await?.rest().await
    };
    if let Err(error) = mounted.await {
        ctx.emit(Notice::warning(format!("the MCP server {name} is left out: {error}"))).await;
    }
}

/// A prompt as one text: the person's words, and then what they attached.
fn text_of(blocks: Vec<ContentBlock>) -> Result<String> {
    let (mut words, mut attached) = (String::new(), String::new());
    let unsupported =
        || Code::InvalidArgs.error("only text can be attached; name the file instead");
    for block in blocks {
        let uri = match block {
            ContentBlock::Text(it) => {
                words.push_str(&it.text);
                continue;
            }
            ContentBlock::ResourceLink(link) => link.uri,
            ContentBlock::Resource(it) => match it.resource {
                EmbeddedResourceResource::TextResourceContents(it) => {
                    attached += &format!("\n\n{}:\n{}", it.uri, fence("", &it.text));
                    it.uri
                }
                _ => return Err(unsupported()),
            },
            _ => return Err(unsupported()),
        };
        if !words.is_empty() && !words.ends_with(char::is_whitespace) {
            words.push(' ');
        }
        words.push_str(&uri);
    }
    if words.trim().is_empty() {
        return Err(Code::InvalidArgs.error("the prompt is empty"));
    }
    Ok(words + &attached)
}
