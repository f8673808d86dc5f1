//! Lists one folder at a time, for whoever decides alone where to go next.

use std::ffi::OsString;
use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::rules::Rules;
use crate::tracked::Tracked;
use crate::{Git, is_version_control};

/// A folder, with the rules that hold where it is.
pub struct Folder {
    /// Its whole path.
    pub path: PathBuf,
    rules: Rc<Rules>,
    /// Whether `rules` has those of the folder itself yet.
    has_own_rules: bool,
    /// Whether only the tracked files inside it count.
    is_ignored: bool,
}

/// One entry of a folder.
pub struct Listed {
    /// Its name.
    pub name: OsString,
    /// Gives its metadata without a lookup of the whole path.
    pub entry: DirEntry,
    /// Whether a walk would leave it out.
    pub is_ignored: bool,
    is_only_for_tracked: bool,
}

impl Folder {
    /// The top of a workspace.
    pub fn top(workspace: &Path) -> Self {
        let rules = Rc::new(Rules::down_to(workspace, workspace, false));
        Self { path: workspace.to_owned(), rules, has_own_rules: true, is_ignored: false }
    }

    /// Its entries by name, less version control's own. This blocks.
    pub fn list(&mut self, git: &Git) -> io::Result<Vec<Listed>> {
        let entries = fs::read_dir(&self.path)?.map(|it| it.map(|it| (it.file_name(), it)));
        let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        if !std::mem::replace(&mut self.has_own_rules, true) {
            let has = |name: &str| entries.iter().any(|entry| entry.0 == name);
            self.rules = Rules::within(self.rules.clone(), &self.path, has);
        }
        let judge = |(name, entry): (OsString, DirEntry)| {
            let (path, is_folder) = (entry.path(), entry.file_type().is_ok_and(|it| it.is_dir()));
            let tracked = match self.is_ignored || self.rules.ignore(&path, is_folder) {
                true => self.tracked(git, &path),
                false => Tracked::Itself,
            };
            let is_ignored = matches!(tracked, Tracked::No);
            let is_only_for_tracked = matches!(tracked, Tracked::Inside);
            Listed { name, entry, is_ignored, is_only_for_tracked }
        };
        Ok(entries.into_iter().filter(|it| !is_version_control(&it.0)).map(judge).collect())
    }

    /// One of the folders that it listed. One that is ignored is entered as if it were not.
    pub fn enter(&self, listed: &Listed) -> Self {
        Self {
            path: self.path.join(&listed.name),
            rules: self.rules.clone(),
            has_own_rules: false,
            is_ignored: listed.is_only_for_tracked,
        }
    }

    /// If git cannot say, the rules alone decide.
    fn tracked(&self, git: &Git, path: &Path) -> Tracked {
        let Some(repository) = &self.rules.repository else { return Tracked::No };
        let ask = || git.index(&repository.top, "/".into()).unwrap_or_default();
        let index = repository.index.get_or_init(ask);
        path.strip_prefix(&repository.top).map_or(Tracked::No, |path| index.find(path))
    }
}
