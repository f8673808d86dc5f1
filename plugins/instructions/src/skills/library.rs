//! Finds the skills on disk, and notices when they change.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use dashr_sdk::kernels::identifier;
use dashr_sdk::prelude::*;
use dashr_sdk::search::Terms;
use dashr_sdk::text::{headline, inert};
use dashr_sdk::user::Notice;

use super::format;
use crate::files::{self, Source, Stamp};

const SPELLINGS: [&str; 4] = ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"];
/// People clone whole collections into a skills folder, and these group their skills.
const MAX_DEPTH: usize = 6;
/// What a clone holds besides its own content.
const PASSED_OVER: [&str; 6] = [".git", ".hg", ".jj", ".venv", "__pycache__", "node_modules"];
/// A link to some huge folder must not stall every request.
const MAX_FOLDERS: usize = 10_000;

#[derive(Default)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// Its SKILL.md. A shipped skill has none.
    pub path: Option<Utf8PathBuf>,
    pub body: String,
    pub allowed: Vec<String>,
    /// The Python packages that it brings.
    pub packages: Vec<Utf8PathBuf>,
    /// Whether the model is to know nothing of it.
    is_for_people: bool,
    terms: OnceLock<Terms>,
}

pub struct Library {
    /// Nearest first. Each root is a skill, or holds skills.
    sources: Vec<Source>,
    /// What each SKILL.md gave when it had that stamp.
    files: HashMap<Utf8PathBuf, (Stamp, Result<Arc<Skill>>)>,
    /// The folders in which a skill can appear, and the broken files, as they last were.
    watched: Vec<(Utf8PathBuf, Option<Stamp>)>,
    /// The nearest skill of each name, nearest first, less those that are for people only.
    pub skills: Vec<Arc<Skill>>,
    /// Those that are for people only.
    pub for_people: Vec<Arc<Skill>>,
}

impl Skill {
    pub fn new(name: &str, description: &str, body: String) -> Self {
        let (name, description) = (headline(name, 64), headline(description, 1024));
        Self { name, description, body, ..Self::default() }
    }

    pub fn terms(&self) -> &Terms {
        self.terms.get_or_init(|| Terms::of(&format!("{0} {0} {1}", self.name, self.description)))
    }

    /// Whether it is called so, with or without its pack's name, or its folder is.
    pub fn answers_to(&self, name: &str) -> bool {
        let bare = self.name.rsplit(':').next().unwrap_or_default();
        [&self.name, bare].iter().any(|it| it.eq_ignore_ascii_case(name))
            || self.path.as_deref().is_some_and(is_in(name))
    }
}

impl Library {
    pub fn new(source: Source) -> Self {
        Self {
            sources: vec![source],
            files: HashMap::new(),
            watched: Vec::new(),
            skills: Vec::new(),
            for_people: Vec::new(),
        }
    }

    /// The next scan shows the change.
    pub fn change_sources(&mut self, change: impl FnOnce(&mut Vec<Source>)) {
        change(&mut self.sources);
        self.watched.clear();
    }

    /// Whether a skill may have come or gone. An edit to a sound one shows only in a scan.
    pub fn is_stale(&self) -> bool {
        self.watched.is_empty() || self.watched.iter().any(|(path, was)| Stamp::of(path) != *was)
    }

    /// Why the skill in a folder of this name was skipped.
    pub fn fault_of(&self, name: &str) -> Option<Error> {
        let mut named = self.files.iter().filter(|(path, _)| is_in(name)(path));
        named.find_map(|(_, (_, skill))| skill.as_ref().err().cloned())
    }

    /// Looks at every skill, and reads those that have changed. A broken one is named once.
    pub async fn scan(&mut self, ctx: &Context) {
        let (mut found, mut watched) = (Vec::new(), Vec::new());
        for source in &self.sources {
            let mut files = Vec::new();
            for root in &source.roots {
                match files::find(root, &SPELLINGS).filter(|_| !source.prefix.is_empty()) {
                    Some(file) => files.push(file),
                    None => walk(root, MAX_DEPTH, &mut files, &mut watched),
                }
            }
            found.extend(files.into_iter().map(|file| (source, file)));
        }
        if watched.len() >= MAX_FOLDERS && self.watched.len() < MAX_FOLDERS {
            let text = "skills are looked for in only 10,000 folders; remove a link to a large one";
            ctx.emit(Notice::warning(text)).await;
        }
        let (mut files, mut skills) = (HashMap::new(), Vec::new());
        for (source, (path, stamp)) in found {
            let skill = match self.files.get(&path) {
                Some((known, skill)) if *known == stamp => skill.clone(),
                _ => load(ctx, source, &path).await,
            };
            match &skill {
                Ok(skill) => skills.push(with_packages(skill)),
                Err(_) => watched.push((path.clone(), Some(stamp))),
            }
            files.insert(path, (stamp, skill));
        }
        skills.extend(shipped());
        let mut names = HashSet::new();
        skills.retain(|skill| names.insert(skill.name.to_lowercase()));
        self.for_people = skills.extract_if(.., |skill| skill.is_for_people).collect();
        (self.files, self.watched, self.skills) = (files, watched, skills);
    }
}

fn is_in(name: &str) -> impl Fn(&Utf8Path) -> bool {
    move |path| path.parent().and_then(Utf8Path::file_name) == Some(name)
}

fn walk(
    folder: &Utf8Path,
    depth: usize,
    found: &mut Vec<(Utf8PathBuf, Stamp)>,
    watched: &mut Vec<(Utf8PathBuf, Option<Stamp>)>,
) {
    watched.push((folder.to_owned(), Stamp::of(folder)));
    for inner in subfolders(folder) {
        match files::find(&inner, &SPELLINGS) {
            Some(file) => found.push(file),
            None if depth > 1 && watched.len() < MAX_FOLDERS => {
                walk(&inner, depth - 1, found, watched);
            }
            None => {}
        }
    }
}

fn subfolders(folder: &Utf8Path) -> Vec<Utf8PathBuf> {
    let entries = folder.read_dir_utf8().into_iter().flatten().flatten();
    let mut folders: Vec<_> = entries
        .filter(|it| !PASSED_OVER.contains(&it.file_name()))
        .filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink()))
        .map(|it| it.into_path())
        .collect();
    folders.sort();
    folders
}

async fn load(ctx: &Context, source: &Source, path: &Utf8Path) -> Result<Arc<Skill>> {
    let loaded = source.read(ctx, path).await.and_then(|text| {
        let document =
            format::parse(&text).map_err(|fault| Code::Failed.error(fault.to_string()))?;
        let folder = path.parent().and_then(Utf8Path::file_name).unwrap_or_default();
        let name = source.prefix.clone() + document.name.as_deref().unwrap_or(folder);
        let skill = Skill::new(&name, &document.description, document.body);
        let (allowed, is_for_people) = (document.allowed, document.is_for_people);
        Ok(Arc::new(Skill { path: Some(path.to_owned()), allowed, is_for_people, ..skill }))
    });
    let loaded = loaded.map_err(|error| error.context(format!("the skill {path} is skipped")));
    if let Err(error) = &loaded {
        ctx.emit(Notice::warning(inert(&error.message))).await;
    }
    loaded
}

/// The skill with the Python packages that it has now.
fn with_packages(skill: &Arc<Skill>) -> Arc<Skill> {
    let packages =
        skill.path.as_deref().and_then(Utf8Path::parent).map(packages).unwrap_or_default();
    if packages.is_empty() || skill.is_for_people {
        return skill.clone();
    }
    let copy = Skill::new(&skill.name, &skill.description, skill.body.clone());
    Arc::new(Skill { path: skill.path.clone(), allowed: skill.allowed.clone(), packages, ..copy })
}

/// Those in `src`, and one that is named after the skill. A `scripts` folder with an `__init__.py`
/// is not meant, as many skills have one.
fn packages(folder: &Utf8Path) -> Vec<Utf8PathBuf> {
    let name = folder.file_name().unwrap_or_default();
    let mut packages = subfolders(&folder.join("src"));
    packages.push(folder.join(identifier(name)));
    packages.extend((identifier(name) == name).then(|| folder.to_owned()));
    packages.retain(|package| package.join("__init__.py").is_file());
    packages
}

fn shipped() -> Option<Arc<Skill>> {
    let document = format::parse(include_str!("skill-creator.md")).ok()?;
    Some(Arc::new(Skill::new(&document.name?, &document.description, document.body)))
}
