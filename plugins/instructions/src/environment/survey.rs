//! What a model would otherwise spend its first step on: the top-level files, and the state of git.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Process, Sandbox};
use dashr_sdk::text;

const MAX_LIST_BYTES: usize = 500;
const MAX_NAME: usize = 60;
/// A folder of more entries is no project, and not worth the wait.
const MAX_ENTRIES: usize = 10_000;
/// A file of this size should not be printed, so its size is given.
const LARGE: u64 = 1_000_000;
const GIT_LIMIT: Duration = Duration::from_secs(2);

/// In the order in which they are listed, and kept when there is no room for all.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Environment,
    Folder,
    File,
    Hidden,
}

pub async fn describe(ctx: &Context, workspace: &Utf8Path, is_in_git: bool) -> Result<String> {
    let sandbox = ctx.optional::<dyn Sandbox>().await?.filter(|_| is_in_git);
    let git = async { git_state(&*sandbox?).await };
    let folder = workspace.to_owned();
    let (git, files) = tokio::join!(git, tokio::task::spawn_blocking(move || top_level(&folder)));
    Ok(format!("At the start: {}{}", git.map(|it| it + "; ").unwrap_or_default(), files?))
}

/// A repository's settings can name programs for git to run, so this is done in the sandbox.
async fn git_state(sandbox: &dyn Sandbox) -> Option<String> {
    let arguments = "--no-optional-locks -c core.fsmonitor=false status --porcelain --branch --no-ahead-behind --untracked-files=normal";
    let git = Process::new("git").with_args(arguments.split(' ').map(str::to_owned).collect());
    let git = sandbox.wrap(git.with_only_reads(true)).await.ok()?;
    let mut command = tokio::process::Command::from(git.command());
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(GIT_LIMIT, running).await.ok()?.ok()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let mut lines = printed.lines();
    let branch = lines.next()?.strip_prefix("## ")?.split("...").next()?;
    let branch = match branch.strip_prefix("No commits yet on ") {
        Some(name) => format!("branch {} (no commits)", shown(name)),
        None if branch.starts_with("HEAD ") => "no branch".into(),
        None => format!("branch {}", shown(branch)),
    };
    Some(match lines.count() {
        0 => format!("{branch}, clean"),
        changes => format!("{branch}, {changes} uncommitted change(s)"),
    })
}

fn top_level(workspace: &Utf8Path) -> String {
    let entries = fs::read_dir(workspace).into_iter().flatten().flatten().take(MAX_ENTRIES);
    let mut entries: Vec<_> =
        entries.filter(|it| it.file_name() != ".git").map(describe_entry).collect();
    entries.sort();
    let (mut names, mut bytes) = (Vec::new(), 0);
    for (_, name) in &entries {
        bytes += name.len() + 2;
        if bytes > MAX_LIST_BYTES {
            names.push(format!("and {} more", entries.len() - names.len()));
            break;
        }
        names.push(name.clone());
    }
    if names.is_empty() { "no files.".into() } else { format!("top level: {}", names.join(", ")) }
}

fn describe_entry(entry: fs::DirEntry) -> (Kind, String) {
    let (path, name) = (entry.path(), shown(&entry.file_name().to_string_lossy()));
    let is_python = || {
        ["pyvenv.cfg", "conda-meta", "envs/default/bin/python"]
            .iter()
            .any(|it| path.join(it).exists())
    };
    let kind = |usual| if name.starts_with('.') { Kind::Hidden } else { usual };
    match path.metadata() {
        Ok(it) if it.is_dir() && is_python() => {
            (Kind::Environment, format!("{name}/ (Python environment)"))
        }
        Ok(it) if it.is_dir() && name == "node_modules" => (Kind::Environment, format!("{name}/")),
        Ok(it) if it.is_dir() => (kind(Kind::Folder), format!("{name}/")),
        Ok(it) if it.len() >= LARGE => {
            (kind(Kind::File), format!("{name} ({} MB)", it.len() / LARGE))
        }
        _ => (kind(Kind::File), name),
    }
}

/// Whoever made the repository chose its names, so they get one short line.
fn shown(name: &str) -> String {
    text::inert(&text::headline(name, MAX_NAME))
}
