//! A server's tools, kept in step with its list. A server that has died is started again by the
//! next call, and no call is ever sent twice.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use dashr_sdk::LatchGuard;
use dashr_sdk::prelude::*;
use dashr_sdk::text::{clip, inert};
use dashr_sdk::tools::{Call, Output, SideEffect, Spec, Tool, Tools};
use dashr_sdk::user::Notice;
use parking_lot::Mutex;
use rmcp::model::{self, CallToolRequestParams};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::config::{Config, Endpoint};
use crate::connection::{Connection, Stderr};
use crate::{names, result};

const MAX_PAGES: usize = 1_000;
const MAX_TOOLS: usize = 2_000;
const MAX_INSTRUCTIONS_CHARS: usize = 2_000;
/// A server that announces changes without end is listed no more often than this.
const LIST_PAUSE: Duration = Duration::from_millis(100);

pub struct Server {
    ctx: Context,
    endpoint: Endpoint,
    call_timeout: Duration,
    start_timeout: Duration,
    connection: tokio::sync::Mutex<Option<Connection>>,
    list_changed: Arc<Notify>,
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
            list_changed: Arc::default(),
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
        loop {
            if let Err(error) = self.refresh(&mut registered).await {
                if registered.is_empty() {
                    let text = format!("The MCP server `{}` is unavailable.", self.ctx.row());
                    *self.status.lock() = Some(text);
                }
                self.ctx.emit(Notice::warning(error.message)).await;
            }
            drop(first_try.take());
            tokio::time::sleep(LIST_PAUSE).await;
            self.list_changed.notified().await;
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
    async fn reach(&self) -> Result<(Peer<RoleClient>, Stderr)> {
        let mut connection = self.connection.lock().await;
        if let Some(open) = connection.as_ref().filter(|it| it.is_open()) {
            return Ok(open.line());
        }
        let opening = Connection::open(&self.ctx, &self.endpoint, self.list_changed.clone());
        let opened = timeout(self.start_timeout, opening).await;
        let opened = opened.unwrap_or_else(|_| Err(silence(self.start_timeout, "start_timeout")));
        let opened = opened.map_err(|error| self.unavailable("did not start", &error.message))?;
        let line = opened.line();
        // A server that was started again may have other tools.
        if connection.replace(opened).is_some() {
            self.list_changed.notify_one();
        }
        Ok(line)
    }

    async fn list(&self) -> Result<(Vec<model::Tool>, Option<String>)> {
        let known = self.connection.lock().await.as_ref().map(Connection::line);
        // Listing restarts no server, or one that dies when it is listed would never rest.
        let (peer, stderr) = match known {
            Some(line) => line,
            None => self.reach().await?,
        };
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
        let (peer, stderr) = self.reach().await?;
        let mut request = CallToolRequestParams::new(tool);
        request.arguments = call.arguments.as_object().cloned();
        match timeout(self.call_timeout, peer.call_tool(request)).await {
            Ok(Ok(answer)) => result::output(&self.ctx, call, answer).await,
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

    fn unavailable(&self, what: &str, reason: &str) -> Error {
        Code::Unavailable.error(format!("the MCP server `{}` {what}: {reason}", self.ctx.row()))
    }
}

fn silence(waited: Duration, key: &str) -> Error {
    let seconds = waited.as_secs();
    Code::Failed.error(format!("it timed out after {seconds} s; the row's `{key}` sets that limit"))
}
