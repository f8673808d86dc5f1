//! The flags that every way of running an agent takes. They become the preset's last layer.

mod worktree;

use std::num::NonZeroU64;

use camino::Utf8PathBuf;
use dashr_host::{Binding, Choice, Flag, Options, Resume};
use dashr_sdk::Result;
use dashr_sdk::host::Paths;
use serde_json::json;

use crate::diagnostics::usage;

#[derive(Clone, Default, clap::Args)]
pub struct Flags {
    /// The model to use [env: DASHR_MODEL]
    #[arg(long, value_name = "PROVIDER/MODEL", help_heading = "Model")]
    pub model: Option<String>,
    /// Where its API is, instead of the provider's own URL
    #[arg(long, value_name = "URL", help_heading = "Model")]
    pub base_url: Option<String>,
    /// Its context window, in tokens
    #[arg(long, value_name = "N", help_heading = "Model")]
    pub context_window: Option<NonZeroU64>,
    /// How hard it should think, such as low or high
    #[arg(long, value_name = "LEVEL", help_heading = "Model")]
    pub effort: Option<String>,

    /// The plugins to run [env: DASHR_PRESET] [default: your default.yml, else rlm]
    #[arg(long, value_name = "NAME|PATH", help_heading = "Preset")]
    pub preset: Option<String>,
    /// One config value, read as YAML; repeatable
    #[arg(long, value_name = "ROW.KEY=VALUE", help_heading = "Preset")]
    pub set: Vec<String>,
    /// Refuse to run unless the preset's lockfile matches
    #[arg(long, help_heading = "Preset")]
    pub locked: bool,

    /// What cells, commands and tools may write [default: workspace-write]
    #[arg(long, value_name = "MODE", help_heading = "Sandbox")]
    #[arg(value_parser = ["read-only", "workspace-write", "danger-full-access"])]
    pub sandbox: Option<String>,
    /// One more writable folder; repeatable
    #[arg(long, value_name = "DIR", help_heading = "Sandbox")]
    pub add_dir: Vec<Utf8PathBuf>,
    /// No network for cells and commands
    #[arg(long, help_heading = "Sandbox")]
    pub no_network: bool,
    /// Ask before any edit or command that no rule allows
    #[arg(long, help_heading = "Sandbox")]
    pub ask: bool,
    /// Use the project's hooks, MCP servers, allow rules and preset in this run
    #[arg(long, help_heading = "Sandbox")]
    pub trust_workspace: bool,

    /// Go on with this session; a unique prefix of its id will do, and with none the UI lists them
    #[arg(long, value_name = "ID", help_heading = "Session", num_args = 0..=1, default_missing_value = "")]
    pub resume: Option<String>,
    /// Go on with the newest session of this folder
    #[arg(long = "continue", conflicts_with = "resume", help_heading = "Session")]
    pub continue_last: bool,
    /// Give the session a name, which lists show
    #[arg(long, help_heading = "Session")]
    pub name: Option<String>,
    /// Work in a git worktree beside the repository: a new one, or the one of this name
    #[arg(long, value_name = "NAME", help_heading = "Session")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub worktree: Option<String>,
    /// Bind a file's text to a kernel variable, without sending it to the model; repeatable
    #[arg(long, value_name = "NAME=PATH", help_heading = "Session")]
    pub context: Vec<Binding>,

    /// The most steps that all agents together may take
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub max_steps: Option<NonZeroU64>,
    /// The most input and output tokens that all agents together may use
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub max_tokens: Option<NonZeroU64>,
    /// The most that all agents together may spend; a model with no known price is refused
    #[arg(long, value_name = "DOLLARS", help_heading = "Limits", value_parser = dollars)]
    pub max_cost: Option<f64>,
}

impl Flags {
    /// A session with nobody to ask.
    pub fn options(&self, paths: Paths) -> Result<Options> {
        for (index, Binding { name, .. }) in self.context.iter().enumerate() {
            if self.context[..index].iter().any(|earlier| earlier.name == *name) {
                return Err(usage(format!(
                    "--context names `{name}` twice; give each file its own"
                )));
            }
        }
        if self.resume.as_deref() == Some("") {
            return Err(usage("--resume needs an id here; `dashr session list` has them"));
        }
        let resume = self.resume.clone().map(Resume::Id);
        let resume = resume.or(self.continue_last.then_some(Resume::Newest));
        let choice = self.choice()?;
        Ok(Options {
            resume,
            name: self.name.clone(),
            bindings: self.context.clone(),
            ..Options::new(self.place(paths)?, choice)
        })
    }

    /// Where the session works. This makes the worktree, if one is wanted.
    pub fn place(&self, mut paths: Paths) -> Result<Paths> {
        let Some(name) = &self.worktree else { return Ok(paths) };
        if name.is_empty() && (self.resume.is_some() || self.continue_last) {
            return Err(usage("to go on in a worktree, name it: --worktree=NAME"));
        }
        paths.workspace = worktree::enter(&paths.workspace, name)?;
        Ok(paths)
    }

    /// The preset, with the flags that set keys of its rows.
    pub fn choice(&self) -> Result<Choice> {
        let resolve = |folder: &Utf8PathBuf| match folder.canonicalize_utf8() {
            Ok(folder) if folder.is_dir() => Ok(folder),
            Ok(_) => Err(usage(format!("--add-dir {folder}: it is not a folder"))),
            Err(error) => {
                Err(usage(format!("--add-dir {folder}: {error}; create the folder first")))
            }
        };
        let folders = self.add_dir.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        let flags = [
            ("--model", "llm", "model", json!(self.model)),
            ("--base-url", "llm", "base_url", json!(self.base_url)),
            ("--context-window", "llm", "context_window", json!(self.context_window)),
            ("--effort", "llm", "effort", json!(self.effort)),
            ("--sandbox", "sandbox", "mode", json!(self.sandbox)),
            ("--add-dir", "sandbox", "add_dirs", json!((!folders.is_empty()).then_some(folders))),
            ("--no-network", "sandbox", "network", json!(self.no_network.then_some(false))),
            ("--ask", "permissions", "ask_mode", json!(self.ask.then_some(true))),
            ("--max-steps", "budget", "max_steps", json!(self.max_steps)),
            ("--max-tokens", "budget", "max_tokens", json!(self.max_tokens)),
            ("--max-cost", "budget", "max_cost", json!(self.max_cost)),
        ];
        let given = flags.into_iter().filter(|(.., value)| !value.is_null());
        Ok(Choice {
            preset: self.preset.clone(),
            recorded: None,
            set: self.set.clone(),
            flags: given.map(|(flag, row, key, value)| Flag::new(flag, row, key, value)).collect(),
            locked: self.locked,
            trusts_workspace: self.trust_workspace,
            lent_trust: None,
        })
    }
}

/// The flags of a session that a program drives.
#[derive(Clone, clap::Args)]
pub struct Automation {
    /// Ask no question: an approval is denied, and the model decides for itself
    #[arg(long)]
    pub unattended: bool,
    /// Let the processes that the agent started outlive a session that completed
    #[arg(long)]
    pub keep_processes: bool,
}

/// The pictures that go with the first message.
#[derive(clap::Args)]
pub struct Pictures {
    /// A picture for the model to see; repeatable
    #[arg(long = "image", value_name = "FILE", value_parser = picture)]
    pub images: Vec<Utf8PathBuf>,
}

fn picture(name: &str) -> anyhow::Result<Utf8PathBuf> {
    let path = Utf8PathBuf::from(name).canonicalize_utf8()?;
    let size = image::ImageReader::open(&path)?.with_guessed_format()?.into_dimensions();
    size.map(|_| path).map_err(|_| anyhow::anyhow!("it is not a PNG, JPEG, GIF or WebP picture"))
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount.filter(|it| it.is_finite() && *it > 0.0).ok_or("give an amount above 0, such as 2.50")
}
