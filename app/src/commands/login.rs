//! `dashr login`.

use std::io::{IsTerminal, Read};
use std::process::ExitCode;

use dashr_distro::Store;
use dashr_sandbox::{CREDENTIALS_FILE, PROVIDER_KEYS, SEARCH_KEYS};
use dashr_sdk::text;

use crate::diagnostics::{self, usage};
use dashr_distro::credentials::{self, MAX_KEY_BYTES};

#[derive(clap::Args)]
pub struct Args {
    /// Such as deepseek, anthropic or openai. The key is asked for, or read from stdin
    provider: String,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (home, provider) = (dashr_host::paths(None)?.home, args.provider.to_lowercase());
    let known = || PROVIDER_KEYS.into_iter().chain(SEARCH_KEYS);
    let variable = known().find(|(name, _)| *name == provider).map(|(_, variable)| variable);
    // An added plugin may bring a provider of its own.
    if variable.is_none() && Store::new(&home).list()?.is_empty() {
        let names: Vec<_> = known().map(|(name, _)| name).collect();
        let remedy = text::nearest(&provider, names.iter().copied())
            .map_or(format!("name one of {}", names.join(", ")), |it| {
                format!("did you mean {it}?")
            });
        // What was typed is not repeated, in case it is the key itself.
        return Err(usage(format!("no provider of that name takes a key; {remedy}")).into());
    }
    credentials::store(&home, &provider, &ask(&provider)?)?;
    diagnostics::line(format_args!(
        "Stored the key for {provider} in {}.",
        home.join(CREDENTIALS_FILE)
    ));
    if let Some(variable) =
        variable.filter(|it| std::env::var_os(it).is_some_and(|it| !it.is_empty()))
    {
        diagnostics::line(format_args!(
            "warning: {variable} is set, and is used instead while it is"
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn ask(provider: &str) -> std::io::Result<String> {
    if std::io::stdin().is_terminal() {
        return rpassword::prompt_password(format!("Key for {provider} (not shown): "));
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(4 * MAX_KEY_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
