//! `dashr login` and `dashr logout`.

use std::io::{IsTerminal, Read};
use std::process::{Command, ExitCode, Stdio};

use dashr_distro::Store;
use dashr_sdk::credentials::{Account, Browser, Credentials, Source, Standing};
use dashr_sdk::prelude::*;
use dashr_sdk::text;

use super::accounts::{Preset, with_providers};
use crate::diagnostics::{self, usage};

/// Far more than any key, which the service then refuses.
const MAX_INPUT_BYTES: u64 = 64 << 10;
const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(Default, clap::Args)]
pub struct Args {
    /// Such as deepseek, openai or an endpoint of your preset. The key is asked for, or read from stdin
    provider: Option<String>,
    /// Sign in through a browser, which openai and openrouter offer
    #[arg(long)]
    browser: bool,
    /// Likewise, with a browser on another machine; the default over SSH
    #[arg(long)]
    remote: bool,
    #[command(flatten)]
    preset: Preset,
}

#[derive(clap::Args)]
pub struct LogoutArgs {
    /// The name that `dashr login` was given
    provider: String,
    #[command(flatten)]
    preset: Preset,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { provider, browser, remote, preset } = args;
    with_credentials(preset, async |credentials, home| {
        let known = credentials.accounts().await?;
        let name = provider.map_or_else(|| ask_which(&known), Ok)?.trim().to_lowercase();
        let account = find(&known, &name, home)?;
        let key = if browser || remote { None } else { ask_for_key(&account)? };
        diagnostics::line(match key {
            Some(key) => credentials.store(&name, &key).await?,
            None => credentials.sign_in(&name, terminal_browser(remote)).await?,
        });
        warn_of_other_key(credentials, &name, "is used instead").await
    })
    .await
}

pub async fn logout(args: LogoutArgs) -> anyhow::Result<ExitCode> {
    let name = args.provider.trim().to_lowercase();
    with_credentials(args.preset, async |credentials, home| {
        // A key can outlive the endpoint that it was for.
        if credentials.remove(&name).await? {
            diagnostics::line(format_args!("Removed what was stored for {name}."));
        } else {
            find(&credentials.accounts().await?, &name, home)?;
            diagnostics::line(format_args!("Nothing is stored for {name}."));
        }
        warn_of_other_key(credentials, &name, "is still used").await
    })
    .await
}

async fn with_credentials(
    preset: Preset,
    work: impl AsyncFnOnce(&dyn Credentials, &Utf8Path) -> Result<()>,
) -> anyhow::Result<ExitCode> {
    let (paths, mut flags) = (dashr_host::paths(None)?, preset.flags());
    // A default preset that is broken must not keep the person from a bundled provider.
    if flags.preset.is_none()
        && flags.set.is_empty()
        && let Err(error) = flags.choice()?.plan(&paths).await
    {
        diagnostics::line(format_args!("warning: only the bundled providers are known: {error}"));
        flags.preset = Some("rlm".into());
    }
    with_providers(&paths, &flags, async |launch| {
        work(&*launch.service::<dyn Credentials>().await?, &paths.home).await
    })
    .await?;
    Ok(ExitCode::SUCCESS)
}

fn find(known: &[Standing], name: &str, home: &Utf8Path) -> Result<Account> {
    if let Some(standing) = known.iter().find(|it| it.account.name == name) {
        return Ok(standing.account.clone());
    }
    // An added plugin may read a key that it never declares.
    if !name.is_empty() && !Store::new(home).list()?.is_empty() {
        return Ok(Account::new(name));
    }
    let remedy = match text::nearest(name, names(known)) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => format!("name one of {}", names(known).join(", ")),
    };
    // What was typed is not repeated, in case it is the key itself.
    Err(usage(format!("no provider of that name takes a key; {remedy}")))
}

fn names(known: &[Standing]) -> Vec<&str> {
    known.iter().map(|it| it.account.name.as_str()).collect()
}

fn ask_which(known: &[Standing]) -> Result<String> {
    let names = names(known).join(", ");
    if !std::io::stdin().is_terminal() {
        return Err(usage(format!("name the provider, as one of {names}")));
    }
    diagnostics::line(format_args!("Which provider? One of {names}"));
    Ok(read_line().unwrap_or_default())
}

/// Nothing, if the person would rather use the browser.
fn ask_for_key(account: &Account) -> Result<Option<String>> {
    if !std::io::stdin().is_terminal() {
        let mut bytes = Vec::new();
        std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut bytes)?;
        return text::decode(&bytes)
            .map(Some)
            .map_err(|why| usage(format!("that is no key: {why}")));
    }
    let has_browser = account.sign_in.is_some();
    let other_way = if has_browser { ", or just Enter to sign in through a browser" } else { "" };
    let key =
        rpassword::prompt_password(format!("Key for {} (not shown){other_way}: ", account.name))?;
    Ok(Some(key).filter(|key| !has_browser || !key.trim().is_empty()))
}

/// The person's side of a sign-in, given a way to tell them something and one to read what they
/// paste.
pub fn browser(
    is_remote: bool,
    say: Callback<String, ()>,
    pasted: Callback<(), String>,
) -> Browser {
    let is_elsewhere = is_remote || is_over_ssh();
    let open = Callback::with(say, move |say, page: String| async move {
        if !is_elsewhere {
            open_page(&page);
        }
        say.call(format!(
            "Sign in on this page:\n\n  {page}\n\nIf it ends with a code, or at an address that \
             does not load, paste that here."
        ))
        .await
    });
    Browser::new(open, pasted).with_is_elsewhere(is_elsewhere)
}

pub fn terminal_browser(is_remote: bool) -> Browser {
    let say = Callback::new(|text: String| async move {
        diagnostics::line(text);
        Ok(())
    });
    let pasted = Callback::new(move |()| async move {
        match tokio::task::spawn_blocking(read_line).await? {
            Some(line) => Ok(line),
            None if is_remote || is_over_ssh() => {
                Err(usage("nothing was pasted, so nothing was stored"))
            }
            // With no input, only the browser can answer.
            None => std::future::pending().await,
        }
    });
    browser(is_remote, say, pasted)
}

fn is_over_ssh() -> bool {
    std::env::var_os("SSH_CONNECTION").is_some()
}

/// If there is no browser, the person still has the address.
pub fn open_page(page: &str) {
    let opener = std::env::var_os("BROWSER").filter(|it| !it.is_empty()).unwrap_or(OPENER.into());
    let mut command = Command::new(opener);
    drop(
        command.arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn(),
    );
}

fn read_line() -> Option<String> {
    std::io::stdin().lines().map_while(Result::ok).find(|line| !line.trim().is_empty())
}

async fn warn_of_other_key(credentials: &dyn Credentials, name: &str, fate: &str) -> Result<()> {
    let standing = credentials.accounts().await?.into_iter().find(|it| it.account.name == name);
    let other = match standing.and_then(|it| it.source) {
        Some(Source::Variable(variable)) => variable,
        Some(Source::Command) => "its `key_command`".into(),
        _ => return Ok(()),
    };
    diagnostics::line(format_args!("warning: {other} is set, and {fate} while it is"));
    Ok(())
}
