//! `cargo xtask lint`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use cargo_metadata::{DependencyKind, Metadata, MetadataCommand, Package};

use crate::project::{self, KERNEL_PINS, cargo, root};

const PYTHON_SOURCES: [&str; 3] =
    ["plugins/ipython/python", "plugins/sidecar/python", "clients/python/src"];
/// Each has a `package.json` with its linters. The name is that of its copy.
const JAVASCRIPT_SOURCES: [(&str, &str); 2] =
    [("lint-node", "plugins/sidecar/node"), ("lint-page", "server/page")];
const PYTHON_LINTERS: [&str; 2] = ["ruff==0.17.8", "mypy==2.5.0"];
/// Words that would show that the registry knows what its plugins are for.
const AGENT_WORDS: [&str; 7] = ["agent", "kernel", "llm", "model", "prompt", "session", "tool"];

pub fn run() -> Result<()> {
    let metadata = MetadataCommand::new().current_dir(root()).no_deps().exec()?;
    let mut faults = dependency_faults(&metadata);
    faults.extend(front_end_faults(&metadata));
    faults.extend(vocabulary_faults()?);
    faults.extend(crate::compat::plugins_without_a_row()?);
    ensure!(faults.is_empty(), "the architecture's invariants are broken:\n{}", faults.join("\n"));
    project::run(cargo().args(["fmt", "--all", "--check"]))?;
    // This also finds a file that the fuzzer borrows, and that has moved.
    project::run(cargo().args(["fmt", "--check", "--manifest-path=fuzz/Cargo.toml"]))?;
    project::run(cargo().args([
        "clippy",
        "--workspace",
        "--all-targets",
        "--locked",
        "--",
        "--deny",
        "warnings",
    ]))?;
    crate::api::check()?;
    lint_python()?;
    JAVASCRIPT_SOURCES.into_iter().try_for_each(lint_javascript)
}

/// The registry depends on nothing that knows of agents, and a plugin crate on no other.
fn dependency_faults(metadata: &Metadata) -> Vec<String> {
    let allowed = |package: &Package| -> Option<&[&str]> {
        match package.name.as_str() {
            "dashr-wire" | "dashr-macros" => Some(&[]),
            "dashr-registry" => Some(&["dashr-wire", "dashr-macros"]),
            _ if package.manifest_path.starts_with(metadata.workspace_root.join("plugins")) => {
                Some(&["dashr-sdk", "dashr-walk", "dashr-conventions", "dashr-sign-in"])
            }
            _ => None,
        }
    };
    let mut faults = Vec::new();
    for package in &metadata.packages {
        let Some(allowed) = allowed(package) else { continue };
        let ours = package
            .dependencies
            .iter()
            .filter(|it| it.path.is_some() && it.kind != DependencyKind::Development);
        for dependency in ours.filter(|it| !allowed.contains(&it.name.as_str())) {
            faults.push(format!(
                "{} depends on {}; of our crates it may use only {allowed:?}",
                package.name, dependency.name
            ));
        }
    }
    faults
}

/// Only `distro` names plugin crates, and what lies below the front ends knows no terminal.
fn front_end_faults(metadata: &Metadata) -> Vec<String> {
    let plugins = metadata.workspace_root.join("plugins");
    let mut faults = Vec::new();
    for package in &metadata.packages {
        let barred: &[&str] = match package.name.as_str() {
            "dashr" => &[],
            "dashr-host" | "dashr-server" | "dashr-transcript" => &["clap", "crossterm", "ratatui"],
            _ => continue,
        };
        for it in package.dependencies.iter().filter(|it| it.kind != DependencyKind::Development) {
            let is_plugin = it.path.as_ref().is_some_and(|path| path.starts_with(&plugins));
            if is_plugin || barred.contains(&it.name.as_str()) {
                faults.push(format!("{} must not depend on {}", package.name, it.name));
            }
        }
    }
    faults
}

fn vocabulary_faults() -> Result<Vec<String>> {
    let mut faults = Vec::new();
    for file in std::fs::read_dir(root().join("core/registry/src"))? {
        let path = file?.path();
        let text = std::fs::read_to_string(&path)?.to_lowercase();
        let used = AGENT_WORDS.iter().filter(|word| text.contains(*word));
        faults.extend(used.map(|word| {
            format!("{} speaks of `{word}`, which the registry must not know", path.display())
        }));
    }
    Ok(faults)
}

/// In a copy under the target folder, so that the checkout gets no `node_modules`.
fn lint_javascript((name, source): (&str, &str)) -> Result<()> {
    let folder = project::target().join(name);
    let (manifest, stamp) =
        (folder.join("package.json"), folder.join("node_modules/installed.json"));
    std::fs::create_dir_all(&folder)?;
    for old in std::fs::read_dir(&folder)? {
        // `node_modules` is no file, and stays.
        drop(std::fs::remove_file(old?.path()));
    }
    for file in std::fs::read_dir(root().join(source))? {
        let file = file?;
        if file.file_type()?.is_file() {
            std::fs::copy(file.path(), folder.join(file.file_name()))?;
        }
    }
    let npm =
        |arguments: &[&str]| project::run(Command::new("npm").args(arguments).current_dir(&folder));
    if std::fs::read(&stamp).ok() != Some(std::fs::read(&manifest)?) {
        npm(&["install", "--ignore-scripts", "--no-package-lock", "--no-audit", "--include=dev"])?;
        std::fs::copy(&manifest, &stamp)?;
    }
    npm(&["run", "--silent", "lint"])
}

fn lint_python() -> Result<()> {
    let bin = python_linters()?;
    let lint = |linter, arguments: &[&str]| {
        project::run(Command::new(bin.join(linter)).args(arguments).current_dir(root()))
    };
    lint("ruff", &["check"])?;
    lint("ruff", &["format", "--check"])?;
    PYTHON_SOURCES.into_iter().try_for_each(|source| lint("mypy", &["--strict", source]))
}

/// A virtual environment with the linters, and with the kernel's packages for their types.
fn python_linters() -> Result<PathBuf> {
    let environment = project::target().join("lint-venv");
    let (bin, stamp) = (environment.join("bin"), environment.join("installed.txt"));
    let wanted = format!(
        "{}\n{}",
        PYTHON_LINTERS.join("\n"),
        std::fs::read_to_string(root().join(KERNEL_PINS))?
    );
    if std::fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        project::run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&environment))?;
        let mut pip = Command::new(bin.join("pip"));
        project::run(
            pip.args(["install", "--quiet", "-r"])
                .arg(root().join(KERNEL_PINS))
                .args(PYTHON_LINTERS),
        )?;
        std::fs::write(stamp, wanted)?;
    }
    Ok(bin)
}
