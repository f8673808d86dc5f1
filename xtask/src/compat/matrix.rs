//! `compat-matrix/matrix.yml`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{Outcome, builds};
use crate::project::root;

const FILE: &str = "compat-matrix/matrix.yml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Matrix {
    version: u32,
    pub cores: Vec<Declared>,
    pub rows: Vec<Row>,
    pub dsh: Dsh,
}

/// The table of dsh's plugins.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Dsh {
    pub releases: Vec<String>,
    pub rows: Vec<Row>,
}

/// A core besides the working tree.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Declared {
    pub name: String,
    pub revision: Option<String>,
    pub path: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(try_from = "WrittenRow")]
pub(super) struct Row {
    pub subject: Subject,
    expect: Outcome,
    reason: String,
    /// Why it does not work, for each core in which it is known not to.
    pub incompatible: BTreeMap<String, String>,
    /// Whether it has to be cloned from GitHub.
    pub on_github: bool,
}

#[derive(PartialEq)]
pub(super) enum Subject {
    Plugin(String),
    Preset(String),
    /// A folder under `compat-matrix/`.
    Crate(String),
    /// A package of this workspace that builds a library.
    Library(String),
    /// A Python plugin or a pack, under `compat-matrix/`.
    Folder(String),
    /// A package, with or without a version.
    Npm(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenRow {
    plugin: Option<String>,
    preset: Option<String>,
    #[serde(rename = "crate")]
    package: Option<String>,
    folder: Option<String>,
    github: bool,
    library: Option<String>,
    npm: Option<String>,
    expect: Outcome,
    reason: String,
    incompatible: BTreeMap<String, String>,
}

/// A line for each bundled plugin, shipped preset, example and fixture that the matrix leaves out.
pub fn plugins_without_a_row() -> Result<Vec<String>> {
    let mut subjects = Vec::new();
    bundled_plugins(&root().join("plugins"), &mut subjects)?;
    subjects.extend(stems_in("presets")?.into_iter().map(Subject::Preset));
    for kind in ["examples", "fixtures"] {
        let crates = stems_in(&format!("compat-matrix/{kind}"))?;
        subjects.extend(crates.iter().map(|name| Subject::Crate(format!("{kind}/{name}"))));
    }
    for kind in ["packs", "python"] {
        let folders = stems_in(&format!("compat-matrix/{kind}"))?;
        subjects.extend(folders.iter().map(|name| Subject::Folder(format!("{kind}/{name}"))));
    }
    let rows = Matrix::read()?.rows;
    subjects.retain(|subject| rows.iter().all(|row| row.subject != *subject));
    Ok(subjects.iter().map(|subject| format!("{} has no row in {FILE}", subject.name())).collect())
}

impl Matrix {
    pub fn read() -> Result<Self> {
        let text = fs::read_to_string(root().join(FILE)).context(FILE)?;
        let matrix: Self = serde_saphyr::from_str(&text).context(FILE)?;
        ensure!(matrix.version == 1, "{FILE} has an unknown version");
        for core in matrix.rows.iter().flat_map(|row| row.incompatible.keys()) {
            let is_known =
                core == builds::WORKING_TREE || matrix.cores.iter().any(|it| it.name == *core);
            ensure!(is_known, "{FILE} declares an incompatibility with `{core}`, which is no core");
        }
        for release in matrix.dsh.rows.iter().flat_map(|row| row.incompatible.keys()) {
            let is_known = matrix.dsh.releases.contains(release);
            ensure!(
                is_known,
                "{FILE} declares an incompatibility with `{release}`, which is no release"
            );
        }
        Ok(matrix)
    }
}

impl Row {
    pub fn name(&self) -> String {
        self.subject.name()
    }

    /// Its folder, if it is a crate that should pass.
    pub fn working_crate(&self) -> Option<&str> {
        match &self.subject {
            Subject::Crate(folder) if self.expect == Outcome::Pass => Some(folder),
            _ => None,
        }
    }

    /// A declared incompatibility that passes is unexpected too, since the declaration is stale.
    pub fn expects(&self, outcome: Outcome, reason: Option<&str>, core: &str) -> bool {
        if self.incompatible.contains_key(core) {
            return outcome != Outcome::Pass;
        }
        outcome == self.expect && reason.unwrap_or_default().contains(&self.reason)
    }
}

impl Subject {
    fn name(&self) -> String {
        match self {
            Self::Plugin(name) => name.clone(),
            Self::Preset(name) => format!("presets/{name}"),
            Self::Crate(name) | Self::Folder(name) | Self::Library(name) => name.clone(),
            Self::Npm(package) => format!("npm:{package}"),
        }
    }
}

impl TryFrom<WrittenRow> for Row {
    type Error = &'static str;

    fn try_from(row: WrittenRow) -> Result<Self, Self::Error> {
        let subjects = [
            row.plugin.map(Subject::Plugin),
            row.preset.map(Subject::Preset),
            row.package.map(Subject::Crate),
            row.folder.map(Subject::Folder),
            row.library.map(Subject::Library),
            row.npm.map(Subject::Npm),
        ];
        let mut subjects = subjects.into_iter().flatten();
        let (Some(subject), None) = (subjects.next(), subjects.next()) else {
            return Err(
                "a row has exactly one of `plugin`, `preset`, `crate`, `folder`, `library` and `npm`",
            );
        };
        if (row.expect == Outcome::Pass) != row.reason.is_empty() {
            return Err("a row has a `reason` exactly when it expects something other than a pass");
        }
        Ok(Self {
            subject,
            expect: row.expect,
            reason: row.reason,
            incompatible: row.incompatible,
            on_github: row.github,
        })
    }
}

fn stems_in(folder: &str) -> Result<Vec<String>> {
    let stem =
        |entry: fs::DirEntry| entry.path().file_stem().unwrap_or_default().display().to_string();
    fs::read_dir(root().join(folder))?.map(|entry| Ok(stem(entry?))).collect()
}

/// Reads the names from the source, so that linting needs no build.
fn bundled_plugins(folder: &Path, found: &mut Vec<Subject>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            bundled_plugins(&path, found)?;
        } else if path.extension().is_some_and(|it| it == "rs") {
            let source = fs::read_to_string(&path)?;
            let attributes = source.split("\n#[plugin(").skip(1);
            let names = attributes.filter_map(|it| it.split_once("name = \"")?.1.split('"').next());
            found.extend(names.map(|name| Subject::Plugin(name.into())));
        }
    }
    Ok(())
}
