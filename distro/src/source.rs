//! From a crate, a git URL or a file to a plugin library.

use std::env::consts::DLL_EXTENSION;
use std::process::Stdio;

use camino::{Utf8Path, Utf8PathBuf};
use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Result};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::process::Command;

use crate::files::{self, Scratch, failed};

/// Where a plugin comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A repository, at a branch, tag or commit, or else at its head.
    Git {
        /// What `git clone` is given.
        url: String,
        /// What follows `#`.
        revision: Option<String>,
    },
    /// A folder with a `Cargo.toml`.
    Crate(Utf8PathBuf),
    /// A built library.
    Library(Utf8PathBuf),
}

/// How a crate is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// Quick to build, and shared with `cargo test`.
    Dev,
    /// Quick to load and to run.
    Release,
}

/// A private copy of a library, which nothing else can change while it is looked at.
pub(crate) struct Built {
    pub library: Utf8PathBuf,
    pub revision: Option<String>,
    _scratch: Scratch,
}

/// The part of a line of `cargo build --message-format json` that names what was built.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: Utf8PathBuf,
    target: Target,
    filenames: Vec<Utf8PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
}

impl Source {
    /// Reads a path, or a git URL with an optional `#REVISION`.
    pub fn parse(text: &str) -> Result<Self> {
        let mistake = |problem: String| Err(Code::Config.error(problem));
        if let Ok(path) = Utf8Path::new(text).canonicalize_utf8() {
            return match path.parent() {
                Some(folder) if path.file_name() == Some("Cargo.toml") => {
                    Ok(Self::Crate(folder.into()))
                }
                _ if path.is_file() => Ok(Self::Library(path)),
                _ if path.join("Cargo.toml").is_file() => Ok(Self::Crate(path)),
                _ => mistake(format!(
                    "{text} has no Cargo.toml; `dashr plugin new` makes a plugin crate"
                )),
            };
        }
        let (url, revision) = text.split_once('#').map_or((text, None), |it| (it.0, Some(it.1)));
        let is_url = url.split_once(':').is_some_and(|(before, after)| {
            after.starts_with("//") || before.contains('@') && !before.contains('/')
        });
        if !is_url || revision.is_some_and(|it| it.is_empty() || it.starts_with('-')) {
            return mistake(format!(
                "`{text}` is not a crate's folder, a library or a git URL; check the path, or \
                 put `npm:` before the name of a dsh plugin"
            ));
        }
        Ok(Self::Git { url: url.into(), revision: revision.map(str::to_owned) })
    }

    /// What lockfiles say. A web URL's user and password are left out.
    pub(crate) fn label(&self) -> String {
        match self {
            Self::Crate(path) | Self::Library(path) => path.to_string(),
            Self::Git { url, .. } => match url.split_once("://") {
                Some((scheme @ ("http" | "https"), rest)) => {
                    let authority = rest.split('/').next().unwrap_or(rest);
                    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
                }
                _ => url.clone(),
            },
        }
    }

    /// The SHA-256 of a library, or of a crate's files. A repository has its revision instead.
    pub(crate) fn checksum(&self) -> Result<Option<String>> {
        match self {
            Self::Git { .. } => Ok(None),
            Self::Library(path) => files::sha256(path).map(Some).map_err(failed("read", path)),
            Self::Crate(folder) => checksum_of_crate(folder).map(Some),
        }
    }

    /// Cargo's and git's progress goes to stderr.
    pub(crate) async fn build(&self, paths: &Paths, profile: Profile) -> Result<Built> {
        // The system's temporary folder may forbid loading a library.
        let scratch = files::scratch_in(&paths.cache)?;
        let (original, revision) = match self {
            Self::Library(path) => (path.clone(), None),
            Self::Crate(folder) => (compile(folder, profile, None).await?, None),
            Self::Git { url, revision } => {
                let clone = scratch.path.join("clone");
                let commit = check_out(url, revision.as_deref(), &clone).await;
                let commit = commit.map_err(|error| error.context(self.label()))?;
                // A clone is thrown away, and what it depends on need not be built again.
                let target = paths.cache.join("plugin-builds");
                (compile(&clone, profile, Some(&target)).await?, Some(commit))
            }
        };
        let library = scratch.path.join(format!("library.{DLL_EXTENSION}"));
        std::fs::copy(&original, &library).map_err(failed("copy", &original))?;
        Ok(Built { library, revision, _scratch: scratch })
    }
}

async fn check_out(url: &str, revision: Option<&str>, clone: &Utf8Path) -> Result<String> {
    let git = async |arguments: &[&str], problem: &str| {
        let mut git = Command::new("git");
        // Inside a git hook these would turn the commands on the person's own repository.
        git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        output_of(git.args(arguments), problem).await
    };
    let clone = clone.as_str();
    git(&["clone", "--quiet", "--", url, clone], "it cannot be cloned; check the URL").await?;
    if let Some(revision) = revision {
        let switch =
            ["-C", clone, "-c", "advice.detachedHead=false", "checkout", "--quiet", revision, "--"];
        git(&switch, &format!("it has no revision `{revision}`; check what follows `#`")).await?;
    }
    let submodules = ["-C", clone, "submodule", "--quiet", "update", "--init", "--recursive"];
    git(&submodules, "its submodules cannot be cloned").await?;
    if !Utf8Path::new(clone).join("Cargo.toml").is_file() {
        return Err(Code::Config
            .error("it has no Cargo.toml at its root; clone it, and add the crate's folder"));
    }
    Ok(git(&["-C", clone, "rev-parse", "HEAD"], "it has no commit").await?.trim().into())
}

async fn compile(
    folder: &Utf8Path,
    profile: Profile,
    target: Option<&Utf8Path>,
) -> Result<Utf8PathBuf> {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(folder).args(["build", "--message-format", "json-render-diagnostics"]);
    cargo.args((profile == Profile::Release).then_some("--release"));
    if let Some(target) = target.filter(|_| std::env::var_os("CARGO_TARGET_DIR").is_none()) {
        cargo.env("CARGO_TARGET_DIR", target);
    }
    let messages = output_of(&mut cargo, "the plugin does not build; cargo says why above").await?;
    let folder = folder.canonicalize_utf8().map_err(failed("read", folder))?;
    let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
    let own = artifacts.filter(|it| it.manifest_path.starts_with(&folder));
    let files = own
        .filter(|it| it.target.kind.iter().any(|kind| kind == "cdylib"))
        .flat_map(|it| it.filenames);
    match &files.filter(|file| file.extension() == Some(DLL_EXTENSION)).collect::<Vec<_>>()[..] {
        [library] => Ok(library.clone()),
        [] => Err(Code::Config.error(
            "the crate builds no library; put `crate-type = [\"cdylib\"]` under `[lib]` in its Cargo.toml",
        )),
        _ => Err(Code::Config.error("this workspace builds several libraries; give one crate's folder")),
    }
}

async fn output_of(command: &mut Command, problem: &str) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().map_err(|error| {
        Code::Config.error(format!(
            "`{program}` cannot be run ({error}); install it, or add a built library"
        ))
    })?;
    let output = child.wait_with_output().await?;
    if !output.status.success() {
        return Err(Code::Config.error(problem));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// Leaves out what differs between two copies of one crate: hidden and ignored files, builds, and
/// `Cargo.lock`, which a build rewrites.
fn checksum_of_crate(folder: &Utf8Path) -> Result<String> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.parents(false).git_global(false).git_exclude(false).require_git(false);
    walk.sort_by_file_name(Ord::cmp).filter_entry(|entry| {
        let is_build = entry.depth() == 1 && entry.file_name() == "target";
        !is_build
            && entry.file_name() != "Cargo.lock"
            && !entry.path().join("CACHEDIR.TAG").exists()
    });
    let mut hasher = Sha256::new();
    for entry in walk.build() {
        let path = entry.map_err(|error| Code::Failed.error(error.to_string()))?.into_path();
        if let Some(file) = Utf8Path::from_path(&path).filter(|file| file.is_file()) {
            let hash = files::sha256(file).map_err(failed("read", file))?;
            hasher.update(format!("{hash} {}\0", file.strip_prefix(folder).unwrap_or(file)));
        }
    }
    Ok(hex::encode(hasher.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_recorded_without_its_secret() {
        let cases = [
            (
                "https://me:t0ken@host.invalid/a@b.git#v1",
                Some(("https://host.invalid/a@b.git", Some("v1"))),
            ),
            ("ssh://git@host.invalid/a.git", Some(("ssh://git@host.invalid/a.git", None))),
            ("git@host.invalid:a.git#main", Some(("git@host.invalid:a.git", Some("main")))),
            ("https://host.invalid/a.git#--force", None),
            ("no/such@folder:here", None),
        ];
        for (text, expected) in cases {
            let source = Source::parse(text).ok();
            let label = source.as_ref().map(Source::label);
            let revision = match &source {
                Some(Source::Git { revision, .. }) => revision.as_deref(),
                _ => None,
            };
            assert_eq!(label.as_deref().map(|label| (label, revision)), expected, "{text}");
        }
    }
}
