//! Lists the files that a checkpoint holds.

use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use ignore::WalkBuilder;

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

pub async fn scan(paths: &Paths, limits: Config) -> Result<Scan> {
    let (paths, stop) = (paths.clone(), Cancel::new());
    let _stop_when_dropped = stop.guard();
    tokio::task::spawn_blocking(move || walk(&paths, limits, &stop)).await?
}

fn walk(paths: &Paths, limits: Config, stop: &Cancel) -> Result<Scan> {
    let (root, started) = (&paths.workspace, SystemTime::now());
    let owner = root.metadata()?.uid();
    // The keys may be a symlink into a workspace of dotfiles, and cells can read a checkpoint.
    let keys = paths.home.join("credentials.yml");
    let own: Vec<_> =
        [&paths.home, &paths.cache, &keys].iter().flat_map(|it| it.canonicalize()).collect();
    let is_in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let walk = WalkBuilder::new(root)
        .hidden(false)
        .ignore(false)
        .parents(is_in_repository)
        .require_git(is_in_repository)
        .filter_entry(move |entry| {
            !matches!(entry.file_name().as_bytes(), b".git" | b".hg" | b".jj" | b".svn")
                && !own.iter().any(|own| own.as_os_str() == entry.path().as_os_str())
        })
        .build();
    let (mut scan, mut bytes) = (Scan { paths: Vec::new(), fingerprint: Some(0) }, 0);
    for entry in walk.flatten() {
        if stop.is_cancelled() {
            return Err(Error::cancelled());
        }
        let is_content = entry.file_type().is_some_and(|it| it.is_file() || it.is_symlink());
        let Some(metadata) = is_content.then(|| entry.metadata().ok()).flatten() else { continue };
        let surely_readable = metadata.uid() == owner && metadata.mode() & 0o400 != 0;
        if !surely_readable && metadata.is_file() && File::open(entry.path()).is_err() {
            continue;
        }
        scan.add(entry.path().strip_prefix(root).unwrap_or(entry.path()), &metadata, started);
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
