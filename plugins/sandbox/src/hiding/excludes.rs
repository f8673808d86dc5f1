//! Has git ignore the hidden files, since `git add --all` fails on one that it cannot read.

use std::collections::BTreeSet;
use std::process::Command;

use dashr_sdk::prelude::*;

use crate::layout::Layout;

fn file(layout: &Layout) -> Utf8PathBuf {
    layout.store.with_extension("excludes")
}

/// Git takes only one such file, so the user's own is copied into it.
pub fn write(layout: &Layout, hidden: &BTreeSet<Utf8PathBuf>) {
    let workspace = &layout.paths.workspace;
    let top = dashr_walk::project_top(workspace.as_ref()).unwrap_or(workspace.as_ref());
    let lines = hidden.iter().flat_map(|path| path.strip_prefix(top));
    let lines = lines.map(|path| format!("\n/{}", globset::escape(path.as_str())));
    let text = users_own().unwrap_or_default() + &lines.collect::<String>();
    layout.make_store();
    // Without the file, git only says which file it cannot read.
    let _ = std::fs::write(file(layout), text);
}

fn users_own() -> Option<String> {
    let arguments = ["config", "--global", "--includes", "--path", "core.excludesFile"];
    let said = Command::new("git").args(arguments).current_dir("/").output().ok()?.stdout;
    let path = match String::from_utf8_lossy(&said).trim() {
        "" => {
            let settings = std::env::var_os("XDG_CONFIG_HOME").map(std::path::PathBuf::from);
            settings.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("git/ignore")
        }
        named => named.into(),
    };
    dashr_walk::read_small(&path)
}

/// One more setting, after those that the environment has.
pub fn variables(layout: &Layout) -> [(String, String); 3] {
    let count = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|it| it.parse().ok());
    let count: usize = count.unwrap_or_default();
    [
        ("GIT_CONFIG_COUNT".into(), (count + 1).to_string()),
        (format!("GIT_CONFIG_KEY_{count}"), "core.excludesFile".into()),
        (format!("GIT_CONFIG_VALUE_{count}"), file(layout).into()),
    ]
}
