//! The checkpoints that 0.1.0 recorded: a git repository in the session's folder, and a list of
//! its trees. They are only read.

use std::fs;
use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use dashr_sdk::checkpoints::Checkpoint;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Process, Sandbox};
use tempfile::TempDir;
use tokio::process::Command;

use crate::journal::{Entry, Occasion};

/// Far more than a workspace within its limits needs.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
struct List {
    checkpoints: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(flatten)]
    checkpoint: Checkpoint,
    workspace: String,
    tree: String,
}

/// A tree's files, in a folder that goes when this is dropped.
pub struct Unpacked {
    pub files: Utf8PathBuf,
    _scratch: TempDir,
}

pub fn entries(store: &Utf8Path) -> Result<Vec<Entry>> {
    let path = store.join("list.json");
    let list: List = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        read => serde_json::from_slice(&read?).map_err(|error| {
            Code::Failed.error(format!("{path} is damaged ({error}); remove it to start afresh"))
        })?,
    };
    let entry = |Listed { checkpoint, workspace, tree }| {
        let Checkpoint { id, time, turn, .. } = checkpoint;
        let before = Some(turn.map_or(Occasion::Restore, Occasion::Turn));
        Entry { id, time, before, workspace, tree, busy: true, ..Entry::default() }
    };
    Ok(list.checkpoints.into_iter().map(entry).collect())
}

pub async fn unpack(
    sandbox: &dyn Sandbox,
    workspace: &Utf8Path,
    store: &Utf8Path,
    tree: &str,
) -> Result<Unpacked> {
    let scratch = tempfile::tempdir_in(store)?;
    let folder = Utf8PathBuf::try_from(scratch.path().canonicalize()?);
    let folder = folder.map_err(|error| error.into_io_error())?;
    let (files, index) = (folder.join("files"), folder.join("index"));
    fs::create_dir(&files)?;
    // No configuration but the store's own is in reach.
    let env = [
        ("GIT_DIR", store.as_str()),
        ("GIT_WORK_TREE", files.as_str()),
        ("GIT_INDEX_FILE", index.as_str()),
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("HOME", store.as_str()),
        ("XDG_CONFIG_HOME", store.as_str()),
    ];
    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let foreign =
        inherited.filter(|name| name.starts_with("GIT_") && env.iter().all(|it| it.0 != name));
    let process = Process::new(find_git(workspace)?.as_str())
        .with_args(["read-tree", "--reset", "-u", tree].map(String::from).into())
        .with_env_remove(foreign.collect())
        .with_env(env.map(|(name, value)| (name.to_owned(), value.to_owned())).into())
        .with_cwd(files.clone())
        .with_unconfined(true);
    let mut command = Command::from(sandbox.wrap(process).await?.command());
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let ended = tokio::time::timeout(PATIENCE, running).await;
    let ended = ended.map_err(|_| Code::Failed.error("git did not finish"))??;
    if !ended.status.success() {
        let said = dashr_sdk::text::headline(&String::from_utf8_lossy(&ended.stderr), 300);
        return Err(Code::Failed.error(format!("git cannot read that checkpoint: {said}")));
    }
    Ok(Unpacked { files, _scratch: scratch })
}

/// The first git on `PATH` that is not the agent's to replace, as it runs unconfined.
fn find_git(workspace: &Utf8Path) -> Result<Utf8PathBuf> {
    let path = std::env::var("PATH").unwrap_or_default();
    let folders = path.split(':').map(Utf8Path::new).filter(|folder| folder.is_absolute());
    let is_safe = |program: &Utf8PathBuf| workspace == "/" || !program.starts_with(workspace);
    let programs = folders.map(|folder| folder.join("git")).filter(is_safe);
    let mut real = programs.filter_map(|program| program.canonicalize_utf8().ok());
    real.find(|program| program.is_file() && is_safe(program)).ok_or_else(|| {
        Code::Unavailable.error("dashr 0.1.0 recorded that checkpoint with git; install git")
    })
}
