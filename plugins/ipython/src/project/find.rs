//! Where a project keeps its Python environment. Nothing here runs the project's code.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Process, Sandbox};
use sha2::{Digest, Sha256};

use crate::python;

/// The workspace, and the folders above it in its repository, nearest first.
pub fn folders(workspace: &Utf8Path) -> Vec<&Utf8Path> {
    let root = workspace.ancestors().position(|folder| folder.join(".git").exists());
    workspace.ancestors().take(root.unwrap_or(0) + 1).collect()
}

/// The environment that `auto` takes.
pub async fn auto(sandbox: &dyn Sandbox, workspace: &Utf8Path) -> Option<Utf8PathBuf> {
    match active().or_else(|| named(workspace, &[".venv", "venv"])) {
        Some(found) => Some(workspace.join(found)),
        None => of_poetry(sandbox, workspace).await.or_else(|| in_project(workspace)),
    }
}

/// An environment among the project's own files. This is quick.
pub fn in_project(workspace: &Utf8Path) -> Option<Utf8PathBuf> {
    named(workspace, &[".venv", "venv", ".pixi/envs/default"])
}

fn active() -> Option<Utf8PathBuf> {
    let is_base = |prefix: &Utf8Path| {
        variable("CONDA_DEFAULT_ENV").is_some_and(|it| it == "base")
            || prefix.join("condabin").exists()
    };
    let conda = || variable("CONDA_PREFIX").filter(|it| !is_base(it) && has_python(it));
    variable("VIRTUAL_ENV").or_else(conda)
}

fn named(workspace: &Utf8Path, names: &[&str]) -> Option<Utf8PathBuf> {
    let in_folder = |folder: &Utf8Path| {
        let mut places = names.iter().map(|name| folder.join(name));
        places.find(|it| it.join("pyvenv.cfg").is_file() || has_python(it))
    };
    folders(workspace).into_iter().find_map(in_folder)
}

/// Poetry takes a second to start, so it is asked only if its usual folder leaves a doubt.
async fn of_poetry(sandbox: &dyn Sandbox, workspace: &Utf8Path) -> Option<Utf8PathBuf> {
    let project = folders(workspace).into_iter().find(|folder| uses_poetry(folder))?;
    // It names an environment `NAME-HASH-py3.12`, by the path of the project.
    let mark = format!("-{}-py", &BASE64_URL_SAFE.encode(Sha256::digest(project.as_str()))[..8]);
    let entries = poetry_folder().and_then(|it| it.read_dir_utf8().ok()).into_iter().flatten();
    let found = entries.flatten().filter(|entry| entry.file_name().contains(&mark));
    let found: Vec<_> = found.map(|entry| entry.into_path()).collect();
    if found.len() != 1 && which::which("poetry").is_ok() {
        let arguments = ["env", "info", "--path"].map(str::to_owned).into();
        let poetry = Process::new("poetry").with_args(arguments).with_cwd(project.to_owned());
        let printed = python::run(sandbox, poetry, python::PROBE_LIMIT).await.unwrap_or_default();
        if let Some(folder) = printed.lines().map(Utf8Path::new).rfind(|it| has_python(it)) {
            return Some(project.join(folder));
        }
    }
    found.into_iter().max()
}

fn uses_poetry(folder: &Utf8Path) -> bool {
    let manifest = Some(folder.join("pyproject.toml")).filter(|it| it.is_file());
    let text = manifest.and_then(|it| std::fs::read_to_string(it).ok()).unwrap_or_default();
    folder.join("poetry.lock").exists()
        || text.contains("[tool.poetry")
        || text.contains("poetry.core")
}

fn poetry_folder() -> Option<Utf8PathBuf> {
    let caches = match cfg!(target_os = "macos") {
        true => variable("HOME").map(|home| home.join("Library/Caches")),
        false => variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache"))),
    };
    let cache = variable("POETRY_CACHE_DIR").or_else(|| Some(caches?.join("pypoetry")));
    variable("POETRY_VIRTUALENVS_PATH").or_else(|| Some(cache?.join("virtualenvs")))
}

/// A link that leads nowhere counts, so that a broken environment is explained and not passed over.
fn has_python(folder: &Utf8Path) -> bool {
    folder.join("bin/python").symlink_metadata().is_ok()
}

fn variable(name: &str) -> Option<Utf8PathBuf> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).map(Into::into)
}
