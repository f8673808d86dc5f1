//! Finds a Python, and runs uv or pip to make an environment from it.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Process, Sandbox};
use dashr_sdk::text;
use dashr_sdk::user::Notice;

use crate::PINNED_PACKAGES;

pub const INSTALL_PYTHON: &str = "install Python 3.11 or later, or set DASHR_PYTHON to one. \
    `--preset standard` needs no Python";

const PINS: &str = "pins.txt";
const OLDEST: (u32, u32) = (3, 11);
const NAMES: [&str; 6] =
    ["python3", "python", "python3.14", "python3.13", "python3.12", "python3.11"];
/// This must run on any version, in order to report that it is too old.
const PROBE: &str = "import sys; print('%d.%d.%d' % sys.version_info[:3]); print(sys.executable)";
const PROBE_LIMIT: Duration = Duration::from_secs(60);
const STEP_LIMIT: Duration = Duration::from_secs(30 * 60);
const PROGRESS_EVERY: Duration = Duration::from_secs(15);
/// How many of a failed installer's last lines are shown.
const ERROR_LINES: usize = 6;

pub struct Installer {
    sandbox: Handle<dyn Sandbox>,
    chosen_python: Option<String>,
    /// Where an offline bundle keeps the pinned packages.
    wheels: Utf8PathBuf,
}

pub struct Interpreter {
    pub path: String,
    pub version: String,
}

impl Installer {
    pub fn new(sandbox: Handle<dyn Sandbox>, launcher: &Utf8Path) -> Self {
        let chosen_python = std::env::var("DASHR_PYTHON").ok().filter(|it| !it.is_empty());
        Self { sandbox, chosen_python, wheels: launcher.with_file_name("wheels") }
    }

    pub fn chosen_python(&self) -> Option<&str> {
        self.chosen_python.as_deref()
    }

    pub async fn find_python(&self) -> Result<Interpreter> {
        let missing = |cause: String| Code::Config.error(format!("{cause}; {INSTALL_PYTHON}"));
        if let Some(chosen) = &self.chosen_python {
            let probed = self.probe(chosen).await;
            return probed.map_err(|why| missing(format!("DASHR_PYTHON is `{chosen}`, {why}")));
        }
        let mut first_fault = None;
        for name in NAMES.into_iter().filter(|name| which::which(name).is_ok()) {
            match self.probe(name).await {
                Ok(interpreter) => return Ok(interpreter),
                Err(why) => first_fault.get_or_insert(format!("the kernel found `{name}`, {why}")),
            };
        }
        Err(missing(first_fault.unwrap_or("the kernel needs Python, and none is on PATH".into())))
    }

    /// Makes a virtual environment. Both installers read the user's index, proxy and certificates.
    pub async fn install(
        &self,
        ctx: &Context,
        base: &Interpreter,
        folder: &Utf8Path,
        packages: &[String],
    ) -> Result<()> {
        let rounds = self.rounds(folder, packages);
        let installing = async {
            if which::which("uv").is_ok() && !is_only_pip_configured() {
                match self.with_uv(base, folder, &rounds).await {
                    Ok(()) => return Ok(()),
                    // It reads none of pip's files, where an index may be set.
                    Err(_) => ctx.emit(Notice::new("uv failed, so pip is tried.")).await,
                }
            }
            self.with_pip(base, folder, &rounds).await
        };
        let (mut installing, started) = (std::pin::pin!(installing), std::time::Instant::now());
        loop {
            if let Ok(outcome) = tokio::time::timeout(PROGRESS_EVERY, &mut installing).await {
                return outcome;
            }
            let seconds = started.elapsed().as_secs();
            ctx.emit(Notice::new(format!("Still installing packages ({seconds} s)."))).await;
        }
    }

    pub async fn compile(&self, python: &Utf8Path, package: &Utf8Path) -> Result<()> {
        let arguments = ["-I", "-m", "compileall", "-q", package.as_str()];
        self.run(python.as_str(), arguments, PROBE_LIMIT).await.map(drop).map_err(|output| {
            let folder = python.ancestors().nth(2).unwrap_or(python);
            Code::Failed.error(format!("{python} does not work ({output}); delete {folder}"))
        })
    }

    /// The arguments of each `pip install`: the pins, and then `packages` within the pins.
    fn rounds(&self, folder: &Utf8Path, packages: &[String]) -> Vec<Vec<String>> {
        let pins = folder.join(PINS).into_string();
        // ipykernel also asks for a debugger and a completer: 56 MB that no cell reaches.
        let mut pinned = vec!["--no-deps".into(), "--requirement".into(), pins.clone()];
        let mut added = [&["--constraint".into(), pins], packages].concat();
        if self.wheels.is_dir() {
            pinned.extend(["--no-index".into(), "--find-links".into(), self.wheels.to_string()]);
            added.extend(["--find-links".into(), self.wheels.to_string()]);
        }
        if packages.is_empty() { vec![pinned] } else { vec![pinned, added] }
    }

    async fn with_uv(
        &self,
        base: &Interpreter,
        folder: &Utf8Path,
        rounds: &[Vec<String>],
    ) -> Result<(), String> {
        let python = folder.join("bin/python");
        self.run("uv", ["venv", "--python", &base.path, folder.as_str()], STEP_LIMIT).await?;
        // Copies, because links into uv's cache would change with it.
        let install = ["pip", "install", "--compile-bytecode", "--link-mode=copy", "--python"];
        write_pins(folder).map_err(|error| error.message)?;
        for round in rounds {
            let arguments = install.into_iter().chain([python.as_str()]);
            self.run("uv", arguments.chain(round.iter().map(String::as_str)), STEP_LIMIT).await?;
        }
        Ok(())
    }

    async fn with_pip(
        &self,
        base: &Interpreter,
        folder: &Utf8Path,
        rounds: &[Vec<String>],
    ) -> Result<()> {
        let failed = |doing: &str, output: String, remedy: &str| {
            Code::Failed.error(format!(
                "the kernel's environment could not be built, as {doing} failed:\n{output}\n\
                 {remedy}, and then run `dashr setup`"
            ))
        };
        let venv = ["-I", "-m", "venv", "--clear", folder.as_str()];
        self.run(&base.path, venv, STEP_LIMIT).await.map_err(|output| {
            failed("`python -m venv`", output, "Install uv, or your system's python3-venv package")
        })?;
        let install = ["-I", "-m", "pip", "install", "--no-input", "--disable-pip-version-check"];
        let remedy = "Check `ipython.packages`, the network and your package index";
        write_pins(folder)?;
        for round in rounds {
            let arguments = install.into_iter().chain(round.iter().map(String::as_str));
            self.run(folder.join("bin/python").as_str(), arguments, STEP_LIMIT)
                .await
                .map_err(|output| failed("pip", output, remedy))?;
        }
        Ok(())
    }

    async fn probe(&self, program: &str) -> Result<Interpreter, String> {
        let found = which::which(program).map_err(|_| "which is not a program")?;
        let printed = self.run(&found.to_string_lossy(), ["-E", "-c", PROBE], PROBE_LIMIT).await;
        let printed =
            printed.map_err(|it| format!("which does not run ({})", text::headline(&it, 200)))?;
        let (version, path) = printed.trim().split_once('\n').ok_or("which is not Python")?;
        let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
        if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST {
            return Err(format!("which is version {}", text::headline(version, 20)));
        }
        Ok(Interpreter { path: path.to_owned(), version: version.to_owned() })
    }

    /// What a program printed, or the end of what it complained of.
    async fn run<'a>(
        &self,
        program: &str,
        arguments: impl IntoIterator<Item = &'a str>,
        limit: Duration,
    ) -> Result<String, String> {
        // It runs outside the workspace, whose `uv.toml` or `.python-version` must have no say.
        let process = Process::new(program)
            .with_args(arguments.into_iter().map(str::to_owned).collect())
            .with_env_remove(["PIP_USER", "PIP_TARGET", "PIP_PREFIX"].map(str::to_owned).into())
            .with_env(system_certificates())
            .with_cwd(Utf8PathBuf::from("/"))
            .with_unconfined(true);
        let process = self.sandbox.wrap(process).await.map_err(|error| error.message)?;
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
}

fn write_pins(folder: &Utf8Path) -> Result<()> {
    let file = folder.join(PINS);
    std::fs::write(&file, PINNED_PACKAGES)
        .map_err(|error| Code::Failed.error(format!("cannot write {file}: {error}")))
}

/// By default uv trusts only the certificates that it was built with.
fn system_certificates() -> BTreeMap<String, String> {
    let is_unset = std::env::var_os("UV_SYSTEM_CERTS").is_none();
    is_unset.then(|| ("UV_SYSTEM_CERTS".into(), "1".into())).into_iter().collect()
}

/// uv would ignore an index that is set for pip, and go to PyPI.
fn is_only_pip_configured() -> bool {
    let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let home = std::env::home_dir().unwrap_or_default();
    let config = std::env::var_os("XDG_CONFIG_HOME").map_or(home.join(".config"), Into::into);
    let pip_files = [
        std::env::var_os("PIP_CONFIG_FILE").unwrap_or_default().into(),
        config.join("pip/pip.conf"),
        home.join(".pip/pip.conf"),
        "/etc/pip.conf".into(),
    ];
    let names_index = |file| std::fs::read_to_string(file).is_ok_and(|it| it.contains("index"));
    let for_pip = ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX"].into_iter().any(is_set);
    let for_uv = ["UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL"].into_iter().any(is_set);
    (for_pip || pip_files.iter().any(names_index)) && !for_uv
}
