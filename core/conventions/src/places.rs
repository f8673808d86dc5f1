//! Where a person's own files are, and where a project's.

use dashr_sdk::host::{Host, Paths};
use dashr_sdk::prelude::*;

#[derive(Clone)]
pub struct Places {
    pub workspace: Utf8PathBuf,
    /// The project's folders, from its top down. The user's home is never one.
    pub project: Vec<Utf8PathBuf>,
    pub user: Option<Utf8PathBuf>,
    /// `$DASHR_HOME`.
    pub home: Utf8PathBuf,
}

impl Places {
    pub fn new(paths: &Paths) -> Self {
        let (mut project, user) = (project_folders(&paths.workspace), user_home());
        let real_home = user.as_ref().and_then(|home| home.canonicalize_utf8().ok());
        project.retain(|folder| Some(folder) != real_home.as_ref());
        Self { workspace: paths.workspace.clone(), project, user, home: paths.home.clone() }
    }

    /// For a plugin that injects `host`.
    pub async fn of(ctx: &Context) -> Result<Self> {
        Ok(Self::new(&ctx.service::<dyn Host>().await?.paths().await?))
    }

    pub fn top(&self) -> &Utf8Path {
        self.project.first().unwrap_or(&self.workspace)
    }

    /// Whether a file is the project's, and so may be anybody's work.
    pub fn is_projects(&self, path: &Utf8Path) -> bool {
        self.project.first().is_some_and(|top| path.starts_with(top))
            && !path.starts_with(&self.home)
    }

    /// The folders of this name under each of these, the project's nearest first and then the user's.
    pub fn folders(&self, parents: &[&str], name: &str) -> Vec<Utf8PathBuf> {
        let within = |folder: &Utf8PathBuf| -> Vec<_> {
            parents.iter().map(|parent| folder.join(parent).join(name)).collect()
        };
        let project = self.project.iter().rev().flat_map(within);
        project.chain([self.home.join(name)]).chain(self.user.iter().flat_map(within)).collect()
    }

    /// A path for a person to read.
    pub fn shown<'a>(&self, path: &'a Utf8Path) -> &'a Utf8Path {
        path.strip_prefix(&self.workspace).unwrap_or(path)
    }
}

/// The folders from the root of the repository down to the workspace, or the workspace alone.
pub fn project_folders(workspace: &Utf8Path) -> Vec<Utf8PathBuf> {
    let depth = workspace.ancestors().position(|folder| folder.join(".git").exists());
    let mut folders: Vec<_> =
        workspace.ancestors().take(depth.unwrap_or(0) + 1).map(Utf8PathBuf::from).collect();
    folders.reverse();
    folders
}

pub fn user_home() -> Option<Utf8PathBuf> {
    std::env::home_dir().and_then(|home| Utf8PathBuf::try_from(home).ok())
}
