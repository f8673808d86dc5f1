//! The `checkpoints` service.

use std::collections::{HashMap, HashSet};

use dashr_sdk::agents::records::TurnStart;
use dashr_sdk::checkpoints::{ChangeKind, Checkpoint, Checkpoints, Diff, Restored};
use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::sessions::{Query, Session};
use tokio::sync::Mutex;

use crate::git::{self, Git};
use crate::restore::{self, Difference};
use crate::scan::scan;
use crate::{Config, store};

pub struct Recorder {
    paths: Paths,
    sandbox: Handle<dyn Sandbox>,
    /// Knows what the workspace's own repository tracks.
    tracked: Arc<dashr_walk::Git>,
    limits: Config,
    /// Git's index takes one writer at a time.
    pub busy: Mutex<()>,
}

/// The workspace at one moment.
#[derive(Clone)]
pub struct Files {
    pub tree: String,
    fingerprint: Option<u64>,
}

impl Recorder {
    pub fn new(paths: Paths, sandbox: Handle<dyn Sandbox>, limits: Config) -> Self {
        let tracked = Arc::new(dashr_walk::Git::new(sandbox.clone()));
        Self { paths, sandbox, tracked, limits, busy: Mutex::default() }
    }

    /// Records the files before a turn. The caller must hold [`Self::busy`].
    pub async fn record(&self, session: &Handle<dyn Session>, turn: u64) -> Result<Files> {
        let git = self.git(session).await?;
        let present = self.present(&git, None).await?;
        let Files { tree, fingerprint } = present.clone();
        tokio::task::spawn_blocking(move || store::add(&git, Some(turn), tree, fingerprint))
            .await??;
        Ok(present)
    }

    pub async fn git(&self, session: &Handle<dyn Session>) -> Result<Git> {
        let store = session.folder().await?.join(store::FOLDER);
        Ok(Git {
            sandbox: self.sandbox.clone(),
            program: git::find(&self.paths.workspace)?,
            work_tree: self.paths.workspace.clone(),
            index: store.join("index"),
            store,
        })
    }

    /// The files as they are now. That is quick if they are as `seen`, or as in the last checkpoint.
    pub async fn present(&self, git: &Git, seen: Option<Files>) -> Result<Files> {
        let found = scan(&self.paths, &self.tracked, self.limits).await?;
        let recorded = store::entries(&git.store)?.pop();
        let recorded = recorded.map(|it| Files { tree: it.tree, fingerprint: it.fingerprint });
        let tree = match seen.or(recorded) {
            Some(last) if last.fingerprint.is_some() && last.fingerprint == found.fingerprint => {
                last.tree
            }
            _ => store::write_tree(git, &found.paths).await?,
        };
        Ok(Files { tree, fingerprint: found.fingerprint })
    }

    /// A session can be resumed in another folder, whose files its checkpoints must not replace.
    fn entry(&self, git: &Git, id: u64) -> Result<store::Entry> {
        let entry = find(git, id)?;
        if entry.workspace == self.paths.workspace {
            return Ok(entry);
        }
        Err(Code::InvalidArgs.error(format!(
            "that checkpoint is of {}; resume the session in that folder to use it",
            entry.workspace
        )))
    }
}

#[async_trait]
impl Checkpoints for Recorder {
    async fn list(&self, session: &Handle<dyn Session>) -> Result<Vec<Checkpoint>> {
        let _idle = self.busy.lock().await;
        let starts = session.read(Query::of::<TurnStart>()).await?;
        let starts =
            starts.iter().filter_map(|it| Some((it.entry.record::<TurnStart>()?.turn, it.time)));
        let starts: HashMap<_, _> = starts.collect();
        // A fork's store also has the turns that it left out, whose numbers it uses again.
        let is_ours = |checkpoint: &Checkpoint| {
            checkpoint
                .turn
                .is_none_or(|turn| starts.get(&turn).is_some_and(|it| *it <= checkpoint.time))
        };
        let entries = store::entries(&session.folder().await?.join(store::FOLDER))?;
        Ok(entries.into_iter().map(|entry| entry.checkpoint).filter(is_ours).collect())
    }

    async fn diff(&self, session: &Handle<dyn Session>, id: u64) -> Result<Diff> {
        let _idle = self.busy.lock().await;
        let git = self.git(session).await?;
        let (then, now) = (self.entry(&git, id)?.tree, self.present(&git, None).await?.tree);
        let changes = restore::changes(&git, &then, &now).await?;
        Ok(Diff::new(changes, restore::patch(&git, &then, &now).await?))
    }

    async fn restore(&self, session: &Handle<dyn Session>, id: u64) -> Result<Restored> {
        let _idle = self.busy.lock().await;
        let (git, root) = (self.git(session).await?, &self.paths.workspace);
        let target = self.entry(&git, id)?.tree;
        let mut paths = scan(&self.paths, &self.tracked, self.limits).await?.paths;
        let listed = store::write_tree(&git, &paths).await?;
        // What is ignored today may stand where a file is to go, and the undo must have it too.
        for missing in restore::differences(&git, &listed, &target).await? {
            if missing.kind == ChangeKind::Added {
                paths.extend(restore::in_the_way(root, &missing.path));
            }
        }
        let present = store::write_tree(&git, &paths).await?;
        let mut changes = restore::differences(&git, &present, &target).await?;
        let undo = store::add(&git, None, present, None)?;

        let is_removal = |change: &Difference| change.kind == ChangeKind::Removed;
        let written: Vec<_> =
            changes.iter().filter(|it| !is_removal(it)).map(|it| &*it.path).collect();
        restore::check_out(&git, &target, Some(&written)).await?;
        // The old ignore rules are back. What they cover was not recorded then, and is not new.
        let unlimited = Config { max_files: usize::MAX, max_bytes: u64::MAX };
        let covered: HashSet<_> =
            scan(&self.paths, &self.tracked, unlimited).await?.paths.into_iter().collect();
        changes.retain(|change| !is_removal(change) || covered.contains(&change.path));
        for change in changes.iter().filter(|change| is_removal(change)) {
            restore::remove(root, &change.path)?;
        }
        Ok(Restored::new(undo, changes.into_iter().map(Into::into).collect()))
    }

    async fn export(&self, session: &Handle<dyn Session>, id: u64, to: Utf8PathBuf) -> Result<()> {
        std::fs::create_dir_all(&to).map_err(|error| Error::from(error).context(&to))?;
        let git = Git { work_tree: to.canonicalize_utf8()?, ..self.git(session).await? };
        restore::check_out(&git, &find(&git, id)?.tree, None).await
    }
}

fn find(git: &Git, id: u64) -> Result<store::Entry> {
    let found = store::entries(&git.store)?.into_iter().find(|entry| entry.checkpoint.id == id);
    found.ok_or_else(|| Code::NotFound.error(format!("this session has no checkpoint {id}")))
}
