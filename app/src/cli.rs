//! The command line, and which code each command runs.

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use dashr_sdk::text::nearest;

use crate::commands::{
    demo, doctor, harness, live, login, models, plugin, preset, prompt, replay, servers, session,
    setup, trust, web,
};
use crate::flags::{Flags, Pictures};
use crate::{acp, run, stdout, tui};

const EXAMPLES: &str = "\
Examples:
  dashr demo                                   see it work, with no key
  dashr                                        talk to it in this folder
  dashr 'Fix the failing test'                 the same, with a first message
  dashr web                                    the same, as a notebook in your browser
  dashr run 'Fix the failing test'             one task; the answer goes to stdout
  git diff | dashr run 'Review this'           piped input joins the prompt
  dashr run --context log=big.log 'Why did it crash?'
  dashr run --detach 'Upgrade the tests'       go on in the background; see `dashr ps`
  dashr --model ollama/qwen3 --continue        go on with this folder's newest session";

/// A coding agent whose one tool is a persistent IPython kernel.
///
/// With no command it opens the terminal UI in the current folder.
#[derive(Parser)]
#[command(name = "dashr", version, after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// The first message
    #[arg(value_parser = no_typo)]
    prompt: Option<String>,
    #[command(flatten)]
    pictures: Pictures,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Do one task with nobody watching
    Run(run::Args),
    #[command(flatten)]
    Live(live::Command),
    /// Work in a browser, and serve the HTTP API
    Web(web::Args),
    /// Watch the real stack follow a scripted model on a scratch project; needs no key
    Demo,
    /// Build the kernel's Python environment now, instead of on first need
    Setup(setup::Args),
    /// Check Python, the kernel, the sandbox, keys and plugins; with --model, try that model
    Doctor(doctor::Args),
    /// Store a provider's key, or sign in to it through a browser
    Login(login::Args),
    /// Remove a provider's stored key or sign-in
    Logout(login::LogoutArgs),
    /// List the models that you can use, with their windows and prices
    Models(models::Args),
    /// Print what the model would be sent, without calling it
    Prompt(prompt::Args),
    /// List, show, search, fork, export, import and remove sessions
    #[command(subcommand)]
    Session(session::Command),
    /// Run a session again with its recorded replies, and report the results that differ
    Replay(replay::Args),
    /// Inspect, check, create and lock presets
    Preset(preset::Args),
    /// Create, add, remove and check plugins
    Plugin(plugin::Args),
    /// Inspect and roll back the notes, memories and skills that agents have saved
    Harness(harness::Args),
    /// Serve an editor over the Agent Client Protocol on stdio
    Acp(acp::Args),
    /// Let this project's hooks, MCP servers, allow rules and preset be used
    Trust(trust::Args),
    /// Add, list and remove MCP servers; with no command, serve the `ipython` tool on stdio
    Mcp(servers::Args),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Cli {
    pub async fn run(self) -> Result<ExitCode> {
        let Some(command) = self.command else {
            let start =
                tui::Start { prompt: self.prompt, images: self.pictures.images, is_brief: false };
            return tui::run(dashr_host::paths(None)?, self.flags, start).await;
        };
        match command {
            Command::Run(args) => run::run(args).await,
            Command::Live(command) => live::run(command).await,
            Command::Web(args) => web::run(args).await,
            Command::Demo => demo::run().await,
            Command::Setup(args) => setup::run(args).await,
            Command::Doctor(args) => doctor::run(args).await,
            Command::Login(args) => login::run(args).await,
            Command::Logout(args) => login::logout(args).await,
            Command::Models(args) => models::run(args).await,
            Command::Prompt(args) => prompt::run(args).await,
            Command::Session(command) => session::run(command).await,
            Command::Replay(args) => replay::run(args).await,
            Command::Preset(args) => preset::run(args).await,
            Command::Plugin(args) => plugin::run(args).await,
            Command::Harness(args) => harness::run(args).await,
            Command::Acp(args) => acp::run(args).await,
            Command::Trust(args) => trust::run(&args),
            Command::Mcp(args) => servers::run(args).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "dashr", &mut script);
                stdout::write(&script)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

/// One word that is like a command is more likely that command, misspelt or misplaced.
fn no_typo(prompt: &str) -> Result<String, String> {
    let cli = Cli::command();
    let names = cli.get_subcommands().filter(|it| !it.is_hide_set()).map(clap::Command::get_name);
    match nearest(prompt, names.chain(["help"])).filter(|_| !prompt.contains(char::is_whitespace)) {
        Some(name) if name == prompt => Err(format!("put the command first, as `dashr {name} …`")),
        Some(name) => Err(format!("there is no such command; did you mean `dashr {name}`?")),
        None => Ok(prompt.to_owned()),
    }
}
