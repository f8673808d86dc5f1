//! `dashr preset`.

use std::process::ExitCode;

use anyhow::Result;
use camino::Utf8PathBuf;
use dashr_distro::{Lockfile, Plan, Selection, Store, Tree, finder, install};
use dashr_sdk::host::Paths;
use dashr_sdk::kernels::Kernels;
use dashr_sdk::{Cancel, Service, text};

use super::plugin::{Build, table};
use crate::diagnostics::{self, usage};
use crate::flags::Flags;
use crate::launch;
use crate::stdout;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the shipped presets and your own
    List,
    /// Print the resolved rows, with the origin of each value
    Show(Chosen),
    /// Check a preset without starting anything
    Check(Chosen),
    /// Start a preset of your own; the one named `default` holds your settings
    New {
        /// A name in your presets folder, or a path that ends in .yml
        name: String,
        /// The preset to build on
        #[arg(long, value_name = "NAME|PATH", default_value = "rlm")]
        extends: String,
    },
    /// Print the JSON Schema of presets, plugin configs included, for an editor
    Schema,
    /// Write a lockfile beside the preset
    Lock {
        /// A name or a path
        preset: String,
    },
    /// Install the plugins and Python packages that the preset's lockfile lists
    Install {
        /// A name or a path
        preset: String,
        #[command(flatten)]
        build: Build,
    },
}

#[derive(clap::Args)]
struct Chosen {
    /// A name or a path [default: the one that `dashr` would run]
    preset: Option<String>,
    /// One config value, read as YAML; repeatable
    #[arg(long, value_name = "ROW.KEY=VALUE")]
    set: Vec<String>,
    /// Fail unless the preset's lockfile matches
    #[arg(long)]
    locked: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let paths = dashr_host::paths(None)?;
    match args.command {
        Command::List => list(&paths)?,
        Command::Show(chosen) => stdout::write(chosen.plan(&paths).await?.show()?.as_bytes())?,
        Command::Check(chosen) => {
            let plan = chosen.plan(&paths).await?;
            plan.warnings().iter().for_each(|it| diagnostics::line(format_args!("warning: {it}")));
            stdout::line(format!("`{}` is valid: {} rows", plan.name(), plan.rows().len()))?;
        }
        Command::New { name, extends } => new(&paths, &name, &extends)?,
        Command::Schema => {
            let store = Store::new(&paths.home);
            let schema = store.catalog(&store.list()?).await?.schema();
            stdout::write(format!("{schema:#}\n").as_bytes())?;
        }
        Command::Lock { preset } => {
            let plan = dashr_distro::plan(&paths, &Selection::of(preset)).await?;
            let lockfile = Lockfile::of(&paths, &plan)?;
            lockfile.write()?;
            stdout::line(format!("Wrote {}", lockfile.path()))?;
        }
        Command::Install { preset, build } => install(&paths, &preset, &build).await?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Chosen {
    async fn plan(self, paths: &Paths) -> Result<Plan> {
        let flags =
            Flags { preset: self.preset, set: self.set, locked: self.locked, ..Flags::default() };
        Ok(dashr_distro::plan(paths, &flags.choice()?.selection(paths)?).await?)
    }
}

fn list(paths: &Paths) -> Result<()> {
    let finder = finder(paths);
    let describe = |name: String| {
        let about = finder.load(&name).map_or_else(
            |_| format!("(broken: `dashr preset check {name}` says why)"),
            |preset| text::headline(preset.description(), 100),
        );
        let place = if finder.own(&name).is_some() { "yours" } else { "shipped" };
        [name, place.into(), about]
    };
    table(&finder.names().into_iter().map(describe).collect::<Vec<_>>())
}

fn new(paths: &Paths, name: &str, extends: &str) -> Result<()> {
    let finder = finder(paths);
    let is_path = name.ends_with(".yml") || name.ends_with(".yaml");
    if !is_path && (name.is_empty() || name.contains('/')) {
        return Err(
            usage(format!("`{name}` is neither a name nor a path that ends in .yml")).into()
        );
    }
    let in_home = || finder.own(name).unwrap_or(paths.home.join(format!("presets/{name}.yml")));
    let path = if is_path { Utf8PathBuf::from(name) } else { in_home() };
    if path.exists() {
        return Err(usage(format!("{path} exists already; edit it, or choose another name")).into());
    }
    let parent = finder.load(extends)?;
    let is_name = finder.names().iter().any(|it| it == extends);
    let extends = parent.file().filter(|_| !is_name).map_or(extends, |file| file.as_str());
    dashr_distro::scaffold::create_preset(&path, extends)?;
    let flag = if name == "default" { String::new() } else { format!(" --preset {name}") };
    Ok(stdout::line(format!("Wrote {path}\nEdit it, then run `dashr{flag}`."))?)
}

async fn install(paths: &Paths, preset: &str, build: &Build) -> Result<()> {
    install::install(paths, preset, build.profile(), &|line| diagnostics::line(line)).await?;
    let plan = dashr_distro::plan(paths, &Selection::of(preset)).await?;
    let lockfile = Lockfile::of(paths, &plan)?;
    let verdict = match lockfile.earlier_release() {
        Some(release) => format!(
            "This machine has the plugins of {}. That locks dashr {release}, so before you use \
             --locked, run `dashr preset lock {preset}`",
            lockfile.name()
        ),
        None => lockfile.verify().map(|()| format!("This machine matches {}", lockfile.name()))?,
    };
    let launch = launch::headless(paths.clone()).await?;
    let prepared = async {
        Tree::new(&launch.registry).reconcile(plan.only(&[<dyn Kernels>::NAME])).await?;
        match launch.ctx.optional::<dyn Kernels>().await? {
            Some(kernels) => kernels.prepare(Cancel::new()).await.map(diagnostics::line),
            None => Ok(()),
        }
    };
    let prepared = prepared.await;
    launch.close().await;
    prepared?;
    Ok(stdout::line(verdict)?)
}
