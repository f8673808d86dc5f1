//! Lists a folder's files as git sees them: what it tracks, and what no rule ignores.
//!
//! Searches and checkpoints share this, so what the one finds the other can take back.

mod folder;
mod repository;
mod rules;
mod tracked;

use std::ffi::{OsStr, OsString};
use std::fs::{self, FileType};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use dashr_sdk::sandbox::Place;

pub use self::folder::{Folder, Listed};
pub use self::repository::{git_folder, project_top};
use self::rules::Rules;
pub use self::rules::is_ignored;
pub use self::tracked::Git;
use self::tracked::Tracked;

/// What to list.
pub struct Walk {
    /// The folder. It is listed even if a rule ignores it.
    pub folder: Place,
    /// Outside a repository, rules count from here down.
    pub workspace: PathBuf,
    /// How many levels to list. With a limit no link can make a loop, so links are followed.
    pub depth: Option<usize>,
    /// Whether `.ignore` files count as well as git's own.
    pub has_search_rules: bool,
    /// Names that no rule hides.
    pub named: Vec<OsString>,
    /// Paths to leave out, with all that is below them.
    pub omitted: Vec<PathBuf>,
}

/// Something that a walk met.
pub struct Entry {
    /// Its path from the folder.
    pub path: PathBuf,
    /// A file, a link or a device; or why a folder could not be listed.
    pub kind: io::Result<FileType>,
}

/// The entries of a walk, sorted by path. Its `next` blocks.
pub struct Entries<'a> {
    walk: Walk,
    git: &'a Git,
    root: PathBuf,
    /// What is still to be looked at, with the next on top.
    pending: Vec<Pending>,
}

struct Pending {
    path: PathBuf,
    kind: io::Result<FileType>,
    depth: usize,
    /// What holds in its folder.
    rules: Rc<Rules>,
    /// Whether it is ignored, and listed only for the tracked files inside it.
    is_ignored: bool,
}

impl Walk {
    /// Starts the walk. Git is asked what it tracks only once a rule has matched something.
    pub fn entries(self, git: &Git) -> Entries<'_> {
        let root = PathBuf::from(self.folder.reach());
        let rules = Rc::new(Rules::down_to(&root, &self.workspace, self.has_search_rules));
        let mut entries = Entries { walk: self, git, root: root.clone(), pending: Vec::new() };
        entries.list(root, 0, rules, false);
        entries
    }
}

impl Entries<'_> {
    fn list(&mut self, folder: PathBuf, depth: usize, rules: Rc<Rules>, is_ignored: bool) {
        let listed = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut listed: Vec<_> = match listed {
            Ok(listed) => listed.iter().map(|it| (it.file_name(), it.file_type())).collect(),
            Err(error) => return self.fail(folder, error, rules),
        };
        listed.sort_unstable_by(|a, b| b.0.cmp(&a.0));
        let has = |name: &str| listed.iter().any(|entry| entry.0 == name);
        let rules = if depth == 0 { rules } else { Rules::within(rules, &folder, has) };
        for (name, kind) in listed {
            let path = folder.join(&name);
            if is_version_control(&name) || self.walk.omitted.contains(&path) {
                continue;
            }
            let is_folder = kind.as_ref().is_ok_and(FileType::is_dir);
            let mut is_ignored =
                is_ignored || !self.walk.named.contains(&name) && rules.ignore(&path, is_folder);
            if is_ignored {
                match self.tracked(&rules, &path) {
                    Tracked::No => continue,
                    Tracked::Itself => is_ignored = false,
                    Tracked::Inside => {}
                }
            }
            let rules = rules.clone();
            self.pending.push(Pending { path, kind, depth: depth + 1, rules, is_ignored });
        }
    }

    fn tracked(&mut self, rules: &Rc<Rules>, path: &Path) -> Tracked {
        let Some(repository) = &rules.repository else { return Tracked::No };
        let index = repository.index.get_or_init(|| {
            self.git.index(&repository.top, &self.walk.folder.root).unwrap_or_else(|error| {
                let cause = format!("tracked files that a rule matches are left out: {error}");
                self.fail(self.root.clone(), io::Error::other(cause), rules.clone());
                Default::default()
            })
        });
        path.strip_prefix(&repository.top).map_or(Tracked::No, |path| index.find(path))
    }

    fn fail(&mut self, path: PathBuf, error: io::Error, rules: Rc<Rules>) {
        self.pending.push(Pending { path, kind: Err(error), depth: 0, rules, is_ignored: false });
    }
}

impl Iterator for Entries<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        loop {
            let Pending { path, kind, depth, rules, is_ignored } = self.pending.pop()?;
            let goes_deeper = self.walk.depth.is_none_or(|most| depth < most);
            let follows_links = self.walk.depth.is_some() && goes_deeper;
            let is_folder =
                |it: &FileType| it.is_dir() || follows_links && it.is_symlink() && path.is_dir();
            if !kind.as_ref().is_ok_and(is_folder) {
                return Some(Entry { path: path.strip_prefix(&self.root).ok()?.to_owned(), kind });
            }
            if goes_deeper {
                self.list(path, depth, rules, is_ignored);
            }
        }
    }
}

fn is_version_control(name: &OsStr) -> bool {
    matches!(name.to_str(), Some(".git" | ".hg" | ".jj" | ".svn"))
}

/// A small regular file. A clone can put a link to a device or a pipe where one is expected.
pub fn read_small(path: &Path) -> Option<String> {
    const MAX_BYTES: u64 = 4 << 20;
    path.metadata().ok().filter(|it| it.is_file() && (1..=MAX_BYTES).contains(&it.len()))?;
    let mut bytes = Vec::new();
    fs::File::open(path).ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    // To git these files are bytes, so a comment in another encoding spoils no other line.
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}
