//! Finds lines as ripgrep does, but with hidden files included.

use std::fs::File;
use std::io::{self, Seek};

use dashr_sdk::fs::{Match, Matches, Search};
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Place;
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, Sink, SinkFinish, SinkMatch};

use super::disk;
use super::search::{Omissions, Searcher, compile, escaped};

/// A longer line is minified code or data, of which only the part around the match helps.
const MAX_LINE_BYTES: usize = 2_000;
/// The searcher must hold a whole line, and gives up on a file with a longer one.
const MAX_BUFFER_BYTES: usize = 64 << 20;
/// A larger binary file is not read just to say whether it matches.
const MAX_BINARY_BYTES: u64 = 16 << 20;

pub fn grep(
    searcher: &Searcher,
    path: Utf8PathBuf,
    search: &Search,
    cancel: &Cancel,
) -> Result<Matches> {
    let root = searcher.locate(path)?;
    let is_folder = root.reach().metadata().map_err(|error| disk::explain(&root, error))?.is_dir();
    let mut scanner = Scanner::new(&search.pattern, cancel)?;
    let (mut matches, mut omissions) = (Vec::new(), Omissions::default());
    if is_folder {
        matches = grep_folder(searcher, &root, search, &mut scanner, &mut omissions)?;
    } else {
        let lines = scanner.scan(&disk::open(&root)?.0, BinaryDetection::none(), search.limit);
        let lines =
            lines.map_err(|error| Code::Failed.error(reason(&error)).context(&root.path))?;
        matches.extend(lines.at(&root.path));
    }
    let is_truncated = matches.len() > search.limit;
    matches.truncate(search.limit);
    Ok(Matches::new(&root.path, matches, is_truncated).with_skipped(omissions.finish()))
}

fn grep_folder(
    searcher: &Searcher,
    root: &Place,
    search: &Search,
    scanner: &mut Scanner,
    omissions: &mut Omissions,
) -> Result<Vec<Match>> {
    let include = search.include.as_deref().map(|glob| match glob.contains('/') {
        true => compile(glob.trim_start_matches("./")),
        false => compile(&format!("**/{glob}")),
    });
    let (include, mut matches, mut has_any_file) = (include.transpose()?, Vec::new(), false);
    for found in searcher.walk(root, "".into(), None, Vec::new(), scanner.cancel)? {
        let Some((name, kind)) = found.file(include.as_ref(), omissions) else { continue };
        has_any_file = true;
        let path = root.path.join(&name);
        let place = match kind.is_symlink() {
            true => searcher.locate(path.clone()),
            false => Ok(Place::new(&root.root, &path)),
        };
        let Ok(place) = place else { continue };
        let (lines, omission) = scanner.scan_unnamed(&place, search.limit - matches.len());
        // Asking the sandbox takes longer than searching most files.
        if (!lines.found.is_empty() || omission.is_some()) && searcher.locate(place.path).is_ok() {
            matches.extend(lines.at(&path));
            omission.into_iter().for_each(|reason| omissions.add(name.as_str(), reason));
        }
        if matches.len() > search.limit {
            break;
        }
    }
    if include.is_some() && !has_any_file {
        omissions.add("**", "no file matches include, which starts from path");
    }
    Ok(matches)
}

struct Scanner<'a> {
    matcher: RegexMatcher,
    searcher: grep_searcher::Searcher,
    cancel: &'a Cancel,
}

/// The lines that match in one file.
#[derive(Default)]
struct Lines {
    found: Vec<(u64, String)>,
    is_binary: bool,
}

/// Collects one line more than `limit`, which shows that there are more.
struct Collector<'a> {
    matcher: &'a RegexMatcher,
    limit: usize,
    lines: Lines,
}

impl<'a> Scanner<'a> {
    fn new(pattern: &str, cancel: &'a Cancel) -> Result<Self> {
        let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(pattern);
        let matcher = matcher.map_err(|error| {
            Code::InvalidArgs.error(format!(
                "the pattern is no regular expression that matches within a line: {error}\n\
                 Put a backslash before a literal ( ) [ {{ . * + ? or |"
            ))
        })?;
        let mut builder = SearcherBuilder::new();
        builder.line_terminator(LineTerminator::crlf()).heap_limit(Some(MAX_BUFFER_BYTES));
        Ok(Self { matcher, searcher: builder.build(), cancel })
    }

    fn scan(
        &mut self,
        mut file: &File,
        binary: BinaryDetection,
        limit: usize,
    ) -> io::Result<Lines> {
        let mut collector = Collector { matcher: &self.matcher, limit, lines: Lines::default() };
        // Some files of /proc cannot seek, and are read only once.
        let _ = file.rewind();
        self.searcher.set_binary_detection(binary);
        self.searcher.search_reader(&self.matcher, Stoppable(file, self.cancel), &mut collector)?;
        Ok(collector.lines)
    }

    /// The lines of a file that was met in a folder, and why some may be missing.
    fn scan_unnamed(&mut self, place: &Place, limit: usize) -> (Lines, Option<String>) {
        let mut scan = || {
            let file = disk::try_open(place)?;
            let lines = self.scan(&file, BinaryDetection::quit(0), limit)?;
            let omission = if !lines.is_binary {
                None
            } else if file.metadata()?.len() > MAX_BINARY_BYTES {
                Some("it is binary; name it to search it")
            } else {
                let all = self.scan(&file, BinaryDetection::none(), lines.found.len())?;
                (all.found.len() > lines.found.len())
                    .then_some("it matches, but has a NUL; name it to see all its lines")
            };
            io::Result::Ok((lines, omission.map(String::from)))
        };
        scan().unwrap_or_else(|error| {
            // A socket or a link to nothing has no lines to miss.
            let has_none =
                matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::Unsupported);
            (Lines::default(), (!has_none).then(|| reason(&error)))
        })
    }
}

impl Lines {
    fn at(self, path: &Utf8Path) -> Vec<Match> {
        self.found.into_iter().map(|(number, line)| Match::new(path, number, line)).collect()
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &grep_searcher::Searcher, line: &SinkMatch) -> io::Result<bool> {
        let number = line.line_number().unwrap_or_default();
        self.lines.found.push((number, excerpt(self.matcher, line.bytes())));
        Ok(self.lines.found.len() <= self.limit)
    }

    fn finish(&mut self, _: &grep_searcher::Searcher, end: &SinkFinish) -> io::Result<()> {
        self.lines.is_binary = end.binary_byte_offset().is_some();
        Ok(())
    }
}

/// The searcher's only error of its own is its limit.
fn reason(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::Other => "it has a line over 64 MiB; search it with a program".into(),
        _ => error.to_string(),
    }
}

fn excerpt(matcher: &RegexMatcher, line: &[u8]) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    if line.len() <= MAX_LINE_BYTES {
        return escaped(line);
    }
    let found = matcher.find(line).ok().flatten().map_or(0, |found| found.start());
    let starts_a_character = |at: &usize| line.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
    let boundary = |from: usize| (from..from + 4).find(starts_a_character).unwrap_or(from);
    let start = boundary(found.saturating_sub(MAX_LINE_BYTES / 4));
    let end = boundary(line.len().min(start + MAX_LINE_BYTES));
    let [before, after] = [start > 0, end < line.len()].map(|is_cut| if is_cut { "…" } else { "" });
    format!("{before}{}{after}", escaped(&line[start..end]))
}

/// A reader that ends early, so that one huge file cannot outlast its caller.
struct Stoppable<'a, R>(R, &'a Cancel);

impl<R: io::Read> io::Read for Stoppable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Ok(0) } else { self.0.read(buffer) }
    }
}
