//! Completion of `/commands` and `@files`, and the list that any choice is made from.

use camino::Utf8Path;
use dashr_host::protocol::CommandInfo;

use super::text::{self, ACCENT, DIM, PLAIN, Row, span};

/// The most files that completion knows of.
const MAX_FILES: usize = 50_000;
const MAX_MATCHES: usize = 50;

/// A list with one entry selected.
#[derive(Default)]
pub struct Menu {
    pub entries: Vec<Entry>,
    selected: usize,
}

pub struct Entry {
    /// What choosing it gives.
    pub value: String,
    pub label: String,
    pub detail: String,
}

impl Menu {
    pub fn new(entries: Vec<Entry>) -> Self {
        Self { entries, selected: 0 }
    }

    /// The commands whose names start with what was typed, an exact match first.
    pub fn commands(typed: &str, offers: &[CommandInfo]) -> Self {
        let mut offers: Vec<_> = offers.iter().filter(|it| it.name.starts_with(typed)).collect();
        offers.sort_by_key(|offer| &offer.name);
        let entry = |offer: &CommandInfo| Entry {
            value: format!("/{} ", offer.name),
            label: format!("/{}", offer.name),
            detail: offer.description.clone(),
        };
        Self::new(offers.into_iter().map(entry).collect())
    }

    /// The files whose paths hold the typed letters in order, best first.
    pub fn files(typed: &str, files: &[String]) -> Self {
        let typed = typed.to_lowercase();
        let ranked =
            files.iter().filter_map(|it| Some((rank(&typed, &it.to_lowercase())?, it.len(), it)));
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_unstable();
        let entry = |(.., path): (u8, usize, &String)| {
            let quote = if path.contains(' ') { "\"" } else { "" };
            Entry {
                value: format!("@{quote}{path}{quote} "),
                label: path.clone(),
                detail: String::new(),
            }
        };
        Self::new(ranked.into_iter().take(MAX_MATCHES).map(entry).collect())
    }

    /// Texts under the labels that a function gives them.
    pub fn of(texts: impl IntoIterator<Item = String>, label: impl Fn(&str) -> String) -> Self {
        let entry = |value: String| Entry { label: label(&value), value, detail: String::new() };
        Self::new(texts.into_iter().take(MAX_MATCHES).map(entry).collect())
    }

    pub fn selected(&self) -> Option<&str> {
        self.entries.get(self.selected).map(|entry| entry.value.as_str())
    }

    pub fn step(&mut self, is_up: bool) {
        let count = self.entries.len().max(1);
        self.selected = (self.selected + if is_up { count - 1 } else { 1 }) % count;
    }

    /// At most `height` entries, with the selected one among them.
    pub fn rows(&self, width: usize, height: usize) -> Vec<Row> {
        let first = (self.selected + 1).saturating_sub(height);
        let column = self.entries.iter().map(|it| it.label.len()).max().unwrap_or(0).min(20);
        let mut rows = Vec::new();
        for (index, entry) in self.entries.iter().enumerate().skip(first).take(height) {
            let is_selected = index == self.selected;
            let (mark, style) = if is_selected { ("❯ ", ACCENT.bold()) } else { ("  ", PLAIN) };
            if entry.detail.is_empty() {
                // An answer must be readable in full before it is given.
                let line = Row::from(span(&entry.label, style));
                let line =
                    text::clip(line, width.saturating_sub(2) * if is_selected { 4 } else { 1 });
                rows.extend(text::marked(mark, style, &[line], width));
            } else {
                let label = span(format!("{mark}{:column$}  ", entry.label), style);
                rows.push(text::clip(vec![label, span(&entry.detail, DIM)], width));
            }
        }
        if self.entries.len() > height {
            rows.push(
                span(format!("  {} of {}", self.selected + 1, self.entries.len()), DIM).into(),
            );
        }
        rows
    }
}

/// The workspace's files that git would not ignore, relative to it.
pub fn list_files(workspace: &Utf8Path) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(workspace);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    let files = walk.build().flatten().filter(|it| it.file_type().is_some_and(|it| !it.is_dir()));
    let relative = |entry: ignore::DirEntry| {
        Some(entry.path().strip_prefix(workspace).ok()?.to_str()?.to_owned())
    };
    files.filter_map(relative).take(MAX_FILES).collect()
}

fn rank(typed: &str, path: &str) -> Option<u8> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let mut letters = path.chars();
    let is_scattered = typed.chars().all(|wanted| letters.any(|it| it == wanted));
    let tests = [name.starts_with(typed), name.contains(typed), path.contains(typed), is_scattered];
    (0..).zip(tests).find_map(|(rank, holds)| holds.then_some(rank))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_in_the_name_comes_first() {
        let files = ["m/a/i/n", "main/lib.rs", "domain.rs", "src/deep/Main file.rs", "other"];
        let menu = Menu::files("main", &files.map(String::from));
        let values: Vec<_> = menu.entries.iter().map(|entry| entry.value.trim_end()).collect();
        assert_eq!(
            values,
            ["@\"src/deep/Main file.rs\"", "@domain.rs", "@main/lib.rs", "@m/a/i/n"]
        );
    }
}
