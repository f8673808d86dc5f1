//! What the commands about models and keys share.

use dashr_host::Launch;
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;

use crate::flags::Flags;
use crate::launch;

/// The preset whose providers are meant.
#[derive(Default, clap::Args)]
pub struct Preset {
    /// The preset that names the providers [env: DASHR_PRESET] [default: your default.yml, else rlm]
    #[arg(long, value_name = "NAME|PATH")]
    preset: Option<String>,
    /// One config value, read as YAML; repeatable
    #[arg(long, value_name = "ROW.KEY=VALUE")]
    set: Vec<String>,
}

impl Preset {
    pub fn flags(self) -> Flags {
        Flags { preset: self.preset, set: self.set, ..Flags::default() }
    }
}

/// Does some work while the rows that provide models and declare accounts are mounted.
pub async fn with_providers<T>(
    paths: &Paths,
    flags: &Flags,
    work: impl AsyncFnOnce(&Launch) -> Result<T>,
) -> Result<T> {
    let plan = flags.choice()?.plan(paths).await?.without_processes();
    let launch = launch::headless(paths.clone()).await?;
    let outcome = match launch.apply(&plan).await {
        Ok(()) => work(&launch).await,
        Err(error) => Err(error),
    };
    launch.close().await;
    outcome
}
