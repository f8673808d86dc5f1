//! Which files of a folder are the plugin, and their checksum.

use std::fs;

use camino::{Utf8Path, Utf8PathBuf};
use dashr_sdk::{Code, Result};
use sha2::{Digest, Sha256};

use crate::files::{self, failed};
use crate::{Kind, market};

const MAX_FILES: usize = 20_000;
const MAX_MIB: u64 = 256;

/// The files that count, by their paths within the folder.
pub(crate) struct Contents {
    folder: Utf8PathBuf,
    pub files: Vec<Utf8PathBuf>,
}

impl Contents {
    /// A link stands for what it leads to, unless that is outside its repository or market.
    pub fn of(folder: &Utf8Path, kind: Kind) -> Result<Self> {
        let folder = folder.canonicalize_utf8().map_err(failed("read", folder))?;
        let is_top = |it: &&Utf8Path| it.join(market::INDEX).exists() || it.join(".git").exists();
        // People keep their home folder in git, and its secrets are no part of a plugin.
        let home = std::env::home_dir().unwrap_or_default();
        let top = folder.ancestors().find(is_top).filter(|it| !home.starts_with(it));
        let boundary = top.unwrap_or(&folder).to_owned();
        let mut walk = ignore::WalkBuilder::new(&folder);
        walk.standard_filters(kind == Kind::Python).follow_links(true);
        walk.parents(false).git_global(false).git_exclude(false).require_git(false);
        walk.sort_by_file_name(Ord::cmp).filter_entry(move |entry| {
            let is_within =
                || entry.path().canonicalize().is_ok_and(|it| it.starts_with(&boundary));
            (!entry.path_is_symlink() || is_within()) && !is_left_out(entry, kind)
        });
        let (mut files, mut bytes) = (Vec::new(), 0);
        for entry in walk.build() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) if is_dead_end(&error) => continue,
                Err(error) => return Err(Code::Config.error(error.to_string())),
            };
            let Some(path) = Utf8Path::from_path(entry.path()).filter(|it| it.is_file()) else {
                continue;
            };
            bytes += path.metadata()?.len();
            files.push(path.strip_prefix(&folder).unwrap_or(path).to_owned());
            if files.len() > MAX_FILES || bytes > MAX_MIB << 20 {
                return Err(Code::Config.error(format!(
                    "it has over {MAX_FILES} files or {MAX_MIB} MiB; give the plugin a folder of \
                     its own"
                )));
            }
        }
        Ok(Self { folder, files })
    }

    pub fn checksum(&self) -> Result<String> {
        checksum(&self.folder, &self.files)
    }

    /// Returns the copy, whose checksum is of what was really copied.
    pub fn copy_to(self, destination: &Utf8Path) -> Result<Self> {
        fs::create_dir_all(destination).map_err(failed("write", destination))?;
        for file in &self.files {
            let (from, to) = (self.folder.join(file), destination.join(file));
            let folder = to.parent().map_or(Ok(()), fs::create_dir_all);
            folder.and_then(|()| fs::copy(&from, &to)).map_err(failed("copy", &from))?;
        }
        Ok(Self { folder: destination.into(), files: self.files })
    }
}

/// The SHA-256 of the names and contents of these files.
pub(crate) fn checksum(folder: &Utf8Path, files: &[Utf8PathBuf]) -> Result<String> {
    let mut hasher = Sha256::new();
    for file in files {
        let path = folder.join(file);
        let hash = files::sha256(&path).map_err(failed("read", &path))?;
        hasher.update(format!("{hash} {file}\0"));
    }
    Ok(hex::encode(hasher.finalize()))
}

/// Leaves out what differs between two copies of one crate: hidden and ignored files, builds, and
/// `Cargo.lock`, which a build rewrites.
pub(crate) fn checksum_of_crate(folder: &Utf8Path) -> Result<String> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.parents(false).git_global(false).git_exclude(false).require_git(false);
    walk.sort_by_file_name(Ord::cmp).filter_entry(|entry| {
        let is_build = entry.depth() == 1 && entry.file_name() == "target";
        !is_build
            && entry.file_name() != "Cargo.lock"
            && !entry.path().join("CACHEDIR.TAG").exists()
    });
    let mut files = Vec::new();
    for entry in walk.build() {
        let path = entry.map_err(|error| Code::Failed.error(error.to_string()))?.into_path();
        if let Some(file) = Utf8Path::from_path(&path).filter(|file| file.is_file()) {
            files.push(file.strip_prefix(folder).unwrap_or(file).to_owned());
        }
    }
    checksum(folder, &files)
}

fn is_left_out(entry: &ignore::DirEntry, kind: Kind) -> bool {
    let name = entry.file_name().to_string_lossy();
    matches!(&*name, ".git" | "__pycache__")
        || match kind {
            // A preset's lockfile may lie beside the plugin whose checksum it holds.
            Kind::Python => {
                name == dashr_sidecar::python::LIBRARY
                    || name.ends_with(".lock")
                    || entry.path().join("pyvenv.cfg").exists()
            }
            Kind::Dsh => name == "node_modules",
            Kind::Native | Kind::Pack => false,
        }
}

/// A link that leads nowhere, or in a circle.
fn is_dead_end(error: &ignore::Error) -> bool {
    match error {
        ignore::Error::Loop { .. } => true,
        ignore::Error::WithDepth { err, .. } => is_dead_end(err),
        ignore::Error::WithPath { path, err } => path.is_symlink() || is_dead_end(err),
        _ => false,
    }
}
