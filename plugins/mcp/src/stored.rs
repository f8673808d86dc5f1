//! The servers of `dashr mcp add`, and of a project's `.mcp.json`.

use std::collections::HashSet;

use dashr_conventions::servers::Server;
use dashr_conventions::{Places, Settings, Variables, trust};
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::tools::Tools;

/// Starts the user's stored MCP servers, and those of the project's `.mcp.json` that are trusted.
#[plugin(name = "mcp-servers", inject = [Host, Prompt, Sandbox, Tools])]
async fn mcp_servers(ctx: Context) -> Result<()> {
    let places = Places::of(&ctx).await?;
    let settings: Vec<_> = Settings::all(&places).into_iter().flatten().collect();
    let mut servers: Vec<_> = Server::all(&places, &settings).into_iter().flatten().collect();
    if servers.is_empty() {
        return Ok(());
    }
    let (trust, mut names) = (trust::now(&ctx).await?, HashSet::new());
    servers.retain(|server| {
        server.item(&places).is_none_or(|item| item.is_in(&trust, &places))
            && names.insert(server.name.clone())
    });
    let variables = Variables::from([("CLAUDE_PROJECT_DIR".into(), places.top().to_string())]);
    Server::mount_all(&ctx, servers, &variables).await;
    Ok(())
}
