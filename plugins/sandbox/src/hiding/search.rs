//! Finds what the globs match. A folder is listed again only if it has changed.

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use dashr_sdk::prelude::*;
use globset::GlobSet;
use walkdir::DirEntryExt;

use crate::layout::resolve;

const MAX_FOLDERS: usize = 200_000;
/// Each takes a mount.
const MAX_PATHS: usize = 5_000;
/// A wildcard does not lead into these, which hold other people's test keys and lists of
/// certificates, and are large.
const PASSED_OVER: [&str; 4] = [".git", "__pycache__", "node_modules", "site-packages"];
/// A folder that changed this lately may change again and keep its time.
const UNSETTLED: Duration = Duration::from_millis(50);

/// A glob, as the folder that it spells out and the rest.
pub struct Pattern {
    start: Utf8PathBuf,
    rest: Vec<String>,
}

#[derive(Default)]
pub struct Search {
    patterns: Vec<Pattern>,
    listings: HashMap<Utf8PathBuf, Listing>,
    /// The inodes of the hidden files that have several names, and those names.
    linked: (BTreeSet<(u64, u64)>, Vec<Utf8PathBuf>),
}

#[derive(Default)]
struct Listing {
    modified: Option<SystemTime>,
    folders: Vec<Utf8PathBuf>,
    matches: Vec<Utf8PathBuf>,
}

impl Pattern {
    pub fn new(glob: &str) -> Self {
        let mut parts: Vec<_> = glob.split('/').filter(|it| !matches!(*it, "" | ".")).collect();
        // To hide a folder is to hide all that is in it.
        parts.pop_if(|last| *last == "**");
        let literals: Vec<_> = parts.iter().map_while(|part| literal(part)).collect();
        let rest = parts[literals.len()..].iter().map(|part| (*part).to_owned()).collect();
        Self { start: Utf8Path::new("/").join(literals.join("/")), rest }
    }

    /// The glob as it was written, and with its links resolved.
    pub fn globs(&self) -> BTreeSet<String> {
        let starts = resolve(&self.start).into_iter().chain([self.start.clone()]);
        let glob = |start: Utf8PathBuf| {
            let mut glob = Utf8PathBuf::from(globset::escape(start.as_str()));
            glob.extend(&self.rest);
            glob.into_string()
        };
        starts.map(glob).collect()
    }
}

/// A name, if a part of a glob stands for only one. A set of one character is an escape.
fn literal(part: &str) -> Option<String> {
    let (mut name, mut characters) = (String::new(), part.chars());
    while let Some(character) = characters.next() {
        name.push(match character {
            '*' | '?' | '{' => return None,
            '\\' => characters.next()?,
            '[' => characters.next().filter(|_| characters.next() == Some(']'))?,
            plain => plain,
        });
    }
    Some(name)
}

impl Search {
    pub fn add(&mut self, pattern: Pattern) {
        self.patterns.push(pattern);
        self.listings.clear();
    }

    /// The real paths, and why they may not be all. Hard links are looked for in `writable`.
    pub fn run(
        &mut self,
        matcher: &GlobSet,
        writable: &[Utf8PathBuf],
    ) -> (BTreeSet<Utf8PathBuf>, Option<String>) {
        let (mut matches, mut pending) = (Vec::new(), BTreeSet::new());
        for Pattern { start, rest } in &self.patterns {
            let depth = if rest.iter().any(|it| it == "**") { usize::MAX } else { rest.len() };
            match depth {
                0 => matches.push(start.clone()),
                _ => pending.extend(resolve(start).map(|start| (start, depth))),
            }
        }
        let (mut pending, mut seen) = (Vec::from_iter(pending), 0);
        while let Some((folder, depth)) = pending.pop().filter(|_| seen < MAX_FOLDERS) {
            seen += 1;
            let listing = self.listings.entry(folder.clone()).or_default();
            listing.update(&folder, matcher);
            matches.extend(listing.matches.iter().cloned());
            let inner = listing.folders.iter().filter(|_| depth > 1);
            pending.extend(inner.map(|inner| (inner.clone(), depth - 1)));
        }
        let is_there = |path: &Utf8PathBuf| {
            path.metadata().map_or_else(|it| it.kind() == ErrorKind::PermissionDenied, |_| true)
        };
        let real = matches.iter().flat_map(|path| resolve(path)).filter(is_there);
        let mut paths: BTreeSet<_> = real.take(MAX_PATHS).collect();
        let gap = if seen == MAX_FOLDERS {
            Some(format!("only {MAX_FOLDERS} folders are searched for them"))
        } else {
            (matches.len() > MAX_PATHS).then(|| format!("only {MAX_PATHS} can be hidden"))
        };
        paths.extend(self.other_names(&paths, writable));
        (paths, gap)
    }

    fn other_names(
        &mut self,
        paths: &BTreeSet<Utf8PathBuf>,
        writable: &[Utf8PathBuf],
    ) -> Vec<Utf8PathBuf> {
        let files = paths.iter().flat_map(|path| path.metadata()).filter(|it| it.is_file());
        let inodes: BTreeSet<_> =
            files.filter(|it| it.nlink() > 1).map(|it| (it.ino(), it.nlink())).collect();
        if inodes != self.linked.0 {
            let entries = writable.iter().flat_map(walkdir::WalkDir::new).flatten();
            let names = entries.filter(|entry| {
                inodes.iter().any(|(inode, _)| *inode == entry.ino()) && entry.file_type().is_file()
            });
            let names = names.flat_map(|it| Utf8PathBuf::try_from(it.into_path())).collect();
            self.linked = (inodes, names);
        }
        self.linked.1.clone()
    }
}

impl Listing {
    fn update(&mut self, folder: &Utf8Path, matcher: &GlobSet) {
        let Ok(metadata) = folder.metadata() else { return *self = Self::default() };
        let is_settled = |time: &SystemTime| time.elapsed().is_ok_and(|age| age > UNSETTLED);
        let modified = metadata.modified().ok().filter(is_settled);
        if modified.is_some() && modified == self.modified {
            return;
        }
        *self = Self::default();
        let Ok(entries) = folder.read_dir_utf8() else {
            // Its owner could open it again at any moment.
            let is_own = metadata.is_dir() && metadata.uid() == nix::unistd::geteuid().as_raw();
            return self.matches.extend(is_own.then(|| folder.to_owned()));
        };
        self.modified = modified;
        for entry in entries.flatten() {
            if matcher.is_match(entry.path()) {
                self.matches.push(entry.into_path());
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !PASSED_OVER.contains(&entry.file_name())
                && !matches!(entry.path().as_str(), "/dev" | "/proc" | "/sys")
            {
                self.folders.push(entry.into_path());
            }
        }
    }
}
