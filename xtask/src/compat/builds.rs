//! The cores and the libraries of the matrix. All that is built stays in `target/compat`.

use std::collections::BTreeMap;
use std::env::consts::{DLL_EXTENSION, DLL_PREFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::Message;

use super::Args;
use super::matrix::{Declared, Matrix, Row};
use crate::project::{self, cargo, root};

pub(super) const WORKING_TREE: &str = "working-tree";

/// The library of each crate, by the crate's folder.
pub type Libraries = BTreeMap<PathBuf, PathBuf>;

pub(super) struct Core {
    pub name: String,
    /// Or why there is none.
    pub binary: Result<PathBuf, String>,
    /// For a revision, its examples as they were then, built against its own SDK.
    pub libraries: Libraries,
}

/// Builds the crates under a checkout's `compat-matrix/`, with the versions of its Cargo.lock.
pub fn build_libraries(checkout: &Path, arguments: &[&str]) -> Result<Libraries> {
    let workspace = checkout.join("compat-matrix");
    fs::copy(checkout.join("Cargo.lock"), workspace.join("Cargo.lock"))?;
    let mut build = cargo();
    build
        .args(["build", "--workspace", "--message-format", "json-render-diagnostics"])
        .args(arguments);
    build.current_dir(&workspace).env("CARGO_TARGET_DIR", folder()).stderr(Stdio::inherit());
    let output = build.output()?;
    ensure!(output.status.success(), "the crates in {} do not build", workspace.display());
    let mut libraries = Libraries::new();
    for message in Message::parse_stream(&output.stdout[..]) {
        if let Message::CompilerArtifact(artifact) = message?
            && artifact.target.is_cdylib()
            && let Some(file) =
                artifact.filenames.iter().find(|it| it.extension() == Some(DLL_EXTENSION))
        {
            libraries.insert(artifact.manifest_path.with_file_name("").into(), file.into());
        }
    }
    Ok(libraries)
}

/// The library of a folder such as `examples/outline`.
pub fn library_of(libraries: &Libraries, folder: &str) -> Result<PathBuf> {
    let found = libraries.iter().find(|(path, _)| path.ends_with(folder));
    Ok(found.with_context(|| format!("compat-matrix/{folder} builds no library"))?.1.clone())
}

/// Builds a library of this workspace, beside the launcher so that they share their dependencies.
pub(super) fn own_library(package: &str) -> Result<PathBuf> {
    project::run(cargo().args(["build", "--package", "dashr", "--package", package]))?;
    let file = format!("{DLL_PREFIX}{}.{DLL_EXTENSION}", package.replace('-', "_"));
    Ok(project::target().join("debug").join(file))
}

pub(super) fn folder() -> PathBuf {
    project::target().join("compat")
}

pub(super) fn cores(matrix: &Matrix, args: &Args) -> Result<Vec<Core>> {
    let own = args.dashr.clone().map_or_else(|| project::build(false), Ok)?;
    let mut cores = vec![given(WORKING_TREE, &own)?];
    for declared in matrix.cores.iter().filter(|core| !args.without.contains(&core.name)) {
        let Declared { name, revision, path } = declared;
        cores.push(match (revision, path) {
            (Some(revision), None) => of_revision(name, revision, matrix, args.strict)?,
            (None, Some(path)) => given(name, &root().join(path))?,
            _ => bail!("the core `{name}` needs either a `revision` or a `path`"),
        });
    }
    for path in &args.core {
        cores.push(given(&path.display().to_string(), path)?);
    }
    Ok(cores)
}

fn commit_of(revision: &str) -> Option<String> {
    git(&["rev-parse", "--quiet", "--verify", &format!("{revision}^{{commit}}")])
}

fn given(name: &str, path: &Path) -> Result<Core> {
    let binary = path.canonicalize().with_context(|| format!("the core {}", path.display()))?;
    Ok(Core { name: name.into(), binary: Ok(binary), libraries: Libraries::new() })
}

fn of_revision(name: &str, revision: &str, matrix: &Matrix, is_strict: bool) -> Result<Core> {
    let Some(commit) = commit_of(revision) else {
        let why = format!("this checkout lacks {revision}; run `git fetch --unshallow`");
        ensure!(!is_strict, why);
        eprintln!("warning: the core `{name}` is not run: {why}");
        return Ok(Core { name: name.into(), binary: Err(why), libraries: Libraries::new() });
    };
    let home = folder().join("cores").join(&commit[..12]);
    let (checkout, binary) = (home.join("source"), home.join("dashr"));
    if !binary.exists() {
        check_out(&commit, &checkout, matrix)?;
        // Sharing the working tree's build folder saves building every dependency again.
        let mut build = cargo();
        build
            .args(["build", "--package", "dashr"])
            .current_dir(&checkout)
            .env("CARGO_INCREMENTAL", "0");
        build
            .env("CARGO_BUILD_BUILD_DIR", project::target())
            .env("CARGO_TARGET_DIR", home.join("target"));
        project::run(&mut build)?;
        fs::rename(home.join("target/debug/dashr"), &binary)?;
    }
    Ok(Core { libraries: build_libraries(&checkout, &[])?, ..given(name, &binary)? })
}

/// Cargo would take these crates for the working tree's, and one would overwrite the other. So they
/// get the commit in their version, and the libraries get it in their names.
fn check_out(commit: &str, checkout: &Path, matrix: &Matrix) -> Result<()> {
    drop(fs::remove_dir_all(checkout));
    fs::create_dir_all(checkout)?;
    let archive = checkout.with_extension("tar");
    project::run(
        Command::new("git").current_dir(root()).args(["archive", commit, "--output"]).arg(&archive),
    )?;
    project::run(Command::new("tar").arg("-xf").arg(&archive).arg("-C").arg(checkout))?;
    fs::remove_file(archive)?;
    let (short, manifest) = (&commit[..12], checkout.join("Cargo.toml"));
    let text = fs::read_to_string(&manifest)?;
    let version =
        text.lines().find(|line| line.starts_with("version = ")).context("it has no version")?;
    fs::write(
        &manifest,
        text.replacen(version, &format!("{}+{short}\"", version.trim_end_matches('"')), 1),
    )?;
    for kind in ["examples", "fixtures"] {
        for entry in fs::read_dir(checkout.join("compat-matrix").join(kind))? {
            let (path, name) = entry.map(|it| (it.path(), it.file_name().display().to_string()))?;
            if !matrix.rows.iter().filter_map(Row::working_crate).any(|it| path.ends_with(it)) {
                fs::remove_dir_all(path)?;
                continue;
            }
            let (manifest, library) = (path.join("Cargo.toml"), name.replace('-', "_"));
            let renamed = format!("[lib]\nname = \"{library}_{short}\"");
            fs::write(&manifest, fs::read_to_string(&manifest)?.replacen("[lib]", &renamed, 1))?;
        }
    }
    Ok(())
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").current_dir(root()).args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
