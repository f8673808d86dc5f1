//! Native plugins: from a crate to a library, and from a library to its manifests.

use std::env::consts::DLL_EXTENSION;
use std::process::Stdio;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use dashr_abi::Library;
use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Manifest, Result};
use serde::Deserialize;
use tokio::process::Command;

use crate::files::{self, failed, output_of};
use crate::stage::{Made, is_row_name};
use crate::{Added, scaffold};

const LOAD_TIME_LIMIT: Duration = Duration::from_secs(60);

/// How a crate is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// Quick to build, and shared with `cargo test`.
    Dev,
    /// Quick to load and to run.
    Release,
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

/// Takes a private copy of a library, which nothing else can change while it is looked at.
pub(crate) async fn make(paths: &Paths, original: &Utf8Path, copy: &Utf8Path) -> Result<Made> {
    std::fs::copy(original, copy).map_err(failed("copy", original))?;
    let manifests = match manifests(paths, copy).await {
        Ok(manifests) => manifests,
        Err(error) => return Ok(Made::refused(&error.message.replace(&format!("{copy}: "), ""))),
    };
    let entry = |it: Manifest| Added::new(&it.name, &it.version, &it.description);
    Ok(Made { added: manifests.into_iter().map(entry).collect(), ..Made::default() })
}

/// Loads and starts a library in this process, and writes its manifests beside it. This is what
/// `dashr plugin describe` does, because a damaged library can crash whoever loads it.
pub async fn describe(library: &Utf8Path) -> Result<()> {
    let manifests = async {
        let loaded = Library::load(library.as_std_path());
        let plugins = loaded.map_err(|it| Code::Config.error(it.to_string()))?.plugins().await?;
        Ok(plugins.into_iter().map(|plugin| plugin.manifest).collect())
    };
    let manifests: Result<Vec<Manifest>> = manifests.await;
    files::replace(&library.with_extension("json"), &serde_json::to_vec(&manifests)?)
}

async fn manifests(paths: &Paths, library: &Utf8Path) -> Result<Vec<Manifest>> {
    let mut describe = Command::new(&paths.launcher);
    describe.args(["plugin", "describe", library.as_str()]).kill_on_drop(true);
    let status = describe.stdin(Stdio::null()).stdout(Stdio::null()).status();
    let status = tokio::time::timeout(LOAD_TIME_LIMIT, status).await;
    let status =
        status.map_err(|_| Code::Config.error("it hangs when loaded; tell its author"))??;
    let described = std::fs::read(library.with_extension("json")).map_err(|_| {
        Code::Config.error(format!("loading it crashes ({status}); build or download it again"))
    })?;
    let manifests = serde_json::from_slice::<Result<Vec<Manifest>>>(&described)??;
    for (index, Manifest { name, .. }) in manifests.iter().enumerate() {
        if !is_row_name(name) {
            return Err(Code::Config.error(format!(
                "`{name}` cannot name a plugin; use letters, digits, `-` and `_`"
            )));
        }
        if manifests[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(
                Code::Config.error(format!("it has two plugins named `{name}`; rename one"))
            );
        }
    }
    if manifests.is_empty() {
        return Err(Code::Config.error("it holds no plugin; mark a function with `#[plugin]`"));
    }
    Ok(manifests)
}

/// Cargo's progress goes to stderr.
pub(crate) async fn compile(
    folder: &Utf8Path,
    profile: Profile,
    target: Option<&Utf8Path>,
) -> Result<Utf8PathBuf> {
    scaffold::supply_sdk(folder)?;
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
