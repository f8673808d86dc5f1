//! `dashr setup`: builds the kernel's Python environment now, and not at its first use.

use std::process::ExitCode;

use anyhow::Result;
use dashr_sdk::kernels::Kernels;
use dashr_sdk::{Cancel, Service};

use crate::flags::Flags;
use crate::launch;
use crate::stdout;
use dashr_host::Launch;

#[derive(clap::Args)]
pub struct Args {
    /// The preset whose packages to install [env: DASHR_PRESET]
    #[arg(long, value_name = "NAME|PATH")]
    preset: Option<String>,
    /// One config value, such as ipython.packages=[numpy]; repeatable
    #[arg(long, value_name = "ROW.KEY=VALUE")]
    set: Vec<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let launch = launch::headless(dashr_host::paths(None)?).await?;
    let prepared = prepare(&launch, args).await;
    launch.close().await;
    stdout::line(prepared?)?;
    Ok(ExitCode::SUCCESS)
}

async fn prepare(launch: &Launch, Args { preset, set }: Args) -> Result<String> {
    let flags = Flags { preset, set, ..Flags::default() };
    launch.mount_only(&flags.choice()?, &[<dyn Kernels>::NAME]).await?;
    Ok(match launch.ctx.optional::<dyn Kernels>().await? {
        Some(kernels) => format!("Ready: {}", kernels.prepare(Cancel::new()).await?),
        None => "This preset has no kernel, so there is nothing to set up.".into(),
    })
}
