//! `--worktree`: a checkout of its own for a session, beside the repository.

use std::hash::{BuildHasher, RandomState};
use std::process::{Command, Stdio};

use dashr_sdk::prelude::*;
use dashr_sdk::text::headline;

use crate::diagnostics::{self, usage};

/// A checkout runs unconfined, so it runs no hook that an agent may have written.
const NO_PROGRAMS: [&str; 4] = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor="];
/// A git hook's environment would point git at another repository.
const REDIRECTIONS: [&str; 3] = ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"];

/// The folder that corresponds to this one in the worktree of that name, which is made if need be.
/// An empty name stands for a new one.
pub fn enter(folder: &Utf8Path, name: &str) -> Result<Utf8PathBuf> {
    let fresh = || format!("{:06x}", RandomState::new().hash_one(()) >> 40);
    let name = if name.is_empty() { fresh() } else { name.to_owned() };
    let is_plain = name.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it));
    if !is_plain || !name.starts_with(char::is_alphanumeric) {
        return Err(usage(
            "--worktree=NAME takes letters and digits, and `-`, `_` or `.` among them",
        ));
    }
    let inside = git(folder, &["rev-parse", "--show-prefix"])
        .map_err(|error| usage(format!("--worktree needs a git repository: {error}")))?;
    let listed = git(folder, &["worktree", "list", "--porcelain"])?;
    let mut known = listed.lines().filter_map(|line| line.strip_prefix("worktree "));
    let main = known.next().unwrap_or(folder.as_str());
    let (top, branch) =
        (Utf8PathBuf::from(format!("{main}.worktrees/{name}")), format!("dashr/{name}"));
    let is_registered = known.any(|it| it == top);
    if !is_registered || !top.is_dir() {
        git(folder, &["rev-parse", "--verify", "HEAD"])
            .map_err(|_| usage("--worktree starts from the last commit; make a first one"))?;
        let has_branch =
            git(folder, &["rev-parse", "--verify", &format!("refs/heads/{branch}")]).is_ok();
        let place = if has_branch {
            vec![top.as_str(), &branch]
        } else {
            vec!["-b", &branch, top.as_str()]
        };
        // Git still counts a worktree whose folder was deleted by hand.
        let force = is_registered.then_some("--force");
        git(folder, &Vec::from_iter(["worktree", "add"].into_iter().chain(force).chain(place)))
            .map_err(|error| usage(format!("cannot make the worktree {top}: {error}")))?;
        diagnostics::line(format_args!(
            "made {top}, on the branch {branch}; it has only what is committed"
        ));
    }
    let same_place = Some(top.join(inside)).filter(|it| it.is_dir());
    Ok(same_place.unwrap_or(top).canonicalize_utf8()?)
}

fn git(folder: &Utf8Path, args: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    command.args(NO_PROGRAMS).args(args).current_dir(folder).stdin(Stdio::null());
    for variable in REDIRECTIONS {
        command.env_remove(variable);
    }
    let ended = command.output().map_err(|error| usage(format!("git does not run ({error})")))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned();
    match ended.status.success() {
        true => Ok(text(&ended.stdout)),
        false => Err(usage(headline(text(&ended.stderr).lines().last().unwrap_or_default(), 300))),
    }
}
