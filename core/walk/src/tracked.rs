//! What git tracks, which no rule can ignore.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Process, Sandbox};
use parking_lot::Mutex;
use tokio::process::Command;

use crate::repository::git_folder;

const PATIENCE: Duration = Duration::from_secs(20);
/// With no file monitor, listing the index runs nothing that the repository's settings name.
const LIST: [&str; 6] = ["-c", "core.fsmonitor=", "-c", "safe.directory=*", "ls-files", "-z"];
/// A git hook's environment would point git at another repository.
const REDIRECTIONS: [&str; 3] = ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"];

/// Asks git, inside the sandbox, and remembers the answer until a repository's index changes.
pub struct Git {
    sandbox: Handle<dyn Sandbox>,
    runtime: tokio::runtime::Handle,
    known: Mutex<HashMap<PathBuf, (Stamp, Arc<Index>)>>,
}

/// A file's inode and time.
type Stamp = (u64, SystemTime);

/// The tracked paths of a repository, sorted.
#[derive(Default)]
pub struct Index(Vec<Box<[u8]>>);

pub enum Tracked {
    No,
    Itself,
    /// It is a folder with tracked files inside.
    Inside,
}

impl Git {
    /// It must be made on an async thread, and used on a blocking one.
    pub fn new(sandbox: Handle<dyn Sandbox>) -> Self {
        Self { sandbox, runtime: tokio::runtime::Handle::current(), known: Mutex::default() }
    }

    /// `top` is below `root`, which is what confined processes see as `/`.
    pub(crate) fn index(&self, top: &Path, root: &Utf8Path) -> Result<Arc<Index>> {
        let file = git_folder(top).and_then(|folder| folder.join("index").metadata().ok());
        let Some(file) = file.filter(|it| it.is_file()) else { return Ok(Arc::default()) };
        let (stamp, mut known) = ((file.ino(), file.modified()?), self.known.lock());
        if let Some((_, index)) = known.get(top).filter(|(was, _)| *was == stamp) {
            return Ok(index.clone());
        }
        let inside = Path::new("/").join(top.strip_prefix(root).unwrap_or(top));
        let inside = Utf8PathBuf::try_from(inside).map_err(|error| error.into_io_error())?;
        let index = Arc::new(self.runtime.block_on(self.list(inside))?);
        known.insert(top.to_owned(), (stamp, index.clone()));
        Ok(index)
    }

    async fn list(&self, top: Utf8PathBuf) -> Result<Index> {
        let process = Process::new("git").with_args(LIST.map(String::from).into()).with_cwd(top);
        let process = process.with_env_remove(REDIRECTIONS.map(String::from).into());
        let mut command = Command::from(self.sandbox.wrap(process).await?.command());
        let listing = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let listed = tokio::time::timeout(PATIENCE, listing).await;
        let listed = listed.map_err(|_| Code::Failed.error("git did not answer"))??;
        if !listed.status.success() {
            let said = dashr_sdk::text::headline(&String::from_utf8_lossy(&listed.stderr), 200);
            return Err(Code::Failed.error(said));
        }
        let mut paths: Vec<_> = listed.stdout.split(|byte| *byte == 0).map(Box::from).collect();
        paths.sort();
        Ok(Index(paths))
    }
}

impl Index {
    /// The path starts from the repository's top.
    pub fn find(&self, path: &Path) -> Tracked {
        let first_from = |start: &[u8]| self.0.get(self.0.partition_point(|it| **it < *start));
        let path = path.as_os_str().as_bytes();
        let folder = [path, b"/"].concat();
        if first_from(path).is_some_and(|found| **found == *path) {
            Tracked::Itself
        } else if first_from(&folder).is_some_and(|found| found.starts_with(&folder)) {
            Tracked::Inside
        } else {
            Tracked::No
        }
    }
}
