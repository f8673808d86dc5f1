//! Where a plugin comes from.

use camino::{Utf8Path, Utf8PathBuf};
use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::DSH_RELEASE;
use crate::git::Repository;
use crate::lockfile::Locked;
use crate::market::Markets;
use crate::npm::{self, Origin};

/// A plugin to fetch.
#[derive(Clone)]
pub struct Wanted {
    pub(crate) source: Source,
    pub(crate) listing: Option<Listing>,
    /// What must come of it.
    pub(crate) locked: Option<Locked>,
    /// The release of dsh to run it on, if it is one of dsh's.
    pub(crate) release: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Git {
        repository: Repository,
        /// Where the plugin is, if not at the root.
        folder: Option<String>,
        /// A market's own clone, which is at that commit.
        clone: Option<Utf8PathBuf>,
    },
    Folder(Utf8PathBuf),
    Library(Utf8PathBuf),
    Npm(Origin),
}

/// What a market says of a plugin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// The market's name.
    pub market: String,
    /// The keys of its entry that may stand in for a manifest's.
    pub entry: Map<String, Value>,
}

impl Wanted {
    /// Reads what `dashr plugin add` is given. `release` is that of `--dsh`.
    pub fn find(paths: &Paths, text: &str, release: Option<&str>) -> Result<Self> {
        let is_listed = !text.contains([':', '/']) && !Utf8Path::new(text).exists();
        let mut wanted = match text.rsplit_once('@').filter(|_| is_listed) {
            Some((name, market)) => Markets::new(&paths.home).get(market)?.wanted(name)?,
            None => Self::of(Source::parse(text)?),
        };
        if let Some(release) = release {
            wanted.release = npm::release(release)?;
            wanted.locked = None;
        }
        Ok(wanted)
    }

    pub(crate) fn of(source: Source) -> Self {
        Self { source, listing: None, locked: None, release: DSH_RELEASE.into() }
    }

    /// Exactly what a lockfile says. Its paths start from the lockfile.
    pub(crate) fn as_locked(locked: &Locked, lockfile: &Utf8Path) -> Result<Self> {
        let Locked { source, revision, folder, .. } = locked;
        let text = match (revision, source.strip_prefix(npm::PREFIX)) {
            (Some(revision), _) => {
                format!("{source}#{revision}:{}", folder.as_deref().unwrap_or_default())
            }
            (_, Some(file)) if file.starts_with('.') => {
                format!("{}{}", npm::PREFIX, lockfile.with_file_name(file))
            }
            (_, Some(_)) => source.clone(),
            (_, None) => lockfile.with_file_name(source).into(),
        };
        Ok(Self {
            source: Source::parse(&text)?,
            listing: locked.listing.clone(),
            release: npm::release(locked.packages.release())?,
            locked: Some(locked.clone()),
        })
    }

    /// What to call it before its name is known.
    pub fn label(&self) -> String {
        self.listing.as_ref().map_or_else(|| self.source.label(), Listing::label)
    }
}

impl Listing {
    /// Its name in the market.
    pub fn name(&self) -> &str {
        self.entry.get("name").and_then(Value::as_str).unwrap_or_default()
    }

    /// `NAME@MARKET`.
    pub fn label(&self) -> String {
        format!("{}@{}", self.name(), self.market)
    }
}

impl Source {
    /// Reads a path, `npm:` and a package, or a git URL with an optional `#REVISION:FOLDER`.
    pub fn parse(text: &str) -> Result<Self> {
        if let Some(package) = text.strip_prefix(npm::PREFIX) {
            return Origin::parse(package).map(Self::Npm);
        }
        if let Ok(path) = Utf8Path::new(text).canonicalize_utf8() {
            return Ok(match (path.parent(), path.file_name()) {
                (Some(folder), Some("Cargo.toml" | crate::python::MAIN)) => {
                    Self::Folder(folder.into())
                }
                _ if path.is_file() => Self::Library(path),
                _ => Self::Folder(path),
            });
        }
        let (url, fragment) = text.split_once('#').map_or((text, None), |it| (it.0, Some(it.1)));
        let (revision, folder) = match fragment.and_then(|it| it.split_once(':')) {
            Some((revision, folder)) => (Some(revision).filter(|it| !it.is_empty()), folder),
            None => (fragment, ""),
        };
        let repository = Repository::new(url, revision).ok_or_else(|| {
            Code::Config.error(format!(
                "`{text}` is not a folder, a library, a git URL or NAME@MARKET; check the path, or \
                 put `npm:` before the name of a dsh plugin"
            ))
        })?;
        Ok(Self::git(repository, folder))
    }

    pub fn git(repository: Repository, folder: &str) -> Self {
        let folder = folder.trim_start_matches("./").trim_end_matches('/');
        let folder = (!matches!(folder, "" | ".")).then(|| folder.to_owned());
        Self::Git { repository, folder, clone: None }
    }

    /// What lockfiles say.
    pub fn label(&self) -> String {
        match self {
            Self::Folder(path) | Self::Library(path) => path.to_string(),
            Self::Git { repository, .. } => repository.label(),
            Self::Npm(origin) => origin.label(),
        }
    }

    /// The name of its folder.
    pub fn name(&self) -> &str {
        match self {
            Self::Folder(path) | Self::Library(path) => path.file_name().unwrap_or_default(),
            Self::Git { folder: Some(it), .. } => it.rsplit('/').next().unwrap_or(it),
            Self::Git { repository, .. } => repository.name(),
            Self::Npm(_) => "",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_recorded_without_its_secret() {
        let cases = [
            (
                "https://me:t0ken@host.invalid/a@b.git#v1",
                Some(("https://host.invalid/a@b.git", Some("v1"))),
            ),
            ("ssh://git@host.invalid/a.git", Some(("ssh://git@host.invalid/a.git", None))),
            ("git@host.invalid:a.git#main", Some(("git@host.invalid:a.git", Some("main")))),
            ("https://host.invalid/a.git#--force", None),
            ("no/such@folder:here", None),
        ];
        for (text, expected) in cases {
            let source = Source::parse(text).ok();
            let label = source.as_ref().map(Source::label);
            let revision = match &source {
                Some(Source::Git { repository, .. }) => repository.revision.as_deref(),
                _ => None,
            };
            assert_eq!(label.as_deref().map(|label| (label, revision)), expected, "{text}");
        }
    }
}
