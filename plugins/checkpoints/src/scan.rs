//! Lists the files that a checkpoint holds.

use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Place;
use dashr_walk::{Git, Walk};

use crate::Config;

/// A file can change twice within one tick of its file system's clock, and look unchanged.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(2);

pub struct Scan {
    /// From the workspace.
    pub paths: Vec<Vec<u8>>,
    /// Equal for two scans only if no file was touched between them. Absent if that is in doubt.
    pub fingerprint: Option<u64>,
}

pub async fn scan(paths: &Paths, git: &Arc<Git>, limits: Config) -> Result<Scan> {
    let (paths, git, stop) = (paths.clone(), git.clone(), Cancel::new());
    let _stop_when_dropped = stop.guard();
    tokio::task::spawn_blocking(move || walk(&paths, &git, limits, &stop)).await?
}

fn walk(paths: &Paths, git: &Git, limits: Config, stop: &Cancel) -> Result<Scan> {
    let (root, started) = (&paths.workspace, SystemTime::now());
    let owner = root.metadata()?.uid();
    // The keys may be a symlink into a workspace of dotfiles, and cells can read a checkpoint.
    let keys = paths.home.join("credentials.yml");
    let walk = Walk {
        folder: Place::new("/", root),
        workspace: root.into(),
        depth: None,
        has_search_rules: false,
        named: Vec::new(),
        omitted: [&paths.home, &paths.cache, &keys]
            .iter()
            .flat_map(|it| it.canonicalize())
            .collect(),
    };
    let (mut scan, mut bytes) = (Scan { paths: Vec::new(), fingerprint: Some(0) }, 0);
    for entry in walk.entries(git) {
        if stop.is_cancelled() {
            return Err(Error::cancelled());
        }
        let file = root.as_std_path().join(&entry.path);
        let is_content = entry.kind.is_ok_and(|it| it.is_file() || it.is_symlink());
        let Some(Ok(metadata)) = is_content.then(|| file.symlink_metadata()) else { continue };
        let surely_readable = metadata.uid() == owner && metadata.mode() & 0o400 != 0;
        if !surely_readable && metadata.is_file() && File::open(file).is_err() {
            continue;
        }
        scan.add(&entry.path, &metadata, started);
        bytes += metadata.len();
        if scan.paths.len() > limits.max_files {
            return Err(too_large(&format!("{} files", limits.max_files), "max_files"));
        }
        if bytes > limits.max_bytes {
            return Err(too_large(&format!("{} MiB", limits.max_bytes >> 20), "max_bytes"));
        }
    }
    Ok(scan)
}

impl Scan {
    fn add(&mut self, path: &Path, file: &Metadata, started: SystemTime) {
        let path = path.as_os_str().as_bytes();
        let changed = Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32);
        let tick = if file.ctime_nsec() == 0 { COARSE_TICK } else { FINE_TICK };
        let is_settled = SystemTime::UNIX_EPOCH + changed + tick < started;
        let mut hasher = DefaultHasher::new();
        (path, changed, file.mtime(), file.mtime_nsec(), file.len(), file.ino()).hash(&mut hasher);
        self.fingerprint =
            self.fingerprint.filter(|_| is_settled).map(|sum| sum.wrapping_add(hasher.finish()));
        self.paths.push(path.to_vec());
    }
}

fn too_large(limit: &str, key: &str) -> Error {
    Code::TooLarge.error(format!(
        "the workspace has over {limit}; add what is generated to .gitignore, or raise \
         checkpoints.{key}"
    ))
}
