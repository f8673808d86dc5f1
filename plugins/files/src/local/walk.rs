//! Finds files and lines as ripgrep does, but with hidden files included.

use std::io;

use dashr_sdk::fs::{Listing, Match, Matches, Search};
use dashr_sdk::prelude::*;
use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::WalkBuilder;

use super::disk;

const MAX_PATHS: usize = 200_000;
/// A longer line is minified code or data, of which only the part around the match helps.
const MAX_LINE_BYTES: usize = 2_000;
/// The searcher must hold a whole line, and gives up on a file with a longer one.
const MAX_BUFFER_BYTES: usize = 64 << 20;

pub fn glob(root: Utf8PathBuf, pattern: &str, cancel: &Cancel) -> Result<Listing> {
    if !root.metadata().map_err(|error| disk::explain(&root, error))?.is_dir() {
        return Err(Code::InvalidArgs.error(format!("{root} is a file; pass a folder as path")));
    }
    let pattern = Utf8Path::new(pattern);
    let pattern =
        pattern.strip_prefix(&root).or_else(|_| pattern.strip_prefix(".")).unwrap_or(pattern);
    if pattern.is_absolute() || pattern.starts_with("..") {
        return Err(Code::InvalidArgs
            .error(format!("`{pattern}` leads out of {root}; pass the folder to search as path")));
    }
    let matcher = compile(pattern.as_str())?;
    let depth = (!pattern.as_str().contains("**")).then(|| pattern.as_str().split('/').count());
    let mut paths = Vec::new();
    for file in files(&root, depth, cancel) {
        let relative = file.strip_prefix(&root).unwrap_or(&file);
        if matcher.is_match(relative) {
            paths.push(relative.to_owned());
        }
        if paths.len() > MAX_PATHS {
            return Err(Code::TooLarge
                .error(format!("over {MAX_PATHS} files match; narrow the pattern or the path")));
        }
    }
    Ok(Listing::new(root, paths))
}

pub fn grep(
    path: &Utf8Path,
    search: &Search,
    may_read: impl Fn(&Utf8Path) -> bool,
    cancel: &Cancel,
) -> Result<Matches> {
    path.metadata().map_err(|error| disk::explain(path, error))?;
    let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(&search.pattern);
    let matcher = matcher.map_err(|error| {
        Code::InvalidArgs.error(format!(
            "the pattern is no regular expression that matches within a line: {error}\n\
             Put a backslash before a literal ( ) [ {{ . * + ? or |"
        ))
    })?;
    let include = search.include.as_deref().map(|glob| match glob.contains('/') {
        true => compile(glob.trim_start_matches("./")),
        false => compile(&format!("**/{glob}")),
    });
    let include = include.transpose()?;
    let mut searcher = SearcherBuilder::new()
        .line_terminator(LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_BUFFER_BYTES))
        .build();
    let mut matches = Vec::new();
    for file in files(path, None, cancel) {
        let relative = file.strip_prefix(path).unwrap_or(&file);
        if file != path && include.as_ref().is_some_and(|glob| !glob.is_match(relative)) {
            continue;
        }
        let mut found = Vec::new();
        let sink = sinks::Bytes(|number, line| {
            found.push(Match::new(&file, number, excerpt(&matcher, line)));
            Ok(matches.len() + found.len() <= search.limit)
        });
        let searched = disk::open(&file).and_then(|(opened, _)| {
            Ok(searcher.search_reader(&matcher, Stoppable(opened, cancel), sink)?)
        });
        // In a folder, an unreadable file or a symlink is passed over.
        if file == path {
            searched?;
        }
        if !found.is_empty() && may_read(&file) {
            matches.append(&mut found);
        }
        if matches.len() > search.limit {
            matches.truncate(search.limit);
            return Ok(Matches::new(path, matches, true));
        }
    }
    Ok(Matches::new(path, matches, false))
}

/// The files below a path that are not ignored, sorted.
fn files(
    root: &Utf8Path,
    depth: Option<usize>,
    cancel: &Cancel,
) -> impl Iterator<Item = Utf8PathBuf> {
    // In a repository the rules stop at its top. Elsewhere a `.gitignore` still counts.
    let is_in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let walk = WalkBuilder::new(root)
        .hidden(false)
        .require_git(is_in_repository)
        .max_depth(depth)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| {
            !matches!(entry.file_name().to_str(), Some(".git" | ".hg" | ".svn" | ".jj"))
        })
        .build();
    walk.take_while(|_| !cancel.is_cancelled())
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
        .filter_map(|entry| entry.into_path().try_into().ok())
}

fn compile(pattern: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build();
    let glob = glob.map_err(|error| {
        Code::InvalidArgs.error(format!("{error}; write it like `src/**/*.{{rs,py}}`"))
    })?;
    Ok(glob.compile_matcher())
}

fn excerpt(matcher: &RegexMatcher, line: &[u8]) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    if line.len() <= MAX_LINE_BYTES {
        return String::from_utf8_lossy(line).into_owned();
    }
    let found = matcher.find(line).ok().flatten().map_or(0, |found| found.start());
    let start = found.saturating_sub(MAX_LINE_BYTES / 4);
    let end = line.len().min(start + MAX_LINE_BYTES);
    let part = String::from_utf8_lossy(&line[start..end]);
    let [before, after] = [start > 0, end < line.len()].map(|is_cut| if is_cut { "…" } else { "" });
    format!("{before}{}{after}", part.trim_matches('\u{fffd}'))
}

/// A reader that ends early, so that one huge file cannot outlast its caller.
struct Stoppable<'a, R>(R, &'a Cancel);

impl<R: io::Read> io::Read for Stoppable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Ok(0) } else { self.0.read(buffer) }
    }
}
