//! Runs uv or pip, to make the kernel's environment or to fetch its packages for another Python.

use std::time::Duration;

use dashr_sdk::prelude::*;
use dashr_sdk::user::Notice;

use crate::PINNED_PACKAGES;
use crate::python::{Interpreter, PROBE_LIMIT, Trusted};

pub const INSTALL_VENV: &str = "Install uv, or your system's python3-venv package";

const PINS: &str = "pins.txt";
const STEP_LIMIT: Duration = Duration::from_secs(30 * 60);
const PROGRESS_EVERY: Duration = Duration::from_secs(15);
/// Copies, because links into uv's cache would change with it.
const UV_INSTALL: [&str; 4] = ["pip", "install", "--link-mode=copy", "--python"];
const PIP_INSTALL: [&str; 6] =
    ["-I", "-m", "pip", "install", "--no-input", "--disable-pip-version-check"];

/// Both installers read the user's index, proxy and certificates.
pub struct Installer {
    pub ctx: Context,
    pub trusted: Trusted,
    pub packages: Vec<String>,
    /// Where an offline bundle keeps the pinned packages.
    pub wheels: Utf8PathBuf,
}

impl Installer {
    /// Makes a virtual environment.
    pub async fn install(&self, base: &Interpreter, folder: &Utf8Path) -> Result<()> {
        let python = folder.join("bin/python");
        let failed = |doing: &str, output: String, remedy: &str| {
            Code::Failed.error(format!(
                "the kernel's environment could not be built, as {doing} failed:\n{output}\n\
                 {remedy}, and then run `dashr setup`"
            ))
        };
        let with_uv = async |uv: &str| {
            self.trusted
                .run(uv, &["venv", "--python", &base.path, folder.as_str()], STEP_LIMIT)
                .await?;
            let install = [&UV_INSTALL[..], &[python.as_str(), "--compile-bytecode"]].concat();
            self.add_packages(uv, &install, folder).await
        };
        let with_pip = async {
            let venv = ["-I", "-S", "-m", "venv", "--clear", folder.as_str()];
            let made = self.trusted.run(&base.path, &venv, STEP_LIMIT).await;
            made.map_err(|output| failed("`python -m venv`", output, INSTALL_VENV))?;
            let added = self.add_packages(python.as_str(), &PIP_INSTALL, folder).await;
            let remedy = "Check `ipython.packages`, the network and your package index";
            added.map_err(|output| failed("pip", output, remedy))
        };
        let uv = self.uv();
        self.first_that_works(uv.as_deref().map(with_uv), with_pip).await
    }

    /// Fills `target` with the packages for another version of Python, which is not run.
    pub async fn fetch(&self, own: &Utf8Path, minor: &str, target: &Utf8Path) -> Result<()> {
        let python = own.join("bin/python");
        let options = ["--target", target.as_str(), "--python-version", minor];
        let for_uv = [&UV_INSTALL[..], &[python.as_str()], &options].concat();
        let for_pip =
            [&PIP_INSTALL[..], &options, &["--only-binary=:all:", "--no-compile"]].concat();
        let with_pip = async {
            self.add_packages(python.as_str(), &for_pip, own).await.map_err(|output| {
                let cause = output.lines().last().unwrap_or_default().trim();
                Code::Failed.error(format!("pip found no packages for Python {minor} ({cause})"))
            })
        };
        let uv = self.uv();
        self.first_that_works(uv.as_deref().map(|uv| self.add_packages(uv, &for_uv, own)), with_pip)
            .await
    }

    pub async fn compile(&self, python: &Utf8Path, package: &Utf8Path) -> Result<()> {
        let arguments = ["-I", "-m", "compileall", "-q", package.as_str()];
        self.trusted.run(python.as_str(), &arguments, PROBE_LIMIT).await.map(drop).map_err(
            |output| {
                let folder = python.ancestors().nth(2).unwrap_or(python);
                Code::Failed.error(format!("{python} does not work ({output}); delete {folder}"))
            },
        )
    }

    pub fn uv(&self) -> Option<String> {
        self.trusted.uv().filter(|_| !is_only_pip_configured())
    }

    async fn first_that_works(
        &self,
        with_uv: Option<impl Future<Output = Result<(), String>>>,
        with_pip: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let installing = async {
            if let Some(with_uv) = with_uv {
                match with_uv.await {
                    Ok(()) => return Ok(()),
                    // It reads none of pip's files, where an index may be set.
                    Err(_) => self.ctx.emit(Notice::new("uv failed, so pip is tried.")).await,
                }
            }
            with_pip.await
        };
        let (mut installing, started) = (std::pin::pin!(installing), std::time::Instant::now());
        loop {
            if let Ok(outcome) = tokio::time::timeout(PROGRESS_EVERY, &mut installing).await {
                return outcome;
            }
            let seconds = started.elapsed().as_secs();
            self.ctx.emit(Notice::new(format!("Still installing packages ({seconds} s)."))).await;
        }
    }

    /// Installs the pins, and then `packages` within the pins. The pins are written in `folder`.
    async fn add_packages(
        &self,
        program: &str,
        install: &[&str],
        folder: &Utf8Path,
    ) -> Result<(), String> {
        let pins = folder.join(PINS);
        std::fs::write(&pins, PINNED_PACKAGES)
            .map_err(|it| format!("cannot write {pins}: {it}"))?;
        // ipykernel also asks for a debugger and a completer: 56 MB that no cell reaches.
        let mut pinned = [install, &["--no-deps", "--requirement", pins.as_str()]].concat();
        let mut added = [install, &["--constraint", pins.as_str()]].concat();
        added.extend(self.packages.iter().map(String::as_str));
        if self.wheels.is_dir() {
            pinned.extend(["--no-index", "--find-links", self.wheels.as_str()]);
            added.extend(["--find-links", self.wheels.as_str()]);
        }
        self.trusted.run(program, &pinned, STEP_LIMIT).await?;
        if !self.packages.is_empty() {
            self.trusted.run(program, &added, STEP_LIMIT).await?;
        }
        Ok(())
    }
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
