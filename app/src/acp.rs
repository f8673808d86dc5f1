//! The acp front end.

use std::process::ExitCode;

pub async fn run(_: crate::flags::Flags) -> anyhow::Result<ExitCode> {
    anyhow::bail!("this command is not built yet")
}
