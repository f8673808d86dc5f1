//! Getting a repository.

use camino::Utf8Path;
use dashr_sdk::{Code, Result};
use tokio::process::Command;

use crate::files::output_of;

/// A repository, at a branch, tag or commit, or else at its head.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Repository {
    pub url: String,
    pub revision: Option<String>,
}

impl Repository {
    /// Nothing, if git could take either for an option or a path.
    pub fn new(url: &str, revision: Option<&str>) -> Option<Self> {
        let is_url = url.split_once(':').is_some_and(|(before, after)| {
            let is_plain = !before.contains('/') && !before.starts_with('-');
            is_plain && (after.starts_with("//") || before.contains('@'))
        });
        (is_url && !revision.is_some_and(|it| it.is_empty() || it.starts_with('-')))
            .then(|| Self { url: url.into(), revision: revision.map(str::to_owned) })
    }

    /// `OWNER/NAME` on GitHub.
    pub fn on_github(repository: &str, revision: Option<&str>) -> Option<Self> {
        let is_word = |it: &str| {
            it.starts_with(|it: char| it.is_ascii_alphanumeric())
                && it.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
        };
        repository.split_once('/').filter(|(owner, name)| is_word(owner) && is_word(name))?;
        Self::new(&format!("https://github.com/{repository}"), revision)
    }

    /// What is recorded. A web URL's user and password are left out.
    pub fn label(&self) -> String {
        match self.url.split_once("://") {
            Some((scheme @ ("http" | "https"), rest)) => {
                let authority = rest.split('/').next().unwrap_or(rest);
                format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
            }
            _ => self.url.clone(),
        }
    }

    /// What `git clone` would call its folder.
    pub fn name(&self) -> &str {
        let path = self.url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
        path.rsplit(['/', ':']).next().unwrap_or(path)
    }

    /// Returns the commit. Git's complaints go to stderr.
    pub async fn check_out(&self, clone: &Utf8Path) -> Result<String> {
        let git = async |arguments: &[&str], problem: &str| {
            let mut git = Command::new("git");
            // Inside a git hook these would turn the commands on the person's own repository.
            git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
            // A checksum must not depend on the machine's line ends.
            git.args(["-c", "core.autocrlf=false", "-c", "advice.detachedHead=false"]);
            let output = output_of(git.args(arguments), problem).await;
            output.map_err(|it| Code::Unavailable.error(it.message))
        };
        let clone = clone.as_str();
        git(&["clone", "--quiet", "--", &self.url, clone], "it cannot be cloned; check the URL")
            .await?;
        if let Some(revision) = &self.revision {
            let problem = format!("it has no revision `{revision}`; check what follows `#`");
            git(&["-C", clone, "checkout", "--quiet", revision, "--"], &problem).await?;
        }
        let submodules = ["-C", clone, "submodule", "--quiet", "update", "--init", "--recursive"];
        git(&submodules, "its submodules cannot be cloned").await?;
        Ok(git(&["-C", clone, "rev-parse", "HEAD"], "it has no commit").await?.trim().into())
    }
}
