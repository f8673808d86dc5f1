//! Copies of the workspace's files, less the ignored ones, from before each turn.

use camino::Utf8PathBuf;
use dashr_macros::{core_service as service, data};
use dashr_wire::{Handle, Result};
use serde::{Deserialize, Serialize};

use crate::sessions::{Record, Session};

/// The checkpoints of root sessions. A fork has those of the turns that it copied.
#[service("checkpoints")]
pub trait Checkpoints {
    /// A session's checkpoints, oldest first. A turn has none if recording was off.
    async fn list(&self, session: &Handle<dyn Session>) -> Result<Vec<Checkpoint>>;

    /// How the workspace has changed since a checkpoint. The session must be open.
    async fn diff(&self, session: &Handle<dyn Session>, id: u64) -> Result<Diff>;

    /// Records the present, and then takes the files back to a checkpoint. The session must be
    /// open, and should be idle.
    async fn restore(&self, session: &Handle<dyn Session>, id: u64) -> Result<Restored>;

    /// Writes a checkpoint's files into a folder. The session may be a view.
    async fn export(&self, session: &Handle<dyn Session>, id: u64, to: Utf8PathBuf) -> Result<()>;

    /// The checkpoint before the root agent's first call with this id since a time. There is one
    /// only if the call ran, and a person could be asked then. [`Self::list`] leaves these out.
    #[later]
    async fn before_call(
        &self,
        session: &Handle<dyn Session>,
        call_id: &str,
        since: u64,
    ) -> Result<Option<Checkpoint>>;

    /// What [`Self::take_back`] would do now.
    #[later]
    async fn preview(&self, session: &Handle<dyn Session>, id: u64) -> Result<Preview>;

    /// Like [`Self::restore`], but only for what the session's own calls changed. A file that
    /// others changed too stays as they left it, unless its path is among `overwritten`.
    #[later]
    async fn take_back(
        &self,
        session: &Handle<dyn Session>,
        id: u64,
        overwritten: Vec<String>,
    ) -> Result<Restored>;

    /// Frees what only removed sessions used.
    #[later]
    async fn sweep(&self) -> Result<()>;
}

/// What taking the files back would do. A change that was made while none of the session's calls
/// ran is someone else's.
#[data]
#[derive(Default, PartialEq)]
pub struct Preview {
    /// What it would do to each file, if it keeps the changes of others.
    #[optional]
    pub changes: Vec<Change>,
    /// The files that both the session and others changed, with what overwriting would do.
    #[optional]
    pub contested: Vec<Change>,
    /// The paths of the files that only others changed.
    #[optional]
    pub spared: Vec<String>,
    /// What it cannot take back, each with the reason, such as `out.log (ignored)`.
    #[optional]
    pub lasting: Vec<String>,
}

/// The files at one moment.
#[data]
#[derive(PartialEq)]
pub struct Checkpoint {
    /// Its number in the session, from 1.
    pub id: u64,
    /// When it was recorded, in milliseconds since 1970.
    pub time: u64,
    /// The turn that it precedes. One that precedes a restore or a call has none.
    pub turn: Option<u64>,
}

/// The difference between two states of the files.
#[data]
#[derive(PartialEq)]
pub struct Diff {
    /// The files that differ, by path.
    pub changes: Vec<Change>,
    /// A unified diff of the files' own text, so it is not yet safe for a terminal. If it is very
    /// long, its last line says that it was cut.
    pub patch: String,
}

/// What a restore did.
#[data]
#[derive(PartialEq)]
pub struct Restored {
    /// The checkpoint to restore in order to undo it.
    pub undo: Checkpoint,
    /// What it did to each file.
    pub changes: Vec<Change>,
    /// What it could not take back, each with the reason.
    #[optional]
    pub lasting: Vec<String>,
}

/// One file that differs.
#[data]
#[derive(PartialEq)]
pub struct Change {
    /// Its path in the workspace.
    pub path: String,
    /// How it differs.
    pub kind: ChangeKind,
    /// How many lines were added and how many removed, if it is text and they were counted.
    pub lines: Option<(u64, u64)>,
    /// Its own unified diff, which may be cut short. Only [`Changed`] has this.
    pub diff: Option<String>,
}

/// How the files changed during a call or a turn, by whatever means. It is logged a moment after
/// that has ended, and only where a person can be asked.
#[data]
#[derive(PartialEq)]
pub struct Changed {
    /// The call. With none, this is of the root agent's whole turn.
    pub call_id: Option<String>,
    /// The first of the files, by path.
    pub changes: Vec<Change>,
    /// How many more there are.
    #[optional]
    pub more: usize,
}

impl Record for Changed {
    const TYPE: &'static str = "files/changed";
}

/// How a file differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its content, type or executable bit is another.
    Modified,
    /// It is gone.
    Removed,
    /// A change that this version does not know.
    #[serde(untagged)]
    Other(String),
}

/// Such as `src/tide.py (+3 -1)`.
impl std::fmt::Display for Change {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let path = &self.path;
        match (&self.kind, self.lines) {
            (ChangeKind::Added, Some((added, _))) => write!(out, "{path} (new, +{added})"),
            (ChangeKind::Added, None) => write!(out, "{path} (new)"),
            (ChangeKind::Removed, Some((_, removed))) => {
                write!(out, "{path} (deleted, -{removed})")
            }
            (ChangeKind::Removed, None) => write!(out, "{path} (deleted)"),
            (_, Some((added, removed))) => write!(out, "{path} (+{added} -{removed})"),
            (_, None) => write!(out, "{path}"),
        }
    }
}
