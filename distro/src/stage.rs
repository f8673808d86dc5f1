//! The one way from a source to something that a store can take: fetch it, see what kind it is,
//! and have that kind make it ready.

use camino::{Utf8Path, Utf8PathBuf};
use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Result, text};

use crate::contents::{Contents, checksum_of_crate};
use crate::files::{self, Scratch, failed};
use crate::npm::{Npm, Origin};
use crate::source::Source;
use crate::{Added, Kind, Profile, Wanted, library, pack, python};

/// Where a stored Python plugin or pack has its author's files.
pub(crate) const SOURCE: &str = "source";

/// A plugin that is ready, or refused, and not yet in a store.
pub(crate) struct Staged {
    pub made: Made,
    /// Its library or folder.
    pub content: Utf8PathBuf,
    _scratch: Scratch,
}

/// What a kind has made of a source.
#[derive(Default)]
pub(crate) struct Made {
    /// Only a library holds more than one.
    pub added: Vec<Added>,
    /// What a person should know of it.
    pub notes: Vec<String>,
    /// Why it cannot work here.
    pub refusal: Option<String>,
}

impl Made {
    pub fn refused(why: &str) -> Self {
        Self { refusal: Some(text::inert(why)), ..Self::default() }
    }
}

impl Staged {
    /// A refusal as an error.
    pub fn accepted(self, wanted: &Wanted) -> Result<Self> {
        let Some(why) = &self.made.refusal else { return Ok(self) };
        let refusal = format!("{} is refused: {why}", wanted.label());
        Err(Code::Config.error([vec![refusal], self.made.notes].concat().join("\n  ")))
    }
}

impl Wanted {
    /// An error means that it could not be had. `announce` hears of its kind before any of it runs.
    pub(crate) async fn stage(
        &self,
        paths: &Paths,
        profile: Profile,
        announce: &dyn Fn(Kind),
    ) -> Result<Staged> {
        // The system's temporary folder may forbid loading a library.
        let scratch = files::scratch_in(&paths.cache)?;
        let (place, revision) = self.fetch(&scratch.path).await?;
        let kind = match &self.source {
            Source::Npm(_) => Kind::Dsh,
            Source::Library(_) => Kind::Native,
            _ => Kind::of(&place, self.listing.is_some())?,
        };
        if kind != Kind::Dsh && self.release != crate::DSH_RELEASE {
            return Err(Code::Config.error("--dsh goes only with one of dsh's plugins"));
        }
        announce(kind);
        let content = scratch.path.join("content").with_extension(kind.extension());
        let (mut made, checksum) = self.make(paths, kind, &place, &content, profile).await?;
        let sha256 = match made.refusal {
            Some(_) => String::new(),
            None => crate::store::sha256(kind, &content).map_err(failed("read", &content))?,
        };
        for added in &mut made.added {
            (added.kind, added.sha256) = (Some(kind), sha256.clone());
            (added.revision, added.listing) = (revision.clone(), self.listing.clone());
            if let Source::Git { repository, folder, .. } = &self.source {
                added.folder.clone_from(folder);
                added.follows.clone_from(
                    self.locked.as_ref().map_or(&repository.revision, |it| &it.follows),
                );
            }
            // npm has said which version it took, and that version's hash.
            if !matches!(self.source, Source::Npm(_)) {
                (added.source, added.checksum) = (self.source.label(), checksum.clone());
            }
        }
        Ok(Staged { made, content, _scratch: scratch })
    }

    /// Where it lies on this machine, and its commit.
    async fn fetch(&self, scratch: &Utf8Path) -> Result<(Utf8PathBuf, Option<String>)> {
        match &self.source {
            Source::Folder(path) | Source::Library(path) => Ok((path.clone(), None)),
            Source::Npm(_) => Ok((Utf8PathBuf::new(), None)),
            Source::Git { repository, folder, clone } => {
                let (root, commit) = match clone {
                    Some(clone) => (clone.clone(), repository.revision.clone()),
                    None => {
                        let clone = scratch.join("clone");
                        let commit = repository.check_out(&clone).await?;
                        (clone, Some(commit))
                    }
                };
                Ok((files::within(&root, folder.as_deref().unwrap_or("."))?, commit))
            }
        }
    }

    /// Also returns the checksum of the source, unless a commit or npm has to do for that.
    async fn make(
        &self,
        paths: &Paths,
        kind: Kind,
        place: &Utf8Path,
        content: &Utf8Path,
        profile: Profile,
    ) -> Result<(Made, Option<String>)> {
        let locked = self.locked.as_ref();
        let npm = async |origin: Origin| {
            let npm = Npm { origin, release: self.release.clone() };
            npm.make(paths, content, locked.map(|it| &it.packages)).await
        };
        let copy = |contents: Contents, to: &Utf8Path| {
            let copy = contents.copy_to(to)?;
            Ok::<_, dashr_sdk::Error>((self.compare(copy.checksum()?)?, copy.files))
        };
        Ok(match (kind, &self.source) {
            (_, Source::Npm(origin)) => (npm(origin.clone()).await?, None),
            (_, Source::Library(_)) => {
                let checksum =
                    self.compare(files::sha256(place).map_err(failed("read", place))?)?;
                (library::make(paths, place, content).await?, checksum)
            }
            (Kind::Native, source) => {
                // A clone is thrown away, and what it depends on need not be built again.
                let (checksum, target) = match source {
                    Source::Git { .. } => (None, Some(paths.cache.join("plugin-builds"))),
                    _ => (self.compare(checksum_of_crate(place)?)?, None),
                };
                let built = library::compile(place, profile, target.as_deref()).await?;
                (library::make(paths, &built, content).await?, checksum)
            }
            (Kind::Dsh, _) => {
                let package = content.with_extension("package");
                let (checksum, _) = copy(crate::npm::published(place)?, &package)?;
                (npm(Origin::Folder(package)).await?, checksum)
            }
            (Kind::Python, source) => {
                let (checksum, _) = copy(Contents::of(place, kind)?, &content.join(SOURCE))?;
                let pins = locked.map(|it| &it.python);
                (python::make(paths, source.name(), content, pins).await?, checksum)
            }
            (Kind::Pack, source) => {
                let (checksum, files) = copy(Contents::of(place, kind)?, &content.join(SOURCE))?;
                (pack::make(source.name(), self.listing.as_ref(), content, files)?, checksum)
            }
        })
    }

    /// This comes before a build, which already runs the source's code.
    fn compare(&self, checksum: String) -> Result<Option<String>> {
        match self.locked.as_ref().and_then(|it| it.checksum.as_ref()) {
            Some(locked) if *locked != checksum => Err(Code::Config.error(
                "it is not what the lockfile says; restore it, or `dashr plugin add` it and lock \
                 again",
            )),
            _ => Ok(Some(checksum)),
        }
    }
}

/// The scenario that an author has put in a plugin's folder.
pub(crate) fn smoke_in(source: &Utf8Path) -> Result<Option<String>> {
    let path = source.join("smoke.yml");
    path.exists().then(|| dashr_preset::yaml::read(&path)).transpose()
}

/// Whether a row can have it as its id.
pub(crate) fn is_row_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || matches!(it, '-' | '_'))
}

pub(crate) fn is_bundled(name: &str) -> bool {
    dashr_sdk::linked().iter().any(|it| it.manifest.name == name)
}

/// A note that lists some names, if there are any.
pub(crate) fn listed(what: &str, names: &[String]) -> Option<String> {
    let names: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    (!names.is_empty()).then(|| text::inert(&format!("{what} {}.", names.join(", "))))
}
