//! `dashr prompt`: what the model would be sent.

use std::process::ExitCode;

use anyhow::Result;
use dashr_sdk::prelude::json;
use dashr_sdk::prompt::Prompt;
use dashr_sdk::tools::Tools;

use crate::flags::Flags;
use crate::launch;
use crate::stdout;
use dashr_host::Launch;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object, with `system` and `tools`
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let launch = launch::headless(dashr_host::paths(None)?).await?;
    let printed = print(&launch, &args).await;
    launch.close().await;
    printed.map(|()| ExitCode::SUCCESS)
}

async fn print(launch: &Launch, args: &Args) -> Result<()> {
    let mut options = args.flags.options(launch.paths.clone())?;
    dashr_host::stored::adopt(&mut options).await?;
    launch.mount(&options.choice).await?;
    let scope = launch.ctx.scope();
    let system = launch.service::<dyn Prompt>().await?.system(scope).await?;
    let tools = launch.service::<dyn Tools>().await?.wire(scope).await?;
    if args.json {
        return Ok(stdout::json(&json!({ "system": system, "tools": tools }))?);
    }
    stdout::line(system)?;
    for tool in tools {
        stdout::line(format_args!(
            "\n--- tool: {} ---\n{}\n{}",
            tool.name, tool.description, tool.parameters
        ))?;
    }
    Ok(())
}
