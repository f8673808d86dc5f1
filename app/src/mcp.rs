//! `dashr mcp`: the `ipython` tool over the Model Context Protocol on stdio, for other agents.

mod offer;
mod relay;

use std::process::ExitCode;

use anyhow::Context as _;
use dashr_sdk::message::{Block, Message};
use dashr_sdk::prelude::*;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use self::offer::Offer;
use self::relay::Relay;
use crate::flags::Flags;
use crate::launch;
use crate::run::Signals;
use dashr_host::Launch;
use dashr_transcript::export;

/// Clients join a result's blocks, and the notes would then read as more of the cell's output.
const NOTES_HEADING: &str = "[The output ends here. Notes from the server follow.]";

struct Server {
    offer: Offer,
    relay: Relay,
}

pub async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let launch = launch::headless(dashr_host::paths(None)?).await?;
    let outcome = tokio::select! {
        outcome = serve(&launch, &flags) => outcome.map(|()| ExitCode::SUCCESS),
        signal = signals.next() => Ok((128 + signal).into()),
    };
    // Clients close stdin and soon send a signal too, which must not cost the last snapshot.
    launch.close().await;
    outcome
}

async fn serve(launch: &Launch, flags: &Flags) -> anyhow::Result<()> {
    let mounted = launch::mount(&launch, flags).await?;
    let offer = Offer::prepare(launch, flags, &mounted.plan).await?;
    let relay = Relay::attach(launch, launch.start_agent(&flags.context, &mounted).await?).await?;
    match (Server { offer, relay }).serve((tokio::io::stdin(), tokio::io::stdout())).await {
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
        Ok(ListToolsResult::with_all_items(self.offer.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let result = match self.relay.call(&request.name, &arguments, context.ct.cancelled()).await
        {
            Ok((result, notes)) => {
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
