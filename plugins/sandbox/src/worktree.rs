//! What `git commit` writes outside a linked worktree.

use dashr_sdk::prelude::*;

/// The git folder of the repository that a workspace is a linked worktree of, if it is one. Git
/// makes lock files at its top, so no smaller part will do.
pub fn git_folder(workspace: &Utf8Path) -> Option<Utf8PathBuf> {
    let link = workspace.join(".git");
    let own = follow(&link, "gitdir:")?;
    // The link is the agent's to write, so only a repository that points back is believed.
    if own.starts_with(workspace) || follow(&own.join("gitdir"), "")? != link {
        return None;
    }
    let common = own.parent().filter(|it| it.file_name() == Some("worktrees"))?.parent()?;
    common.join("objects").is_dir().then(|| common.to_owned())
}

/// The real path that a one-line file names.
fn follow(file: &Utf8Path, prefix: &str) -> Option<Utf8PathBuf> {
    file.metadata().ok().filter(|it| it.is_file() && it.len() < 8192)?;
    let text = std::fs::read_to_string(file).ok()?;
    file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize_utf8().ok()
}
