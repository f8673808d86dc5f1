//! A server's tools, kept in step with its list. A server that has died is started again by the
//! next call, and no call is ever sent twice.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::Duration;

use dashr_sdk::LatchGuard;
use dashr_sdk::agents::Agent;
use dashr_sdk::credentials::Credentials;
use dashr_sdk::prelude::*;
use dashr_sdk::text::{clip, inert};
use dashr_sdk::tools::{Call, Output, SideEffect, Spec, Tool, Tools};
use dashr_sdk::user::Notice;
use parking_lot::Mutex;
use rmcp::ServiceError;
use rmcp::model::{self, CallToolRequestParams};
use tokio::time::timeout;

use crate::client::Client;
use crate::config::{Config, Endpoint};
use crate::connection::{Connection, Service};
use crate::extras::Extras;
use crate::failure::Stderr;
use crate::{names, result};

pub const MAX_PAGES: usize = 1_000;
const MAX_TOOLS: usize = 2_000;
const MAX_INSTRUCTIONS_CHARS: usize = 2_000;
/// A server that announces changes without end is listed no more often than this.
const LIST_PAUSE: Duration = Duration::from_millis(100);

pub struct Server {
    pub ctx: Context,
    endpoint: Endpoint,
    call_timeout: Duration,
    start_timeout: Duration,
    connection: tokio::sync::Mutex<Option<Connection>>,
    client: Arc<Client>,
    status: Mutex<Option<String>>,
}

/// The tools that are registered, by our name for each.
type Registered = BTreeMap<String, (model::Tool, Effect)>;

impl Server {
    pub fn new(ctx: &Context, config: Config) -> Result<Arc<Self>> {
        let starting = format!("The MCP server `{}` is still starting.", ctx.row());
        Ok(Arc::new(Self {
            ctx: ctx.clone(),
            endpoint: config.endpoint()?,
            call_timeout: Duration::from_secs(config.timeout.into()),
            start_timeout: Duration::from_secs(config.start_timeout.into()),
            connection: tokio::sync::Mutex::default(),
            client: Client::new(ctx),
            status: Mutex::new(Some(starting)),
        }))
    }

    /// What the model should know of the server, besides its tools.
    pub fn status(&self) -> Option<String> {
        self.status.lock().clone()
    }

    /// Lists the tools now and at each change. `first_try` is dropped after the first listing.
    pub async fn follow(self: Arc<Self>, first_try: LatchGuard) -> Result<()> {
        let (mut registered, mut first_try) = (Registered::new(), Some(first_try));
        let mut extras = Extras::default();
        loop {
            if let Err(error) = self.refresh(&mut registered).await {
                if registered.is_empty() {
                    let text = format!("The MCP server `{}` is unavailable.", self.ctx.row());
                    *self.status.lock() = Some(text);
                }
                self.ctx.emit(Notice::warning(error.message)).await;
            } else if let Ok((service, _)) = self.known_line().await {
                let taken = registered.keys().cloned().collect();
                // Its tools work without these.
                drop(timeout(self.start_timeout, extras.refresh(&self, &service, taken)).await);
            }
            drop(first_try.take());
            tokio::time::sleep(LIST_PAUSE).await;
            self.client.list_changed.notified().await;
        }
    }

    pub async fn close(self: Arc<Self>) -> Result<()> {
        // A call that holds the lock is starting the server, and its connection goes with it.
        let connection = self.connection.try_lock().ok().and_then(|mut it| it.take());
        if let Some(connection) = connection {
            connection.close().await;
        }
        Ok(())
    }

    /// A line to the server, which is started first if it is not running.
    async fn reach(&self) -> Result<(Service, Stderr)> {
        let (mut connection, token) = (self.connection.lock().await, self.token(false).await?);
        if let Some(open) = connection.as_ref().filter(|it| it.is_open() && it.token == token) {
            return Ok(open.line());
        }
        let opened = timeout(self.start_timeout, self.open(token)).await;
        let opened = opened.unwrap_or_else(|_| Err(silence(self.start_timeout, "start_timeout")));
        let opened = opened.map_err(|error| match error.code {
            Code::Unauthorized => self.wants_sign_in(&error.message),
            _ => self.unavailable("did not start", &error.message),
        })?;
        let line = opened.line();
        // A server that was started again may have other tools.
        if connection.replace(opened).is_some() {
            self.client.list_changed.notify_one();
        }
        Ok(line)
    }

    async fn open(&self, token: Option<String>) -> Result<Connection> {
        let Self { ctx, endpoint, client, .. } = self;
        match Connection::open(ctx, endpoint, client, token.as_deref()).await {
            Err(error) if error.code == Code::Unauthorized && token.is_some() => {
                Connection::open(
                    ctx,
                    endpoint,
                    client,
                    Some(&self.token(true).await?.ok_or(error)?),
                )
                .await
            }
            opened => opened,
        }
    }

    /// The token of the person's sign-in, if they have one. One that was refused is exchanged.
    async fn token(&self, is_refused: bool) -> Result<Option<String>> {
        let Some(account) = self.endpoint.account() else { return Ok(None) };
        let Some(credentials) = self.ctx.optional::<dyn Credentials>().await? else {
            return Ok(None);
        };
        let key = match credentials.key(&account.name).await {
            Ok(Some(key)) if is_refused => credentials.renew(&account.name, key).await,
            key => key,
        };
        Ok(key.map_err(|error| self.wants_sign_in(&error.message))?.map(|key| key.value))
    }

    /// Listing restarts no server, or one that dies when it is listed would never rest.
    async fn known_line(&self) -> Result<(Service, Stderr)> {
        let known = self.connection.lock().await.as_ref().map(Connection::line);
        match known {
            Some(line) => Ok(line),
            None => self.reach().await,
        }
    }

    async fn list(&self) -> Result<(Vec<model::Tool>, Option<String>)> {
        let (peer, stderr) = self.known_line().await?;
        let info = peer.peer_info();
        let instructions = info.as_ref().and_then(|info| info.instructions.clone());
        let reason = match timeout(
            self.start_timeout,
            peer.list_all_tools_with_max_pages(MAX_PAGES),
        )
        .await
        {
            Ok(Ok(list)) if list.items.len() <= MAX_TOOLS => return Ok((list.items, instructions)),
            Ok(Ok(_)) => format!("it has more than {MAX_TOOLS}"),
            Ok(Err(ServiceError::McpError(_)))
                if info.is_some_and(|it| it.capabilities.tools.is_none()) =>
            {
                return Ok((Vec::new(), instructions));
            }
            Ok(Err(ServiceError::McpError(error))) => inert(&clip(&error.message, 400)),
            Ok(Err(error)) => stderr.explain(&self.endpoint, &error).await,
            Err(_) => silence(self.start_timeout, "start_timeout").message,
        };
        Err(self.unavailable("did not list its tools", &reason))
    }

    async fn refresh(self: &Arc<Self>, registered: &mut Registered) -> Result<()> {
        let (listed, instructions) = self.list().await?;
        let by_name: BTreeMap<_, _> = listed.iter().map(|tool| (&*tool.name, tool)).collect();
        let names = names::assign(self.ctx.row(), by_name.keys().copied());
        let wanted: BTreeMap<_, _> =
            names.into_iter().map(|(it, name)| (it, by_name[name])).collect();
        let before: BTreeSet<_> = registered.keys().cloned().collect();
        let stale = registered.extract_if(.., |name, (tool, _)| wanted.get(name) != Some(&&*tool));
        for (_, (_, effect)) in stale.collect::<Vec<_>>() {
            effect.dispose().await;
        }
        let tools = self.ctx.service::<dyn Tools>().await?;
        for (name, tool) in wanted {
            if let Entry::Vacant(place) = registered.entry(name) {
                let effect = tools.register(&self.ctx, self.offer(place.key(), tool)).await?;
                place.insert((tool.clone(), effect));
            }
        }
        let row = self.ctx.row();
        let mut status =
            format!("The MCP server `{row}` is ready, with {} tools.", registered.len());
        if !before.is_empty() {
            let now = registered.keys().cloned().collect();
            if before == now {
                return Ok(());
            }
            for (word, names) in [("New", &now - &before), ("Gone", &before - &now)] {
                if !names.is_empty() {
                    status += &format!(" {word}: {}.", Vec::from_iter(names).join(", "));
                }
            }
        }
        if let Some(text) = instructions.filter(|text| !text.trim().is_empty()) {
            status += &format!(" It says of itself:\n{}", clip(&text, MAX_INSTRUCTIONS_CHARS));
        }
        *self.status.lock() = Some(status);
        Ok(())
    }

    fn offer(self: &Arc<Self>, name: &str, tool: &model::Tool) -> Tool {
        let description = tool.description.as_deref().or(tool.title.as_deref());
        let mut parameters = (*tool.input_schema).clone();
        // Providers refuse a tool whose schema lacks these.
        parameters.entry("type").or_insert_with(|| json!("object"));
        parameters.entry("properties").or_insert_with(|| json!({}));
        let only_reads = tool.annotations.as_ref().and_then(|it| it.read_only_hint) == Some(true);
        let spec = Spec::new(name, description.unwrap_or(&tool.name), parameters.into())
            .with_returns(result::schema(tool.output_schema.as_ref().map(|it| json!(it))))
            .with_concurrent(only_reads)
            .with_effects(only_reads.then(|| vec![SideEffect::Read]))
            .with_name_only(true);
        let state = (self.clone(), tool.name.to_string());
        let run = Callback::with(state, move |(this, tool), call: Call| async move {
            // Dropping the request tells the server that it is cancelled.
            call.cancel.run(this.call(tool, &call)).await?
        });
        Tool::new(spec, run)
    }

    async fn call(&self, tool: String, call: &Call) -> Result<Output> {
        let mut request = CallToolRequestParams::new(tool);
        request.arguments = call.arguments.as_object().cloned();
        let answer = self.ask(&call.agent, |it| async move { it.call_tool(request).await }).await?;
        result::output(&self.ctx, call, answer).await
    }

    /// Makes one request. Its time limit starts again after a question to the person.
    pub async fn ask<T, F>(&self, agent: &Agent, request: impl FnOnce(Service) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, ServiceError>>,
    {
        let (service, stderr) = self.reach().await?;
        *self.client.caller.lock() = Some(agent.clone());
        let (mut request, askings) = (std::pin::pin!(request(service)), &self.client.askings);
        let outcome = loop {
            let before = askings.load(Ordering::SeqCst);
            match timeout(self.call_timeout, &mut request).await {
                Err(_) if before % 2 == 1 || askings.load(Ordering::SeqCst) != before => {}
                outcome => break outcome,
            }
        };
        match outcome {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(error)) if error.is_authorization_required() => {
                Err(match self.token(true).await? {
                    Some(_) => self
                        .unavailable("refused the call", "its sign-in is renewed, so call again"),
                    None => self.wants_sign_in("it answered 401 Unauthorized"),
                })
            }
            Ok(Err(ServiceError::McpError(error))) => {
                let is_callers = error.code == model::ErrorCode::INVALID_PARAMS;
                let code = if is_callers { Code::InvalidArgs } else { Code::Failed };
                Err(code.error(clip(&error.message, 8_000)))
            }
            Ok(Err(ServiceError::ResponseTooLarge { max_line_length })) => Err(Code::TooLarge
                .error(format!("the result is over {max_line_length} bytes; ask for less"))),
            Ok(Err(error @ (ServiceError::TransportClosed | ServiceError::TransportSend(_)))) => {
                let lost = "was lost during the call, which may have taken effect. The next call \
                            tries to reach it again";
                Err(self.unavailable(lost, &stderr.explain(&self.endpoint, &error).await))
            }
            Ok(Err(error)) => Err(Code::Failed.error(clip(&error.to_string(), 1_000))),
            Err(_) => Err(silence(self.call_timeout, "timeout").context("the call was cancelled")),
        }
    }

    fn wants_sign_in(&self, reason: &str) -> Error {
        let remedy = match self.endpoint.account() {
            Some(account) => {
                format!("run `dashr mcp login {}`", account.name.trim_start_matches("mcp:"))
            }
            None => "check its `Authorization` header".to_owned(),
        };
        self.unavailable("wants a sign-in", &format!("{reason}; {remedy}"))
    }

    fn unavailable(&self, what: &str, reason: &str) -> Error {
        Code::Unavailable.error(format!("the MCP server `{}` {what}: {reason}", self.ctx.row()))
    }
}

fn silence(waited: Duration, key: &str) -> Error {
    let seconds = waited.as_secs();
    Code::Failed.error(format!("it timed out after {seconds} s; the row's `{key}` sets that limit"))
}
