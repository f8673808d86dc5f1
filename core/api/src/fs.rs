//! The workspace's files, as tools see them.

use camino::Utf8PathBuf;
use dashr_macros::{core_service as service, data};
use dashr_registry::Scope;
use dashr_wire::{Cancel, Handle, Result};

/// Files under the sandbox's policy. A relative path starts from the workspace.
#[service("fs")]
pub trait Fs {
    /// Lines of a text file, without its byte order mark.
    async fn read(&self, path: Utf8PathBuf, lines: Lines, cancel: Cancel) -> Result<Text>;

    /// The real path of a file, which need not exist.
    #[later]
    async fn real_path(&self, path: Utf8PathBuf) -> Result<Utf8PathBuf>;

    /// A whole file, or `TOO_LARGE` if it has more than `limit` bytes.
    async fn read_bytes(&self, path: Utf8PathBuf, limit: u64) -> Result<Content>;

    /// Replaces a file's text, and keeps its encoding, line ends and attributes. A new file is made
    /// with its folders.
    async fn write(&self, path: Utf8PathBuf, content: String) -> Result<Written>;

    /// As [`Self::write`], but `CONFLICT` if the file exists and no longer has this version.
    #[later]
    async fn update(&self, path: Utf8PathBuf, content: String, version: String) -> Result<Written>;

    /// Replaces text in a file, and leaves every other byte as it was.
    async fn edit(&self, path: Utf8PathBuf, edit: Edit) -> Result<Edited>;

    /// Makes edits in order, each on the result of the one before: all of them, or none.
    #[later]
    async fn edit_many(&self, path: Utf8PathBuf, edits: Vec<Edit>) -> Result<Edited>;

    /// The files in a folder whose relative paths match a glob, less the ignored ones.
    async fn glob(&self, root: Utf8PathBuf, pattern: String, cancel: Cancel) -> Result<Listing>;

    /// The lines that match in a file, or in a folder's text files less the ignored ones.
    async fn grep(&self, path: Utf8PathBuf, search: Search, cancel: Cancel) -> Result<Matches>;

    /// The files of a scope that has its own copy of the workspace. A tool must use these.
    #[later]
    async fn isolated(&self, scope: &Scope) -> Result<Option<Handle<dyn Fs>>>;
}

/// A range of lines. The default is all of them.
#[data]
#[derive(Copy, Default)]
pub struct Lines {
    /// The first, counting from 1.
    pub offset: Option<u64>,
    /// How many.
    pub limit: Option<u64>,
}

/// What was read.
#[data]
pub struct Text {
    /// The file's real path.
    pub path: Utf8PathBuf,
    /// The lines, with their own line ends.
    pub text: String,
    /// How many lines the whole file has.
    pub total_lines: u64,
    /// Stands for the whole file's content, and changes with it.
    pub version: Option<String>,
}

/// A whole file.
#[data]
pub struct Content {
    /// Its real path.
    pub path: Utf8PathBuf,
    /// What it holds.
    pub bytes: Vec<u8>,
}

/// What was written.
#[data]
pub struct Written {
    /// The file's real path.
    pub path: Utf8PathBuf,
    /// Whether it is new.
    pub created: bool,
    /// Its [version](Text::version) now.
    pub version: Option<String>,
    /// A unified diff, unless the file is large.
    pub diff: Option<String>,
}

/// A replacement. A line end in either text stands for the file's own.
#[data]
pub struct Edit {
    /// The text to find.
    pub old: String,
    /// The text to put in its place.
    pub new: String,
    /// Whether to replace every occurrence. Otherwise there must be exactly one.
    #[optional]
    pub all: bool,
}

/// What was edited.
#[data]
pub struct Edited {
    /// The file's real path.
    pub path: Utf8PathBuf,
    /// How many occurrences were replaced.
    pub replacements: usize,
    /// A unified diff.
    pub diff: String,
    /// The [version](Text::version) that was edited.
    pub old_version: Option<String>,
    /// Its version now.
    pub version: Option<String>,
}

/// The files that a glob found.
#[data]
pub struct Listing {
    /// The folder's real path.
    pub root: Utf8PathBuf,
    /// Their paths from there, sorted.
    pub paths: Vec<Utf8PathBuf>,
    /// What was not looked at, though no rule ignores it.
    #[optional]
    pub skipped: Vec<Skipped>,
}

/// A file or a folder that a search left out.
#[data]
#[derive(PartialEq)]
pub struct Skipped {
    /// Its path from the folder that was searched.
    pub path: String,
    /// Why, in a few words.
    pub reason: String,
}

/// What to look for.
#[data]
pub struct Search {
    /// A regular expression, which matches within a line.
    pub pattern: String,
    /// The most lines to return.
    pub limit: usize,
    /// A glob for the files to search. One without a slash matches a name at any depth.
    pub include: Option<String>,
}

/// The lines that a search found.
#[data]
pub struct Matches {
    /// The real path of the file or folder that was searched.
    pub root: Utf8PathBuf,
    /// Sorted by path and line.
    pub matches: Vec<Match>,
    /// Whether there are more.
    pub truncated: bool,
    /// What was not searched, though no rule ignores it.
    #[optional]
    pub skipped: Vec<Skipped>,
}

/// One line that a search found.
#[data]
pub struct Match {
    /// The file's real path.
    pub path: Utf8PathBuf,
    /// Counting from 1.
    pub line_number: u64,
    /// The line without its end. Of a very long one, the part around the match.
    pub line: String,
}
