//! The scratch folders, and the commands that run in them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use serde_json::Value;
use tempfile::TempDir;

use crate::{DONE, Model, Reply, Run, Running, Scenario, cell, say, script};

const PROMPT: &str = "Please do the task.";

/// A scratch machine. Its folders go when it is dropped.
pub struct Bed {
    /// The binary under test.
    pub binary: PathBuf,
    /// The folder that holds all the others.
    pub root: PathBuf,
    /// Where commands start.
    pub work: PathBuf,
    /// `$DASHR_HOME`.
    pub home: PathBuf,
    /// The whole environment of commands.
    pub env: BTreeMap<String, String>,
    /// The model that [`Self::start`] points the binary at.
    pub model: Model,
    commands: AtomicUsize,
    _scratch: TempDir,
}

impl Bed {
    /// A bed for this binary. All beds share one `DASHR_CACHE`: yours if it is set, else one
    /// beside the binary.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let binary = binary.into();
        crate::process::keep_ignored_signals_from_children();
        let scratch = tempfile::Builder::new().prefix("dashr-bed-").tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let cache = std::env::var_os("DASHR_CACHE")
            .map_or(binary.with_file_name("test-cache"), PathBuf::from);
        let mut env = inherited_env();
        env.insert("DASHR_CACHE".into(), cache.display().to_string());
        env.insert("NO_COLOR".into(), "1".into());
        for (variable, folder) in
            [("HOME", "user"), ("TMPDIR", "tmp"), ("DASHR_HOME", "home"), ("PWD", "work")]
        {
            fs::create_dir(root.join(folder)).unwrap();
            env.insert(variable.into(), root.join(folder).display().to_string());
        }
        let (work, home) = (root.join("work"), root.join("home"));
        Self {
            binary,
            root,
            work,
            home,
            env,
            model: Model::start(),
            commands: 0.into(),
            _scratch: scratch,
        }
    }

    /// Writes a file with its folders. A relative path is in the workspace.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Reads a file. A relative path is in the workspace.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.work.join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Whether a file exists. A relative path is in the workspace.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.work.join(path).exists()
    }

    /// A session's folder.
    pub fn session_dir(&self, session: &str) -> PathBuf {
        self.home.join("sessions").join(session)
    }

    /// The events of a session's log, without its header.
    pub fn log(&self, session: &str) -> Vec<Value> {
        let text = self.read(self.session_dir(session).join("session.jsonl"));
        text.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The flags that point the binary at the model.
    pub fn model_flags(&self) -> Vec<String> {
        let url = format!("{}/v1", self.model.url());
        ["--model", "compat/mock", "--base-url", &url, "--context-window", "200000"]
            .map(String::from)
            .into()
    }

    /// Any program, in the workspace and environment, with no input and a process group of its own.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.work)
            .env_clear()
            .envs(&self.env)
            .stdin(Stdio::null())
            .process_group(0);
        command
    }

    /// The binary with these arguments, ready to be changed and spawned.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(args);
        command
    }

    /// `dashr run` against the model, with no prompt yet.
    pub fn run_command(&self, flags: &[&str]) -> Command {
        let mut command = self.command(&["run"]);
        command.args(self.model_flags()).args(flags);
        command
    }

    /// A standard input that holds these bytes.
    pub fn input(&self, bytes: impl AsRef<[u8]>) -> File {
        File::open(self.write(self.scratch_file("in"), bytes)).unwrap()
    }

    /// Starts a command with its output captured.
    pub fn spawn(&self, command: &mut Command) -> Running {
        let (stdout, stderr) = (self.scratch_file("out"), self.scratch_file("err"));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        let model = self.model.shared.clone();
        let earlier_requests = model.requests.lock().len();
        Running {
            started: Instant::now(),
            child: command.spawn().unwrap(),
            stdout,
            stderr,
            model,
            earlier_requests,
        }
    }

    /// Runs a subcommand to its end.
    #[track_caller]
    pub fn dashr(&self, args: &[&str]) -> Run {
        self.spawn(&mut self.command(args)).wait()
    }

    /// Starts `dashr run` with a prompt of its own against a scenario.
    pub fn start_with(&self, prompt: &str, scenario: Scenario, flags: &[&str]) -> Running {
        self.model.play(scenario);
        self.spawn(self.run_command(flags).arg(prompt))
    }

    /// Starts `dashr run` against a scenario.
    pub fn start(&self, scenario: Scenario, flags: &[&str]) -> Running {
        self.start_with(PROMPT, scenario, flags)
    }

    /// Runs these replies and then a final answer, and checks that the run completes.
    #[track_caller]
    pub fn run(&self, replies: impl IntoIterator<Item = Reply>, flags: &[&str]) -> Run {
        self.start(script(replies.into_iter().chain([say(DONE)])), flags).wait().exits(0)
    }

    /// Runs cells, one a step, and returns their results.
    #[track_caller]
    pub fn cells(&self, sources: &[&str], flags: &[&str]) -> Vec<String> {
        self.run(sources.iter().map(|source| cell(source)), flags).results()
    }

    /// Starts a background session with these replies, and returns its id.
    #[track_caller]
    pub fn detach(&self, replies: impl IntoIterator<Item = Reply>, flags: &[&str]) -> String {
        let started = self.start(script(replies), &[&["--detach"], flags].concat());
        started.wait().exits(0).stdout.trim().to_owned()
    }

    /// What `dashr ps` lists.
    #[track_caller]
    pub fn live(&self) -> Vec<Value> {
        serde_json::from_value(self.dashr(&["ps", "--json"]).exits(0).json()).unwrap()
    }

    fn scratch_file(&self, extension: &str) -> PathBuf {
        self.root.join(format!("{}.{extension}", self.commands.fetch_add(1, Ordering::Relaxed)))
    }
}

impl Drop for Bed {
    /// Ends the sessions that outlive their clients.
    fn drop(&mut self) {
        let entries = fs::read_dir(self.home.join("live")).into_iter().flatten().flatten();
        for name in entries.map(|entry| entry.file_name()) {
            if let Some(id) = name.to_str().and_then(|name| name.strip_suffix(".sock")) {
                drop(self.command(&["stop", id]).output());
            }
        }
    }
}

/// Our environment without keys or settings of DASHR, and with installers still working.
fn inherited_env() -> BTreeMap<String, String> {
    let is_private = |name: &str| {
        let is_setting =
            name.starts_with("DASHR_") && !["DASHR_PYTHON", "DASHR_LOG"].contains(&name);
        is_setting
            || name.ends_with("_API_KEY")
            || name.starts_with("XDG_")
            || ["CONDA_DEFAULT_ENV", "CONDA_PREFIX", "PYTHONPATH", "TMUX", "VIRTUAL_ENV"]
                .contains(&name)
    };
    let mut env: BTreeMap<_, _> = std::env::vars().filter(|(name, _)| !is_private(name)).collect();
    let real_home = PathBuf::from(env.get("HOME").cloned().unwrap_or_default());
    let kept_under_home = [
        ("CARGO_HOME", ".cargo"),
        ("RUSTUP_HOME", ".rustup"),
        ("PYENV_ROOT", ".pyenv"),
        ("PIP_CONFIG_FILE", ".config/pip/pip.conf"),
        ("UV_CONFIG_FILE", ".config/uv/uv.toml"),
        ("NPM_CONFIG_USERCONFIG", ".npmrc"),
    ];
    for (variable, place) in
        kept_under_home.map(|(variable, place)| (variable, real_home.join(place)))
    {
        if place.exists() {
            env.entry(variable.into()).or_insert(place.display().to_string());
        }
    }
    for variable in ["NO_PROXY", "no_proxy"] {
        env.entry(variable.into())
            .and_modify(|hosts| hosts.push_str(",127.0.0.1"))
            .or_insert("127.0.0.1".into());
    }
    env
}
