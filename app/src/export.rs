//! `dashr session export`.

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("this command is not built yet")
}

pub async fn markdown(_: &dyn dashr_sdk::sessions::Sessions, _: &str) -> anyhow::Result<String> {
    anyhow::bail!("this command is not built yet")
}
