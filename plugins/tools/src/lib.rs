//! The tool pipeline, and the registry of slash commands.

mod arguments;
mod commands;
mod mend;
mod nested;
mod pipeline;

use dashr_sdk::prelude::*;
use dashr_sdk::tools::Tools;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Tools to hide from the model.
    mask: Vec<String>,
}

/// Keeps the tools, and runs every call through validation, policy and the log.
#[plugin(name = "tools", provide = [Tools])]
async fn tools(ctx: Context, config: Config) -> Result<()> {
    let pipeline = Arc::new(pipeline::Pipeline::new(ctx.clone()));
    pipeline.mask(&ctx, config.mask).await?;
    ctx.provide::<dyn Tools>(pipeline).await?;
    Ok(())
}
