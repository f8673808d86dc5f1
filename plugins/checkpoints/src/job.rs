//! One piece of work on a session's checkpoints. All of it blocks.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use globset::{GlobBuilder, GlobSet};

use crate::journal::{Author, Entry, Journal, Occasion};
use crate::legacy::Unpacked;
use crate::objects::{Id, Objects};
use crate::scan::{Scan, Tally};
use crate::tree::{Difference, Kind};
use crate::watch::Watch;
use crate::{Config, reflog};

/// How many files beyond the checkpoints' reach one entry names.
const NAMED_BEYOND: usize = 20;

/// What is known of the workspace from one job to the next.
pub struct Workspace {
    pub paths: Paths,
    pub limits: Config,
    /// Knows what the workspace's own repository tracks.
    pub git: dashr_walk::Git,
    pub watch: Option<Watch>,
    /// The tree at the last look, unless that failed or the next must list everything.
    pub watched: Option<Id>,
    pub hidden: Hidden,
}

/// The files that the sandbox lets nothing read.
#[derive(Default)]
pub struct Hidden {
    pub patterns: Vec<String>,
    set: GlobSet,
}

pub struct Job<'a> {
    pub objects: Objects<'a>,
    pub journal: &'a mut Journal,
    pub workspace: &'a mut Workspace,
    /// Whether any of the session's calls is running.
    pub is_busy: bool,
    /// The files that tools have changed since the last look.
    pub written: &'a parking_lot::Mutex<BTreeSet<Utf8PathBuf>>,
    pub stop: &'a Cancel,
}

/// How to look.
#[derive(Default)]
pub struct Look {
    pub before: Option<Occasion>,
    /// Whether to believe the watch, which misses writes through a hard link or from another
    /// machine.
    pub is_quick: bool,
    /// Ignored places to store all the same.
    pub forced: HashSet<PathBuf>,
}

pub struct Seen {
    pub tree: Id,
    /// Whose the changes since the last look are.
    pub by: Author,
    pub too_large: HashSet<PathBuf>,
}

impl Hidden {
    pub fn new(patterns: Vec<String>) -> Result<Self> {
        let globs = patterns.iter().map(|it| GlobBuilder::new(it).literal_separator(true).build());
        let set = globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
        Ok(Self { patterns, set: set.map_err(|error| Code::Config.error(error.to_string()))? })
    }

    pub fn matches(&self, path: &Path) -> bool {
        !self.set.is_empty() && self.set.is_match(path)
    }
}

impl Job<'_> {
    /// Stores the files as they are now, and notes that in the journal.
    pub fn look(&mut self, Look { before, is_quick, forced }: Look) -> Result<Seen> {
        let Workspace { paths, limits, git, watch, watched, hidden } = &mut *self.workspace;
        let stale = watch.as_mut().and_then(Watch::take);
        let since = watched.take().filter(|_| is_quick).zip(stale.as_ref());
        let (tree, too_large) = match since {
            Some((tree, stale)) if stale.folders.is_empty() => (tree, HashSet::new()),
            _ => {
                let mut scan = Scan {
                    objects: &mut self.objects,
                    git,
                    watch,
                    limits: *limits,
                    omitted: &own_places(paths),
                    is_hidden: &|path| hidden.matches(path),
                    is_forced: &|path| forced.contains(path),
                    stop: self.stop,
                    tally: Tally::default(),
                };
                (scan.run(paths.workspace.as_ref(), since)?, scan.tally.too_large)
            }
        };
        *watched = Some(tree).filter(|_| forced.is_empty());
        if matches!(before, Some(Occasion::Turn(_) | Occasion::Restore)) {
            self.objects.sync()?;
        }
        let (by, beyond) = (self.journal.author(), self.beyond(tree)?);
        let workspace = &self.workspace.paths.workspace;
        self.journal.add(Entry {
            busy: self.is_busy || before == Some(Occasion::Restore),
            before,
            workspace: workspace.to_string(),
            tree: hex::encode(tree),
            by,
            reflog: reflog::length(workspace),
            beyond,
            ..Entry::default()
        })?;
        Ok(Seen { tree, by, too_large })
    }

    /// Notes, without a look, that changes are the session's from now on.
    pub fn claim(&mut self) -> Result<()> {
        // After a look that failed, the last entry is too old to claim all that has changed since.
        let has_looked = self.workspace.watched.is_some();
        let Some(last) = self.journal.entries.last().filter(|last| has_looked && !last.busy) else {
            return Ok(());
        };
        let (by, beyond) = (Author::Others, Vec::new());
        self.journal.add(Entry { before: None, by, busy: true, beyond, ..last.clone() })
    }

    /// The tree of a checkpoint. One that 0.1.0 recorded must have been unpacked.
    pub fn tree_of(&mut self, id: u64, unpacked: Option<&Unpacked>) -> Result<Id> {
        let Some(Unpacked { files, .. }) = unpacked else {
            let damaged = || Code::Failed.error(format!("checkpoint {id} is damaged"));
            return self.journal.find(id)?.root().ok_or_else(damaged);
        };
        let Workspace { paths, git, hidden, .. } = &*self.workspace;
        let at_home = |path: &Path| paths.workspace.as_std_path().join(within(path, files));
        let mut scan = Scan {
            objects: &mut self.objects,
            git,
            watch: &mut None,
            limits: Config { max_files: usize::MAX, max_bytes: u64::MAX, max_file_bytes: u64::MAX },
            omitted: &[],
            is_hidden: &|path| hidden.matches(&at_home(path)),
            is_forced: &|_| true,
            stop: self.stop,
            tally: Tally::default(),
        };
        scan.run(files.as_ref(), None)
    }

    /// The differences between two trees, less what is or was hidden.
    pub fn compare(&mut self, from: Option<Id>, to: Id) -> Result<Vec<Difference>> {
        let mut differences = self.objects.compare(from, to)?;
        differences.retain(|it| {
            let was_hidden = [it.from, it.to].iter().flatten().any(|it| it.kind == Kind::Hidden);
            !was_hidden && !self.is_hidden(&it.path)
        });
        Ok(differences)
    }

    /// The path starts from the workspace.
    pub fn is_hidden(&self, path: &Path) -> bool {
        let Workspace { paths, hidden, .. } = &*self.workspace;
        paths.workspace.as_std_path().join(path).ancestors().any(|place| hidden.matches(place))
    }

    fn beyond(&mut self, tree: Id) -> Result<Vec<String>> {
        let Paths { workspace, home, cache, .. } = &self.workspace.paths;
        let (written, mut named) = (std::mem::take(&mut *self.written.lock()), Vec::new());
        for path in written.iter().filter(|it| !it.starts_with(home) && !it.starts_with(cache)) {
            let Ok(inside) = path.strip_prefix(workspace) else {
                named.push(format!("{path} (outside the workspace)"));
                continue;
            };
            let folder = inside.parent().unwrap_or(inside);
            if self.objects.find(tree, folder.as_ref())?.is_some_and(|it| it.kind == Kind::Ignored)
            {
                named.push(format!("{inside} (ignored)"));
            }
        }
        named.truncate(NAMED_BEYOND);
        Ok(named)
    }
}

pub fn within<'a>(path: &'a Path, folder: &Utf8Path) -> &'a Path {
    path.strip_prefix(folder).unwrap_or(path)
}

/// The keys may be a symlink into a workspace of dotfiles, and cells can read a checkpoint.
fn own_places(paths: &Paths) -> Vec<PathBuf> {
    let keys = paths.home.join("credentials.yml");
    [&paths.home, &paths.cache, &keys].iter().flat_map(|it| it.canonicalize()).collect()
}
