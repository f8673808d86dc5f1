//! What `glob` and `grep` share: the walk, patterns for names, and the list of what was left out.

use std::ffi::OsString;
use std::fs::FileType;

use dashr_sdk::fs::Skipped;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Access, Place, Sandbox};
use dashr_walk::{Git, Walk};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// How many of the paths that a search left out are named.
const MAX_SKIPPED: usize = 20;

/// Its methods block.
pub struct Searcher {
    sandbox: Handle<dyn Sandbox>,
    runtime: tokio::runtime::Handle,
    git: Git,
}

/// What a search has left out.
#[derive(Default)]
pub struct Omissions {
    named: Vec<Skipped>,
    others: usize,
}

/// Something that a walk found, by its path from the folder that is searched.
pub enum Found {
    File(Utf8PathBuf, FileType),
    /// A folder that was not entered, and why.
    Folder(String, String),
    /// A file whose name no tool could be given.
    Unnameable(String),
}

impl Searcher {
    pub fn new(sandbox: Handle<dyn Sandbox>) -> Self {
        Self { git: Git::new(sandbox.clone()), runtime: tokio::runtime::Handle::current(), sandbox }
    }

    pub fn locate(&self, path: Utf8PathBuf) -> Result<Place> {
        self.runtime.block_on(super::locate(&*self.sandbox, path, Access::Read))
    }

    /// What is in a folder, with `prefix` before each path.
    pub fn walk<'a>(
        &'a self,
        folder: &'a Place,
        prefix: &'a Utf8Path,
        depth: Option<usize>,
        named: Vec<OsString>,
        cancel: &'a Cancel,
    ) -> Result<impl Iterator<Item = Found> + 'a> {
        let workspace = self.locate(".".into())?.reach().into();
        let omitted = Vec::new();
        let walk = Walk {
            folder: folder.clone(),
            workspace,
            depth,
            has_search_rules: true,
            named,
            omitted,
        };
        let entries = walk.entries(&self.git).take_while(|_| !cancel.is_cancelled());
        Ok(entries.filter_map(move |entry| {
            let path = prefix.as_std_path().join(&entry.path);
            let name = || escaped(path.as_os_str().as_encoded_bytes());
            let kind = match entry.kind {
                Ok(kind) => kind,
                Err(error) => return Some(Found::Folder(name(), error.to_string())),
            };
            let link = kind.is_symlink().then(|| folder.reach().as_std_path().join(&entry.path));
            if let Some(link) = link.filter(|link| link.is_dir()) {
                // What is inside the folder is found under its real name.
                let leads_out = !link.canonicalize().ok()?.starts_with(&folder.path);
                let reason = "it links to a folder; name it to search there";
                return (leads_out && depth.is_none())
                    .then(|| Found::Folder(name(), reason.into()));
            }
            Some(match Utf8Path::from_path(&path) {
                Some(path) => Found::File(path.to_owned(), kind),
                None => Found::Unnameable(name()),
            })
        }))
    }
}

impl Found {
    /// The file, if it is one that is wanted. Anything else that may be wanted is noted.
    pub fn file(
        self,
        wanted: Option<&GlobSet>,
        omissions: &mut Omissions,
    ) -> Option<(Utf8PathBuf, FileType)> {
        let is_wanted = |path: &str| wanted.is_none_or(|glob| glob.is_match(path));
        match self {
            Self::File(path, kind) => return is_wanted(path.as_str()).then_some((path, kind)),
            Self::Folder(path, reason) => omissions.add(path, reason),
            Self::Unnameable(path) if is_wanted(&path) => {
                omissions.add(path, "its name is not UTF-8");
            }
            Self::Unnameable(_) => {}
        }
        None
    }
}

impl Omissions {
    pub fn add(&mut self, path: impl Into<String>, reason: impl Into<String>) {
        match self.named.len() {
            MAX_SKIPPED => self.others += 1,
            _ => self.named.push(Skipped::new(path, reason)),
        }
    }

    pub fn finish(mut self) -> Vec<Skipped> {
        self.named
            .extend((self.others > 0).then(|| Skipped::new("…", format!("{} more", self.others))));
        self.named
    }
}

/// A glob, in which `[id]` is both a set of characters and the name of a route's folder.
pub fn compile(pattern: &str) -> Result<GlobSet> {
    let build =
        |it: &str| GlobBuilder::new(it).literal_separator(true).empty_alternates(true).build();
    let invalid = |error: globset::Error| {
        Code::InvalidArgs.error(format!("{error}; write it like `src/**/*.{{rs,py}}`"))
    };
    let literal = pattern.replace('[', r"\[").replace(']', r"\]");
    let (mut set, readings) = (GlobSetBuilder::new(), [build(pattern), build(&literal)]);
    if let [Err(error), Err(_)] = readings {
        return Err(invalid(error));
    }
    for glob in readings.into_iter().flatten() {
        set.add(glob);
    }
    set.build().map_err(invalid)
}

/// Bytes as text, with those that are not UTF-8 written like `\xe9`.
pub fn escaped(bytes: &[u8]) -> String {
    let pieces =
        bytes.utf8_chunks().map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii()));
    pieces.collect()
}
