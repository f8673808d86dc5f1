//! Finds a repository and its git folder, and runs nothing of it.

use std::path::{Path, PathBuf};

use crate::read_small;

/// The top of the repository that a folder belongs to. One that has the user's whole home folder
/// in it holds their dotfiles, and is not the project of any folder below its top.
pub fn project_top(folder: &Path) -> Option<&Path> {
    let top = folder.ancestors().find(|folder| folder.join(".git").exists())?;
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    (top == folder || !home.is_some_and(|home| home.starts_with(top))).then_some(top)
}

/// The git folder of a repository's top: its `.git`, or the folder that this file names.
pub fn git_folder(top: &Path) -> Option<PathBuf> {
    let link = top.join(".git");
    if link.is_dir() {
        return Some(link);
    }
    Some(top.join(read_small(&link)?.strip_prefix("gitdir:")?.trim()))
}

/// The file of rules that is not committed. Linked worktrees share it.
pub fn exclude_file(top: &Path) -> Option<PathBuf> {
    let own = git_folder(top)?;
    let common = read_small(&own.join("commondir")).unwrap_or_default();
    Some(own.join(common.trim()).join("info/exclude"))
}
