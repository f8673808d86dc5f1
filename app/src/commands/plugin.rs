//! `dashr plugin`.

mod check;
mod market;
mod update;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use camino::Utf8PathBuf;
use dashr_distro::check::{Candidate, trial};
use dashr_distro::market::Markets;

use dashr_distro::{BUNDLED, Kind, Profile, Store, Wanted, install, scaffold};
use dashr_sdk::host::Paths;
use dashr_sdk::text;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::{diagnostics, stdout};
use dashr_host::{Launcher, Nobody};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the bundled plugins and those that you have added
    List {
        /// List the curated plugins that you can add instead
        #[arg(long)]
        available: bool,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Find plugins by words, in the curated index and your markets
    Search {
        /// What a name or a description has
        #[arg(required = true)]
        words: Vec<String>,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Add, list and remove the markets that plugins are found in
    #[command(subcommand)]
    Market(market::Command),
    /// Write a plugin that works and has tests as it is
    New {
        /// In Python, instead of Rust
        #[arg(long)]
        python: bool,
        /// A new folder, which names the plugin
        folder: Utf8PathBuf,
    },
    /// Fetch a plugin and store it; it runs once a preset has a row for it
    Add {
        /// A folder, NAME@MARKET, a git URL with an optional #REVISION or #REVISION:FOLDER, a built
        /// library, or npm:PACKAGE[@VERSION] for a dsh plugin
        source: String,
        #[command(flatten)]
        build: Build,
        #[command(flatten)]
        release: Release,
    },
    /// Fetch a plugin again and check it; the old version stays if that fails
    Update(update::Args),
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
    /// Write this dashr's SDK in a plugin's folder
    Upgrade {
        /// The plugin's folder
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
    /// The release of dsh to run a dsh plugin on, if not the one that DASHR pins
    #[arg(long, value_name = "VERSION")]
    dsh: Option<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let paths = dashr_host::paths(None)?;
    match args.command {
        Command::List { available: true, json } => list_available(json)?,
        Command::List { available: false, json } => list(&paths, json)?,
        Command::Search { words, json } => {
            market::search(&Markets::new(&paths.home), &words.join(" "), json)?;
        }
        Command::Market(command) => market::run(&Markets::new(&paths.home), command).await?,
        Command::New { python: true, folder } => {
            let name = scaffold::create_python(&folder)?;
            stdout::line(format!(
                "Wrote the plugin `{name}` in {folder}. Its code is in plugin.py. In that folder:\n  \
                 python3 -m unittest\n  dashr plugin check .\n  dashr plugin add ."
            ))?;
        }
        Command::New { python: false, folder } => {
            let name = scaffold::create(&folder)?;
            stdout::line(format!(
                "Wrote the plugin `{name}` in {folder}. Its code is in src/lib.rs. In that folder:\n  \
                 cargo test\n  dashr plugin check .\n  dashr plugin add ."
            ))?;
        }
        Command::Add { source, build, release } => {
            let wanted = Wanted::find(&paths, &source, release.dsh.as_deref())?;
            add(&paths, &wanted, &build).await?;
        }
        Command::Update(args) => return update::run(&paths, args).await,
        Command::Remove { name } => {
            let removed = Store::new(&paths.home).remove(&name)?;
            stdout::line(format!("Removed `{name}`, which came from {}", removed.origin()))?;
        }
        Command::Check { source, core, release, json } => {
            let candidate = Candidate::find(&paths, &source, release.dsh.as_deref()).await?;
            return check::run(&paths, &candidate, &core, json).await;
        }
        Command::Upgrade { folder } => {
            scaffold::upgrade(&folder)?;
            let version = env!("CARGO_PKG_VERSION");
            stdout::line(format!("{folder} has the SDK of dashr {version}"))?;
        }
        Command::Describe { library } => install::describe(&library).await?,
        Command::Trial { scratch } => {
            trial(Arc::new(Launcher::new(paths)), Arc::new(Nobody), &scratch).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Build {
    pub fn profile(&self) -> Profile {
        if self.debug { Profile::Dev } else { Profile::Release }
    }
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
    let added = Store::new(&paths.home).list()?.into_iter().map(|it| {
        let mut entry = json!(it);
        (entry["kind"], entry["origin"]) = (json!(it.kind()), json!(it.origin()));
        (it.name, entry)
    });
    let plugins: Vec<_> = bundled.chain(added).collect::<BTreeMap<_, _>>().into_values().collect();
    if as_json {
        return Ok(stdout::json(&plugins)?);
    }
    let row = |plugin: &serde_json::Value| {
        let field = |key: &str| plugin[key].as_str().unwrap_or_default();
        let about = text::headline(field("description"), 100);
        match field("source") {
            BUNDLED => [field("name"), field("version"), BUNDLED, &about].map(String::from),
            _ => [
                field("name"),
                field("version"),
                "added",
                &format!("{about} ({})", field("origin")),
            ]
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
    table(&plugins.into_iter().map(|it| [it.name, it.description]).collect::<Vec<_>>())?;
    diagnostics::line(
        "`dashr plugin add NAME@dashr` adds one, and `dashr preset install community` those of dsh.",
    );
    Ok(())
}

async fn add(paths: &Paths, wanted: &Wanted, build: &Build) -> Result<()> {
    let (bundled, before) = (dashr_sdk::linked(), Store::new(&paths.home).list()?);
    let (plugins, notes) = install::add(paths, wanted, build.profile(), &announce).await?;
    for added in &plugins {
        let (name, version) = (&added.name, &added.version);
        let effect = if bundled.iter().any(|it| it.manifest.name == *name) {
            format!("It replaces the bundled plugin until `dashr plugin remove {name}`.")
        } else {
            format!(
                "It runs once a preset has its row:\n  extends: rlm\n  plugins:\n    - id: {name}"
            )
        };
        let other = before.iter().find(|it| it.name == *name && it.source != added.source);
        let other = other.map(|it| format!(", in place of {}", it.origin())).unwrap_or_default();
        stdout::line(format!("Added `{name}` {version}{other}. {effect}"))?;
    }
    Ok(notes.iter().try_for_each(stdout::line)?)
}

fn announce(kind: Kind) {
    diagnostics::line(kind.trust());
}
