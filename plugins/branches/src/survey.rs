//! Sorts what is in a workspace by how it gets into a copy.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Place;
use dashr_walk::{Git, Walk};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::tree::{Stamp, Tree};

const MAX_FILES: usize = 200_000;
/// Each takes a mount.
const MAX_BORROWED: usize = 2_000;
/// Past this, ignored files are borrowed.
const MAX_EXTRA_BYTES: u64 = 256 << 20;
const BYTECODE: &str = "__pycache__";

/// One agent's workspace, as far as it may be copied. Its methods block.
#[derive(Clone)]
pub struct Workspace {
    pub place: Place,
    pub git: Arc<Git>,
    /// The absolute paths of the real workspace that nothing may read.
    pub hidden: GlobSet,
    pub real: Utf8PathBuf,
    /// DASHR's own folders, where they lie inside it.
    pub own: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Survey {
    /// The files and links whose changes count, by path.
    pub tracked: Vec<(String, Stamp)>,
    /// Ignored files and git's own, which are only copied.
    pub extras: Vec<(PathBuf, Stamp)>,
    pub folders: Vec<PathBuf>,
    /// Ignored folders, and files that are too large.
    pub borrowed: Vec<(Utf8PathBuf, Stamp)>,
}

pub fn matcher(globs: &[String]) -> Result<GlobSet> {
    let (mut set, invalid) =
        (GlobSetBuilder::new(), |it: globset::Error| Code::Failed.error(it.to_string()));
    for glob in globs {
        set.add(GlobBuilder::new(glob).literal_separator(true).build().map_err(invalid)?);
    }
    set.build().map_err(invalid)
}

impl Workspace {
    pub fn is_hidden(&self, path: impl AsRef<Path>) -> bool {
        !self.hidden.is_empty()
            && self.real.as_std_path().join(path).ancestors().any(|it| self.hidden.is_match(it))
    }

    /// The paths that git would not ignore, and the folders at the top that hold no work of anyone's.
    pub fn paths(&self) -> Result<(Vec<String>, Vec<PathBuf>)> {
        let top = PathBuf::from(self.place.reach());
        let mut apart = self.own.clone();
        if dashr_walk::project_top(&top).is_none() {
            let entries = fs::read_dir(&top)?.flatten().filter(|it| is_installed(&it.path()));
            apart.extend(entries.map(|it| PathBuf::from(it.file_name())));
        }
        let walk = Walk {
            folder: self.place.clone(),
            omitted: apart.iter().map(|it| top.join(it)).collect(),
            workspace: top,
            depth: None,
            has_search_rules: false,
            named: Vec::new(),
        };
        let found = walk.entries(&self.git).filter(|it| it.kind.is_ok());
        let paths = found.filter_map(|it| it.path.into_os_string().into_string().ok());
        let paths =
            paths.filter(|it| !it.split('/').any(|it| it == BYTECODE) && !self.is_hidden(it));
        let paths: Vec<_> = paths.take(MAX_FILES + 1).collect();
        if paths.len() > MAX_FILES {
            return Err(Code::TooLarge.error(format!(
                "the workspace has over {MAX_FILES} files; have git ignore some, or work in a subfolder"
            )));
        }
        Ok((paths, apart))
    }

    pub fn survey(&self, max_file_bytes: u64) -> Result<Survey> {
        let (top, (paths, apart)) = (PathBuf::from(self.place.reach()), self.paths()?);
        let (mut survey, mut tree) = (Survey::default(), Tree::open(&self.place)?);
        let mut parents = BTreeSet::new();
        for path in &paths {
            let Some(stamp) = tree.stamp(path)?.filter(Stamp::has_content) else { continue };
            parents.extend(path.match_indices('/').map(|(end, _)| &path[..end]));
            match stamp.size > max_file_bytes {
                true => survey.borrowed.push((path.into(), stamp)),
                false => survey.tracked.push((path.clone(), stamp)),
            }
        }
        let listed: HashSet<_> = paths.iter().map(String::as_str).collect();
        let (rules_top, mut extra_bytes) = (dashr_walk::project_top(&top).unwrap_or(&top), 0);
        let mut pending = vec![PathBuf::new()];
        while let Some(folder) = pending.pop() {
            let is_gits = folder.iter().any(|name| name == ".git");
            for entry in fs::read_dir(top.join(&folder)).into_iter().flatten().flatten() {
                let (name, path) = (entry.file_name(), folder.join(entry.file_name()));
                let text = path.to_str();
                if text.is_some_and(|it| listed.contains(it))
                    || name == BYTECODE
                    || self.is_hidden(&path)
                {
                    continue;
                }
                let Some(stamp) = tree.stamp(&path)? else { continue };
                let is_borrowed = if !stamp.is_folder() {
                    extra_bytes += if stamp.size > max_file_bytes { 0 } else { stamp.size };
                    !is_gits && (stamp.size > max_file_bytes || extra_bytes > MAX_EXTRA_BYTES)
                } else if is_gits {
                    (name == "objects" || name == "lfs") && top.join(&folder).join("HEAD").exists()
                } else {
                    name != ".git"
                        && !text.is_some_and(|it| parents.contains(it))
                        && (apart.contains(&path)
                            || matches!(name.to_str(), Some(".hg" | ".jj" | ".svn"))
                            || dashr_walk::is_ignored(rules_top, &top.join(&path)))
                };
                if is_borrowed && !crate::tree::is_link(stamp.mode) {
                    survey.borrowed.extend(text.map(|it| (it.into(), stamp)));
                } else if stamp.is_folder() {
                    survey.folders.push(path.clone());
                    pending.push(path);
                } else if stamp.has_content()
                    && !(is_gits && path.extension().is_some_and(|it| it == "lock"))
                {
                    survey.extras.push((path, stamp));
                }
            }
        }
        if survey.borrowed.len() > MAX_BORROWED {
            return Err(Code::TooLarge.error(format!(
                "the workspace has over {MAX_BORROWED} ignored folders and large files; put them in one ignored folder"
            )));
        }
        Ok(survey)
    }
}

/// Whether a folder is a package manager's or a build's, for a workspace with no rules to say so.
fn is_installed(folder: &Path) -> bool {
    folder.ends_with("node_modules")
        || ["pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"].iter().any(|it| folder.join(it).exists())
}
