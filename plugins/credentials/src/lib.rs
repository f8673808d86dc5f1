//! The owner of keys and other secrets.

mod command;
mod file;
mod secrets;
mod service;

use dashr_sdk::credentials::{Account, Credentials};
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;

pub use crate::file::CREDENTIALS_FILE;
use crate::file::KeyFile;
use crate::service::Keeper;

/// What 0.1.0 hid and took a login for under every preset, and so every later release must.
/// Anything newer is declared by the plugin that uses it.
const PROMISED: [(&str, &[&str]); 9] = [
    ("anthropic", &["ANTHROPIC_API_KEY"]),
    ("brave", &["BRAVE_API_KEY"]),
    ("compat", &["DASHR_API_KEY"]),
    ("deepseek", &["DEEPSEEK_API_KEY"]),
    ("gemini", &["GEMINI_API_KEY"]),
    ("jupyter", &["JUPYTER_TOKEN", "JUPYTERHUB_API_TOKEN"]),
    ("openai", &["OPENAI_API_KEY"]),
    ("openrouter", &["OPENROUTER_API_KEY"]),
    ("tavily", &["TAVILY_API_KEY"]),
];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Environment variables that cells and commands get although they hold a secret.
    pass_env: Vec<String>,
}

/// Finds and stores keys, and keeps every declared secret from cells, commands and the log.
#[plugin(name = "credentials", inject = [Host], provide = [Credentials])]
async fn credentials(ctx: Context, config: Config) -> Result<()> {
    let home = ctx.service::<dyn Host>().await?.paths().await?.home;
    let keeper = Arc::new(Keeper::new(ctx.clone(), home, config.pass_env));
    for (name, variables) in PROMISED {
        let variables = variables.iter().map(|&variable| variable.into()).collect();
        let account = Account::new(name).with_variables(variables);
        keeper.declare(&ctx.ordered(i32::MAX), account).await?;
    }
    ctx.provide::<dyn Credentials>(keeper).await?;
    Ok(())
}

/// A key that `dashr login` stored. [`Host::key`] needs it before any row is mounted.
pub fn stored_key(home: &Utf8Path, account: &str) -> Result<Option<String>> {
    Ok(KeyFile::new(home).read()?.key(account))
}
