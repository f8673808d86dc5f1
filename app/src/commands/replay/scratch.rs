//! The folders that a replay may change, which go when it ends.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use ignore::{DirEntry, WalkBuilder};
use tempfile::TempDir;

use crate::diagnostics::{self, usage};

/// The most that is copied from one folder.
const MAX_ENTRIES: usize = 100_000;
const MAX_BYTES: u64 = 1 << 30;
/// What agents read, and may change, in `$DASHR_HOME`.
const HOME_PARTS: [&str; 3] = ["AGENTS.md", "skills", "harness"];

pub struct Scratch {
    pub paths: Paths,
    folder: TempDir,
}

impl Scratch {
    /// An empty workspace, and a home with copies of the person's notes and skills.
    pub fn new(real: &Paths) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("dashr-replay-").tempdir()?;
        let root = Utf8PathBuf::try_from(folder.path().canonicalize()?)
            .map_err(|_| usage("set TMPDIR to a folder whose path is UTF-8"))?;
        let mut paths = real.clone();
        (paths.workspace, paths.home) = (root.join("workspace"), root.join("home"));
        fs::create_dir(&paths.workspace)?;
        fs::create_dir(&paths.home)?;
        // The sandbox follows this link, and so keeps the real keys from the replayed cells.
        symlink(
            real.home.join(dashr_distro::credentials::CREDENTIALS_FILE),
            paths.home.join(dashr_distro::credentials::CREDENTIALS_FILE),
        )?;
        for part in HOME_PARTS {
            let Ok(from) = real.home.join(part).canonicalize() else { continue };
            let entries = list(&from, false, Vec::new()).ok_or_else(|| too_large(&from))?;
            copy(&from, entries, paths.home.join(part).as_ref())?;
        }
        Ok(Self { paths, folder })
    }

    /// Copies everything, or if that is too much, what git would not ignore.
    pub fn copy_workspace(&self, from: &Utf8Path, real: &Paths) -> Result<()> {
        let ours = [real.home.as_std_path(), real.cache.as_std_path(), self.folder.path()];
        let skipped: Vec<_> = ours.iter().filter_map(|it| it.canonicalize().ok()).collect();
        let entries = list(from.as_ref(), false, skipped.clone()).or_else(|| {
            diagnostics::line("the workspace is large, so its ignored files are not copied");
            list(from.as_ref(), true, skipped)
        });
        copy(
            from.as_ref(),
            entries.ok_or_else(|| too_large(from.as_ref()))?,
            self.paths.workspace.as_ref(),
        )
    }
}

/// A folder's entries, each after its parent, unless they are past a limit.
fn list(folder: &Path, honours_ignores: bool, skipped: Vec<PathBuf>) -> Option<Vec<DirEntry>> {
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(honours_ignores).hidden(false).require_git(false);
    walk.filter_entry(move |entry| !skipped.iter().any(|it| it == entry.path()));
    let (mut entries, mut bytes) = (Vec::new(), 0);
    for entry in walk.build().flatten() {
        bytes += entry.metadata().map_or(0, |metadata| metadata.len());
        entries.push(entry);
        if entries.len() > MAX_ENTRIES || bytes > MAX_BYTES {
            return None;
        }
    }
    Some(entries)
}

fn copy(from: &Path, entries: Vec<DirEntry>, to: &Path) -> Result<()> {
    // An absolute link into the original must lead into the copy.
    let moved = |path: &Path| match path.strip_prefix(from) {
        Ok(inside) => to.components().chain(inside.components()).collect(),
        Err(_) => path.to_owned(),
    };
    for entry in entries {
        let (source, target) = (entry.path(), moved(entry.path()));
        let copied = match entry.file_type() {
            Some(kind) if kind.is_dir() => fs::create_dir_all(target),
            Some(kind) if kind.is_file() => fs::copy(source, target).map(drop),
            Some(kind) if kind.is_symlink() => {
                fs::read_link(source).and_then(|it| symlink(moved(&it), target))
            }
            _ => Ok(()),
        };
        copied.map_err(|error| {
            Error::from(error).context(format!("cannot copy {}", source.display()))
        })?;
    }
    Ok(())
}

fn too_large(folder: &Path) -> Error {
    usage(format!(
        "{} has more than {MAX_ENTRIES} files or 1 GiB to copy; ignore some in .gitignore, or use --from-start",
        folder.display()
    ))
}
