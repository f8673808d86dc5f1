//! The bundled catalogue is what `dashr models update` writes, so there is one converter.

use std::process::Command;

use anyhow::Result;

use crate::project;

const BUNDLED: &str = "plugins/providers/catalogue.jsonl";

#[derive(clap::Args)]
pub struct Args {
    /// A copy of model_prices_and_context_window.json [default: the one on GitHub]
    #[arg(long, value_name = "URL|FILE")]
    from: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    let home = tempfile::tempdir()?;
    let mut update = Command::new(project::build(false)?);
    update.args(["models", "update"]).args(args.from.map(|from| format!("--from={from}")));
    project::run(update.env("DASHR_HOME", home.path()).env_remove("DASHR_PRESET"))?;
    let made = std::fs::read(home.path().join("catalogue.jsonl"))?;
    std::fs::write(project::root().join(BUNDLED), made)?;
    println!("Wrote {BUNDLED}.");
    Ok(())
}
