//! The ignore rules that hold in a folder.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};

use crate::read_small;
use crate::repository::{exclude_file, project_top};
use crate::tracked::Index;

/// A name that no rule is about, so one that matches it matches everything.
const ANY_NAME: &str = "\u{1}";

#[derive(Clone)]
pub struct Rules {
    pub repository: Option<Rc<Repository>>,
    /// The names of the files that hold rules, weakest first.
    names: &'static [&'static str],
    /// Weakest first.
    files: Vec<Rc<Gitignore>>,
}

pub struct Repository {
    pub top: PathBuf,
    pub index: OnceCell<Arc<Index>>,
}

/// Whether git's rules ignore a folder of the repository that has this top.
pub fn is_ignored(top: &Path, folder: &Path) -> bool {
    let rules = Rules::between(top, folder.parent().unwrap_or(top), false);
    // Some tools put a rule for everything inside the folder that they make.
    rules.ignore(folder, true)
        || load(folder, &folder.join(".gitignore")).is_some_and(|it| hides_all(&it, folder))
}

impl Rules {
    /// The rules in the first folder of a walk. It was named outright, so a file of rules that
    /// hides all of it does not count, unless that is how its repository is made.
    pub fn down_to(folder: &Path, workspace: &Path, has_search_rules: bool) -> Self {
        let in_workspace = folder.starts_with(workspace).then_some(workspace);
        let start = project_top(folder).or(in_workspace).unwrap_or(folder);
        let mut rules = Self::between(start, folder, has_search_rules);
        if rules.repository.as_ref().is_none_or(|repository| repository.top != folder) {
            rules.files.retain(|file| !hides_all(file, folder));
        }
        rules
    }

    fn between(start: &Path, end: &Path, has_search_rules: bool) -> Self {
        let names: &[_] =
            if has_search_rules { &[".gitignore", ".ignore"] } else { &[".gitignore"] };
        let mut rules = Rc::new(Self { repository: None, names, files: Vec::new() });
        let folders: Vec<_> = end.ancestors().take_while(|it| it.starts_with(start)).collect();
        for folder in folders.into_iter().rev() {
            rules = Self::within(rules, folder, |name| folder.join(name).exists());
        }
        Rc::unwrap_or_clone(rules)
    }

    /// The rules in a subfolder, which has the entries that `has` says.
    pub fn within(mut rules: Rc<Self>, folder: &Path, has: impl Fn(&str) -> bool) -> Rc<Self> {
        if has(".git") {
            let general = [gitconfig_excludes_path(), exclude_file(folder)];
            let files = general.iter().flatten().filter_map(|file| load(folder, file)).collect();
            let repository = Repository { top: folder.to_owned(), index: OnceCell::new() };
            rules =
                Rc::new(Self { repository: Some(repository.into()), files, names: rules.names });
        }
        let own = rules.names.iter().filter(|name| has(name));
        for file in own.filter_map(|name| load(folder, &folder.join(name))) {
            Rc::make_mut(&mut rules).files.push(file);
        }
        rules
    }

    pub fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.files.iter().rev().map(|file| file.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

fn hides_all(file: &Gitignore, folder: &Path) -> bool {
    file.matched_path_or_any_parents(folder.join(ANY_NAME), false).is_ignore()
}

fn load(folder: &Path, file: &Path) -> Option<Rc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(folder);
    for line in read_small(file)?.lines() {
        // Git too passes over a line that is no pattern.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().map(Rc::new)
}
