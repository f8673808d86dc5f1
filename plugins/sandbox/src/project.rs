//! What committing and building write outside a workspace that is only a part of its repository.

use std::fs;

use dashr_sdk::prelude::*;

/// What build tools call their folders. One counts only if git ignores it.
const BUILD_FOLDERS: [&str; 20] = [
    ".build",
    ".cache",
    ".dart_tool",
    ".gradle",
    ".kotlin",
    ".mypy_cache",
    ".next",
    ".nx",
    ".pixi",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    ".turbo",
    ".venv",
    "_build",
    "build",
    "dist",
    "node_modules",
    "out",
    "target",
];
/// The folders that a tool will want beside its manifest, in a clone that was never built.
const MANIFESTS: [(&str, &[&str]); 6] = [
    ("Cargo.toml", &["target"]),
    ("package.json", &["node_modules"]),
    ("pom.xml", &["target"]),
    ("settings.gradle", &[".gradle", "build"]),
    ("settings.gradle.kts", &[".gradle", "build"]),
    ("uv.lock", &[".venv"]),
];
/// How far below the top, and in how many folders, other packages' build folders are looked for.
const MAX_DEPTH: usize = 2;
const MAX_FOLDERS: usize = 500;

#[derive(Default)]
pub struct Project {
    /// Its git folder and its build folders.
    pub writable: Vec<Utf8PathBuf>,
    /// The ones that were missing. A rule needs its path to exist.
    made: Vec<Utf8PathBuf>,
}

impl Project {
    pub fn around(workspace: &Utf8Path) -> Self {
        let mut project = Self::default();
        let top = dashr_walk::project_top(workspace.as_ref()).and_then(Utf8Path::from_path);
        let Some(top) = top else { return project };
        project.writable.extend(git_folder(top).filter(|it| !it.starts_with(workspace)));
        if top != workspace {
            let above = workspace.ancestors().skip(1).take_while(|it| it.starts_with(top));
            above.for_each(|folder| project.make_build_folders(folder));
            project.find_build_folders(top, workspace);
        }
        project
    }

    /// Removes the folders that were made and never used.
    pub fn tidy(&self) {
        self.made.iter().for_each(|folder| drop(fs::remove_dir(folder)));
    }

    fn make_build_folders(&mut self, folder: &Utf8Path) {
        let present = MANIFESTS.iter().filter(|(manifest, _)| folder.join(manifest).is_file());
        let wanted = present.flat_map(|(_, names)| *names).map(|name| folder.join(name));
        self.made.extend(wanted.filter(|path| fs::create_dir(path).is_ok()));
    }

    fn find_build_folders(&mut self, top: &Utf8Path, workspace: &Utf8Path) {
        let mut folders = vec![top.to_owned()];
        let mut next = 0;
        while let Some(folder) = folders.get(next).filter(|_| next < MAX_FOLDERS) {
            // A clone can bring a link by such a name, which may lead anywhere.
            let entries = folder.read_dir_utf8().into_iter().flatten().flatten();
            for entry in entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())) {
                let (name, path) = (entry.file_name(), entry.path());
                let depth = path.iter().count() - top.iter().count();
                if path == workspace {
                } else if BUILD_FOLDERS.contains(&name) && is_generated(top, path) {
                    self.writable.push(path.to_owned());
                } else if workspace.starts_with(path) {
                    folders.insert(next + 1, path.to_owned());
                } else if depth <= MAX_DEPTH && !name.starts_with('.') {
                    folders.push(path.to_owned());
                }
            }
            next += 1;
        }
    }
}

fn is_generated(top: &Utf8Path, folder: &Utf8Path) -> bool {
    folder.read_dir().is_ok_and(|mut entries| entries.next().is_none())
        || ["CACHEDIR.TAG", ".rustc_info.json"].iter().any(|tag| folder.join(tag).exists())
        || folder.file_name() == Some("node_modules")
        || dashr_walk::is_ignored(top.as_ref(), folder.as_ref())
}

/// Git makes lock files at the top of this folder, so no smaller part will do.
pub fn git_folder(top: &Utf8Path) -> Option<Utf8PathBuf> {
    let link = top.join(".git");
    let own =
        Utf8PathBuf::try_from(dashr_walk::git_folder(top.as_ref())?.canonicalize().ok()?).ok()?;
    if own == link {
        return Some(own);
    }
    // The link may be the agent's to write, so only a repository that points back is believed.
    let points_to = |path: &str, target: &Utf8Path| {
        own.join(path.trim()).canonicalize_utf8().is_ok_and(|real| real == target)
    };
    let read =
        |name| dashr_walk::read_small(own.join(name).as_ref()).filter(|_| !own.starts_with(top));
    let common = if read("gitdir").is_some_and(|path| points_to(&path, &link)) {
        own.parent().filter(|it| it.file_name() == Some("worktrees"))?.parent()?
    } else {
        let config = read("config")?;
        let mut work_trees = config.lines().filter_map(|it| it.trim().strip_prefix("worktree ="));
        work_trees.any(|path| points_to(path, top)).then_some(&own)?
    };
    common.join("objects").is_dir().then(|| common.to_owned())
}

/// What makes git run programs when the person next uses it, in the repository and its submodules.
pub fn git_settings(workspace: &Utf8Path) -> Vec<Utf8PathBuf> {
    let top = dashr_walk::project_top(workspace.as_ref()).and_then(Utf8Path::from_path);
    let Some((top, folder)) = top.and_then(|top| Some((top, git_folder(top)?))) else {
        return Vec::new();
    };
    // What is missing cannot be protected.
    let _ = fs::create_dir(folder.join("hooks"));
    let inner = ["modules", "worktrees"].map(|name| folder.join(name).read_dir_utf8());
    let inner = inner.into_iter().flatten().flatten().flatten().map(|it| it.into_path());
    let names = ["hooks", "config", "config.worktree", "commondir"];
    let settings = inner.chain([folder]).flat_map(|folder| names.map(|name| folder.join(name)));
    let link = Some(top.join(".git")).filter(|link| link.is_file());
    settings.chain(link).flat_map(|path| path.canonicalize_utf8()).collect()
}
