//! `dashr plugin`.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use camino::Utf8PathBuf;
use dashr_distro::check::{self, Candidate, Outcome, Verdict};
use dashr_distro::{Added, BUNDLED, Npm, Profile, Source, Store, install, scaffold};
use dashr_sdk::host::Paths;
use dashr_sdk::text;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::{diagnostics, stdout};
use dashr_host::{Launcher, Nobody};

const NPM_TRUST: &str = "A dsh plugin is trusted code: no install script runs, but the plugin is \
                         started now, outside the sandbox, to see what it needs.";
const TRUST: &str = "A native plugin is trusted code: its build and its library run outside \
                     the sandbox, with all your rights.";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the bundled plugins and those that you have added
    List {
        /// List the curated dsh plugins that you can add instead
        #[arg(long)]
        available: bool,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Write a plugin crate that builds and tests as it is
    New {
        /// A new folder, which names the plugin
        folder: Utf8PathBuf,
    },
    /// Build a plugin and store it; it runs once a preset has a row for it
    Add {
        /// A crate's folder, a git URL with an optional #REVISION, a built library, or
        /// npm:PACKAGE[@VERSION] for a dsh plugin
        source: String,
        #[command(flatten)]
        build: Build,
        #[command(flatten)]
        release: Release,
    },
    /// Forget an added plugin
    Remove {
        /// Its name
        name: String,
    },
    /// Load, mount, run the smoke scenario, unmount with nothing left, and mount again
    Check {
        /// Whatever `add` takes, a plugin's name, or a preset
        source: String,
        /// Check it in this dashr binary instead; repeatable
        #[arg(long, value_name = "PATH")]
        core: Vec<Utf8PathBuf>,
        #[command(flatten)]
        release: Release,
        /// Print a JSON array of verdicts
        #[arg(long)]
        json: bool,
    },
    /// Refresh a plugin crate's copy of the SDK
    Upgrade {
        /// The crate's folder
        folder: Utf8PathBuf,
    },
    /// The part of `add` that loads the library
    #[command(hide = true)]
    Describe { library: Utf8PathBuf },
    /// The part of `check` that runs the plugin
    #[command(hide = true)]
    Trial { scratch: Utf8PathBuf },
}

#[derive(clap::Args)]
pub struct Build {
    /// Build without optimisation, which is quicker to build and slower to load
    #[arg(long)]
    debug: bool,
}

#[derive(clap::Args)]
struct Release {
    /// The release of dsh to run an npm package on, if not the one that DASHR pins
    #[arg(long, value_name = "VERSION")]
    dsh: Option<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let paths = dashr_host::paths(None)?;
    match args.command {
        Command::List { available: true, json } => list_available(json)?,
        Command::List { available: false, json } => list(&paths, json)?,
        Command::New { folder } => {
            let name = scaffold::create(&folder)?;
            stdout::line(format!(
                "Wrote the plugin `{name}` in {folder}. Its code is in src/lib.rs. In that folder:\n  \
                 cargo test\n  dashr plugin check .\n  dashr plugin add ."
            ))?;
        }
        Command::Add { source, build, release } => {
            match Npm::parse(&source, release.dsh.as_deref())? {
                Some(package) => add_npm(&paths, &package).await?,
                None => add(&paths, &Source::parse(&source)?, &build).await?,
            }
        }
        Command::Remove { name } => {
            let removed = Store::new(&paths.home).remove(&name)?;
            stdout::line(format!("Removed `{name}`, which came from {}", removed.source))?;
        }
        Command::Check { source, core, release, json } => {
            let candidate = Candidate::find(&paths, &source, release.dsh.as_deref()).await?;
            return check(&paths, &candidate, &core, json).await;
        }
        Command::Upgrade { folder } => {
            scaffold::upgrade(&folder)?;
            let version = env!("CARGO_PKG_VERSION");
            stdout::line(format!(
                "{folder} has the SDK of dashr {version}; `dashr plugin add` builds it again"
            ))?;
        }
        Command::Describe { library } => install::describe(&library).await?,
        Command::Trial { scratch } => {
            check::trial(Arc::new(Launcher(paths)), Arc::new(Nobody), &scratch).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Build {
    pub fn profile(&self) -> Profile {
        if self.debug { Profile::Dev } else { Profile::Release }
    }
}

/// What a person is told before a source's code runs.
pub fn trust(source: &str) -> &'static str {
    if source.starts_with("npm:") { NPM_TRUST } else { TRUST }
}

/// Prints rows in aligned columns.
pub fn table<const N: usize>(rows: &[[String; N]]) -> Result<()> {
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    for row in rows {
        let pad =
            |(cell, width): (&String, usize)| format!("{cell}{}", " ".repeat(width - cell.width()));
        stdout::line(row.iter().zip(widths).map(pad).collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

fn list(paths: &Paths, as_json: bool) -> Result<()> {
    let bundled = dashr_sdk::linked().into_iter().map(|plugin| plugin.manifest).map(|it| {
        let entry = json!({
            "name": it.name, "version": it.version, "description": it.description, "source": BUNDLED,
        });
        (it.name, entry)
    });
    let added = Store::new(&paths.home).list()?.into_iter().map(|it| (it.name.clone(), json!(it)));
    let plugins: Vec<_> = bundled.chain(added).collect::<BTreeMap<_, _>>().into_values().collect();
    if as_json {
        return Ok(stdout::json(&plugins)?);
    }
    let row = |plugin: &serde_json::Value| {
        let field = |key: &str| plugin[key].as_str().unwrap_or_default();
        let about = text::headline(field("description"), 100);
        match field("source") {
            BUNDLED => [field("name"), field("version"), BUNDLED, &about].map(String::from),
            source => [field("name"), field("version"), "added", &format!("{about} ({source})")]
                .map(String::from),
        }
    };
    table(&plugins.iter().map(row).collect::<Vec<_>>())
}

fn list_available(as_json: bool) -> Result<()> {
    let plugins = dashr_distro::available()?;
    if as_json {
        return Ok(stdout::json(&plugins)?);
    }
    table(&plugins.into_iter().map(|it| [it.source, it.description]).collect::<Vec<_>>())?;
    diagnostics::line(
        "`dashr plugin add SOURCE` adds one, and `dashr preset install community` all.",
    );
    Ok(())
}

async fn add_npm(paths: &Paths, source: &Npm) -> Result<()> {
    diagnostics::line(NPM_TRUST);
    let (Added { name, version, .. }, notes) = install::add_npm(paths, source).await?;
    stdout::line(format!("Added `{name}` {version}. {}", row_for(&name)))?;
    Ok(notes.iter().try_for_each(stdout::line)?)
}

fn row_for(name: &str) -> String {
    format!("It runs once a preset has its row:\n  extends: rlm\n  plugins:\n    - id: {name}")
}

async fn add(paths: &Paths, source: &Source, build: &Build) -> Result<()> {
    diagnostics::line(TRUST);
    let bundled = dashr_sdk::linked();
    for added in install::add(paths, source, build.profile()).await? {
        let (name, version) = (&added.name, &added.version);
        let effect = if bundled.iter().any(|it| it.manifest.name == *name) {
            format!("It replaces the bundled plugin until `dashr plugin remove {name}`.")
        } else {
            row_for(name)
        };
        stdout::line(format!("Added `{name}` {version}. {effect}"))?;
    }
    Ok(())
}

async fn check(
    paths: &Paths,
    candidate: &Candidate,
    cores: &[Utf8PathBuf],
    as_json: bool,
) -> Result<ExitCode> {
    let mut verdicts = if cores.is_empty() { candidate.check(paths).await? } else { Vec::new() };
    for core in cores {
        verdicts.extend(candidate.check_in(core).await);
    }
    if as_json {
        stdout::json(&verdicts)?;
    } else {
        verdicts
            .iter()
            .try_for_each(|verdict| stdout::line(describe(verdict, !cores.is_empty())))?;
    }
    // The report may be going to a file, and an exit that is not 0 has its cause on stderr.
    if let Some(first) = verdicts.iter().find(|verdict| verdict.outcome != Outcome::Pass) {
        let cause = first.reason.as_deref().and_then(|it| it.lines().next()).unwrap_or_default();
        diagnostics::line(format_args!("error: {} did not pass: {cause}", first.name));
    }
    let has = |outcome| verdicts.iter().any(|verdict| verdict.outcome == outcome);
    Ok(if has(Outcome::Fail) {
        diagnostics::FAILED.into()
    } else if has(Outcome::Refused) || has(Outcome::NotRun) {
        diagnostics::USAGE.into()
    } else {
        ExitCode::SUCCESS
    })
}

fn describe(verdict: &Verdict, names_core: bool) -> String {
    let outcome = match verdict.outcome {
        Outcome::Pass => "pass",
        Outcome::Fail => "FAIL",
        Outcome::Refused => "REFUSED",
        Outcome::NotRun => "NOT RUN",
    };
    let core = if names_core { format!(" in {}", verdict.core) } else { String::new() };
    let mut lines = vec![format!("{outcome}: {}{core}", verdict.name)];
    lines.extend(
        (!verdict.passed.is_empty()).then(|| format!("  ok: {}", verdict.passed.join(", "))),
    );
    lines.extend(verdict.reason.iter().flat_map(|it| it.lines()).map(|line| format!("  {line}")));
    lines.extend(verdict.notes.iter().map(|note| format!("  {note}")));
    lines.join("\n")
}
