//! What a command's or a skill's file runs and allows.

use std::ops::Range;
use std::sync::LazyLock;

use dashr_sdk::prelude::*;
use regex::Regex;

use crate::front_matter;
use crate::trust::{Item, Kind};

/// The folders whose `commands` and `agents` are read.
pub const PARENTS: [&str; 2] = [".agents", ".claude"];
/// Those whose `skills` are.
pub const SKILL_PARENTS: [&str; 3] = [".agents", ".dsh", ".claude"];
const MAX_DEPTH: usize = 6;
const MAX_ENTRIES: usize = 10_000;

static SHELL_LINE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?m)^[ \t]*```!\s*\n((?s:.*?))\n[ \t]*```|(?:^|[ \t])(!`([^`]+)`)").ok()
});

/// Each command whose output is to take its place in a text, with that place.
pub fn shell_lines(body: &str) -> Vec<(Range<usize>, &str)> {
    if !body.contains("!`") && !body.contains("```!") {
        return Vec::new();
    }
    let found = SHELL_LINE.iter().flat_map(|pattern| pattern.captures_iter(body));
    let line = |found: regex::Captures<'_>| {
        let command = found.get(1).or(found.get(3))?.range();
        Some((found.get(2).or(found.get(0))?.range(), &body[command]))
    };
    found.filter_map(line).collect()
}

/// The rules that a file allows for its turn.
pub fn allowed_tools(yaml: &str) -> Vec<String> {
    front_matter::list(yaml, "allowed-tools").unwrap_or_default()
}

/// What of a file needs trust, if anything does.
pub fn item(path: &Utf8Path, body: &str, allowed: &[String]) -> Option<Item> {
    let lines = shell_lines(body).into_iter().map(|(_, line)| line.to_owned());
    let allowed = (!allowed.is_empty()).then(|| format!("allows {}", allowed.join(", ")));
    let text = lines.chain(allowed).collect::<Vec<_>>().join("\n");
    (!text.is_empty()).then(|| Item::new(Kind::Command, path, text))
}

/// The Markdown files at or below a path, in order.
pub fn markdown_files(root: &Utf8Path) -> Vec<Utf8PathBuf> {
    let walk = walkdir::WalkDir::new(root).follow_links(true).max_depth(MAX_DEPTH);
    let entries = walk.sort_by_file_name().into_iter().filter_entry(|entry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "node_modules")
    });
    let files = entries.take(MAX_ENTRIES).flatten().filter(|entry| entry.file_type().is_file());
    let paths = files.flat_map(|entry| Utf8PathBuf::try_from(entry.into_path()));
    paths.filter(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"))).collect()
}
