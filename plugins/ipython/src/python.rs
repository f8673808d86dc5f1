//! Asks a Python what it is, and finds one that is safe to run outside the sandbox.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Process, Sandbox};
use dashr_sdk::text;

pub const INSTALL_PYTHON: &str = "install Python 3.11 or later, or uv, or set DASHR_PYTHON to one. \
    `--preset standard` needs no Python";

const OLDEST: (u32, u32) = (3, 11);
const FETCHED: &str = "3.13";
const FETCH_LIMIT: Duration = Duration::from_secs(600);
const NAMES: [&str; 7] =
    ["python3", "python", "python3.15", "python3.14", "python3.13", "python3.12", "python3.11"];
/// This must run on any version, in order to report that it is too old.
const PROBE: &str = "import sys; sys.path[:] = filter(None, sys.path); import os; \
    print('%d.%d.%d' % sys.version_info[:3]); \
    print(sys.executable); here = os.path.dirname(os.__file__); \
    print(all(os.path.isdir(os.path.join(here, it)) for it in ('venv', 'ensurepip')))";
pub const PROBE_LIMIT: Duration = Duration::from_secs(60);
/// How many of a failed program's last lines are shown.
const ERROR_LINES: usize = 6;
/// These would lead an installer into an environment or a folder of the user's.
const UNSET: [&str; 5] = ["CONDA_PREFIX", "PIP_PREFIX", "PIP_TARGET", "PIP_USER", "VIRTUAL_ENV"];

#[derive(Clone, PartialEq)]
pub struct Interpreter {
    pub path: String,
    pub version: String,
    pub has_venv: bool,
}

/// The programs that are the user's own, and not the workspace's. Only they build in the cache that
/// all workspaces share.
pub struct Trusted {
    sandbox: Handle<dyn Sandbox>,
    pub chosen_python: Option<String>,
    /// The workspace's repository, unless that holds the home folder and so the user's own tools.
    project: Option<Utf8PathBuf>,
}

impl Trusted {
    pub fn new(sandbox: Handle<dyn Sandbox>, workspace: &Utf8Path) -> Self {
        let chosen_python = std::env::var("DASHR_PYTHON").ok().filter(|it| !it.is_empty());
        let home = std::env::home_dir().and_then(|it| it.canonicalize().ok()).unwrap_or_default();
        let folders = crate::project::folders(workspace).into_iter();
        let project = folders.rev().find(|it| !home.starts_with(it)).map(Utf8Path::to_owned);
        Self { sandbox, chosen_python, project }
    }

    /// A Python to build from. One with `venv` comes first, as uv alone can do without.
    pub async fn python(&self) -> Result<Interpreter> {
        let missing = |cause: String| Code::Config.error(format!("{cause}; {INSTALL_PYTHON}"));
        if let Some(chosen) = &self.chosen_python {
            let probed = match which::which(chosen).map(|it| outside_its_environment(&it)) {
                Ok(path) => probe(&*self.sandbox, self.process(&path.to_string_lossy())).await,
                Err(_) => Err("is not a program".into()),
            };
            return probed
                .map_err(|why| missing(format!("DASHR_PYTHON is `{chosen}`, which {why}")));
        }
        let (mut without_venv, mut faults) = (None, Vec::new());
        for path in self.pythons() {
            let path = path.to_string_lossy();
            match probe(&*self.sandbox, self.process(&path)).await {
                Ok(python) if python.has_venv => return Ok(python),
                Ok(python) => without_venv = without_venv.or(Some(python)),
                Err(why) => faults.push(format!("the kernel found {path}, which {why}")),
            }
        }
        if without_venv.is_none() {
            without_venv = self.python_of_uv().await;
        }
        let none = "the kernel needs a Python from outside the workspace, and none is on PATH";
        without_venv.ok_or_else(|| missing(faults.into_iter().next().unwrap_or(none.into())))
    }

    /// One that uv has, or fetches into its own folder.
    async fn python_of_uv(&self) -> Option<Interpreter> {
        let (uv, wanted) = (self.uv()?, format!(">={}.{}", OLDEST.0, OLDEST.1));
        let find = ["python", "find", "--system", "--no-project", &wanted];
        let mut found = self.run(&uv, &find, PROBE_LIMIT).await;
        if found.is_err() {
            self.run(&uv, &["python", "install", "--no-bin", FETCHED], FETCH_LIMIT).await.ok()?;
            found = self.run(&uv, &find, PROBE_LIMIT).await;
        }
        let path = found.ok().filter(|path| self.is_trusted(path.trim().as_ref()))?;
        probe(&*self.sandbox, self.process(path.trim())).await.ok()
    }

    pub fn uv(&self) -> Option<String> {
        let found = which::which_in("uv", Some(self.path()), "/").ok()?;
        self.is_trusted(&found).then(|| found.to_string_lossy().into_owned())
    }

    /// What a program printed, or the end of what it complained of.
    pub async fn run(
        &self,
        program: &str,
        arguments: &[&str],
        limit: Duration,
    ) -> Result<String, String> {
        let arguments = arguments.iter().map(|it| it.to_string()).collect();
        run(&*self.sandbox, self.process(program).with_args(arguments), limit).await
    }

    /// It starts outside the workspace, whose `uv.toml` or `.python-version` must have no say.
    fn process(&self, program: &str) -> Process {
        let mut process = Process::new(program)
            .with_env_remove(UNSET.map(str::to_owned).into())
            .with_cwd(Utf8PathBuf::from("/"))
            .with_unconfined(true);
        process.env.insert("PATH".into(), self.path().to_string_lossy().into_owned());
        // By default uv trusts only the certificates that it was built with.
        if std::env::var_os("UV_SYSTEM_CERTS").is_none() {
            process.env.insert("UV_SYSTEM_CERTS".into(), "1".into());
        }
        process
    }

    /// Those on `PATH`, and then those that the environments on it were made from.
    fn pythons(&self) -> Vec<PathBuf> {
        let paths = [self.path(), std::env::var_os("PATH").unwrap_or_default()];
        let on = |path| {
            NAMES.into_iter().filter_map(move |name| which::which_in(name, Some(path), "/").ok())
        };
        let mut found = Vec::new();
        for python in paths.iter().flat_map(on).map(|it| outside_its_environment(&it)) {
            let is_python =
                python.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"python"));
            if is_python && self.is_trusted(&python) && !found.contains(&python) {
                found.push(python);
            }
        }
        found
    }

    /// `PATH` without the workspace's folders, or any virtual environment.
    fn path(&self) -> OsString {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path);
        let kept = folders.filter(|it| self.is_trusted(it) && !it.join("../pyvenv.cfg").exists());
        std::env::join_paths(kept).unwrap_or_default()
    }

    fn is_trusted(&self, path: &Path) -> bool {
        let is_inside = |it: &Path| self.project.as_ref().is_some_and(|root| it.starts_with(root));
        path.is_absolute()
            && !is_inside(path)
            && path.canonicalize().is_ok_and(|it| !is_inside(&it))
    }
}

impl Interpreter {
    /// Such as `3.12`.
    pub fn minor(&self) -> &str {
        minor(&self.version)
    }
}

pub fn minor(version: &str) -> &str {
    version.rsplit_once('.').map_or(version, |(minor, _)| minor)
}

/// What a Python is, or how it ends the sentence "it ...". No `.pth` file runs.
pub async fn probe(sandbox: &dyn Sandbox, python: Process) -> Result<Interpreter, String> {
    let python = python.with_args(["-E", "-S", "-B", "-c", PROBE].map(str::to_owned).into());
    let printed = run(sandbox, python, PROBE_LIMIT).await;
    let printed = printed.map_err(|it| format!("does not run ({})", text::headline(&it, 200)))?;
    let [version, path, ref rest @ ..] = printed.lines().collect::<Vec<_>>()[..] else {
        return Err("is not Python".into());
    };
    let numbers: Result<Vec<u32>, _> = version.split('.').map(str::parse).collect();
    match numbers.as_deref() {
        Ok(&[major, minor, _]) if (major, minor) >= OLDEST => Ok(Interpreter {
            path: path.into(),
            version: version.into(),
            has_venv: rest == ["True"],
        }),
        Ok(_) => Err(format!("is version {version}, too old for the kernel")),
        Err(_) => Err("is not Python".into()),
    }
}

/// Started by its link in a virtual environment, a Python would take on that environment.
fn outside_its_environment(python: &Path) -> PathBuf {
    let is_in_one = python.ancestors().nth(2).is_some_and(|it| it.join("pyvenv.cfg").exists());
    python.canonicalize().ok().filter(|_| is_in_one).unwrap_or_else(|| python.to_owned())
}

pub async fn run(
    sandbox: &dyn Sandbox,
    process: Process,
    limit: Duration,
) -> Result<String, String> {
    let process = sandbox.wrap(process).await.map_err(|error| error.message)?;
    let mut command = tokio::process::Command::from(process.command());
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(limit, running)
        .await
        .map_err(|_| format!("it did not end in {} s", limit.as_secs()))?
        .map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let complaint = if output.stderr.is_empty() { &output.stdout } else { &output.stderr };
    let complaint = String::from_utf8_lossy(complaint);
    let lines: Vec<_> = complaint.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines[lines.len().saturating_sub(ERROR_LINES)..].iter();
    let shown: Vec<_> = last.map(|line| format!("  {}", text::clip(line, 300))).collect();
    Err(if shown.is_empty() { output.status.to_string() } else { shown.join("\n") })
}
