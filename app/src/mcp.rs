//! `dashr mcp`: the `ipython` tool over the Model Context Protocol on stdio, for other agents.

use std::process::ExitCode;

use anyhow::Context as _;
use dashr_host::protocol::{Called, Cause, Offer, Request, Since};
use dashr_host::{Client, Host, Options};
use dashr_sdk::message::{Block, Message};
use dashr_sdk::prelude::*;
use dashr_transcript::export;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::commands::live;
use crate::flags::Flags;
use crate::run::Signals;

/// Clients join a result's blocks, and the notes would then read as more of the cell's output.
const NOTES_HEADING: &str = "[The output ends here. Notes from the server follow.]";

struct Server {
    client: Client,
    offer: Offer,
}

pub async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let options = Options { is_relayed: true, ..flags.options(dashr_host::paths(None)?)? };
    let host = Host::new(options).await?;
    let outcome = tokio::select! {
        outcome = serve(&host) => outcome.map(|()| ExitCode::SUCCESS),
        signal = signals.next() => Ok((128 + signal).into()),
    };
    // Clients close stdin and soon send a signal too, which must not cost the last snapshot.
    host.close(Cause::Done).await;
    outcome
}

async fn serve(host: &Arc<Host>) -> anyhow::Result<()> {
    let (client, updates) = host.connect();
    client.follow(Since::Now);
    tokio::spawn(live::show_notices(updates));
    host.start().await?;
    let offer = client.ask(Request::Offer).await?;
    match (Server { client, offer }).serve((tokio::io::stdin(), tokio::io::stdout())).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        service => {
            service.context("the client does not speak MCP")?.waiting().await?;
            Ok(())
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("dashr", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.offer.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.offer.tools.iter().cloned().map(|tool| {
            let schema = tool.parameters.as_object().cloned().unwrap_or_default();
            Tool::new(tool.name, tool.description, schema)
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let (call, cancel) =
            (Request::Call { name: request.name.into(), arguments }, Cancel::new());
        let _if_given_up = cancel.guard();
        let called = tokio::spawn(self.client.ask_until(call, cancel));
        let called = context.ct.run_until_cancelled(called).await.and_then(Result::ok);
        let result = match called.unwrap_or_else(|| Err(Error::cancelled())) {
            Ok(Called { result, notes }) => {
                let heading = (!notes.is_empty()).then(|| ContentBlock::text(NOTES_HEADING));
                let notes = notes.iter().flat_map(|note| content(note));
                let content = content(&result).chain(heading).chain(notes).collect();
                match result.is_error {
                    true => CallToolResult::error(content),
                    false => CallToolResult::success(content),
                }
            }
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        };
        Ok(result.into())
    }
}

fn content(message: &Message) -> impl Iterator<Item = ContentBlock> {
    message.content.iter().filter_map(|block| match block {
        Block::Text { text } => Some(ContentBlock::text(text)),
        Block::Image(image) => {
            Some(ContentBlock::image(export::encoded(image)?, &image.media_type))
        }
        _ => None,
    })
}
