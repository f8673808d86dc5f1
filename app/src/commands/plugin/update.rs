//! `dashr plugin update`.

use std::io::IsTerminal;
use std::process::ExitCode;

use dashr_distro::update::{News, Updater};
use dashr_distro::{Added, Store};
use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Result};

use super::Build;
use crate::{diagnostics, stdout};

#[derive(clap::Args)]
pub struct Args {
    /// Its name [default: all that you have added]
    name: Option<String>,
    /// Let a pack's new hooks and servers run, without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    build: Build,
}

/// One that cannot be updated does not hold up the others.
pub async fn run(paths: &Paths, Args { name, yes, build }: Args) -> anyhow::Result<ExitCode> {
    let (store, mut code) = (Store::new(&paths.home), ExitCode::SUCCESS);
    let plugins = name.map_or_else(|| store.list(), |name| Ok(vec![store.get(&name)?]))?;
    if plugins.is_empty() {
        stdout::line("No plugin has been added.")?;
    }
    let mut updater = Updater::new(paths, build.profile());
    for Added { name, version, .. } in plugins {
        match updater.update(&name, &|news| review(&name, news, yes)).await {
            Ok(None) => stdout::line(format!("`{name}` {version} is up to date."))?,
            Ok(Some(new)) if new.version == version => stdout::line(format!("Updated `{name}`."))?,
            Ok(Some(new)) => {
                stdout::line(format!("Updated `{name}` from {version} to {}.", new.version))?;
            }
            Err(error) => {
                diagnostics::line(format_args!("error: `{name}` stays at {version}: {error}"));
                code = diagnostics::FAILED.into();
            }
        }
    }
    Ok(code)
}

fn review(name: &str, News { notes, programs }: &News, has_agreed: bool) -> Result<()> {
    diagnostics::line(format_args!("`{name}` has a new version."));
    for note in *notes {
        let mark = if programs.contains(note) { "(new) " } else { "" };
        diagnostics::line(format_args!("  {mark}{note}"));
    }
    if !programs.is_empty() && !has_agreed {
        if !std::io::stdin().is_terminal() {
            return Err(Code::Denied.error(
                "it has new hooks or servers, and nobody is here to ask; --yes lets them run",
            ));
        }
        let question = "Its new hooks and servers run as you, outside the sandbox. Let them?";
        if !diagnostics::confirm(question)? {
            return Err(Code::Denied.error("you did not let its new hooks and servers run"));
        }
    }
    diagnostics::line("Checking it.");
    Ok(())
}
