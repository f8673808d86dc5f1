//! Runs jobs one at a time, off the async threads.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Sandbox;
use dashr_sdk::sessions::Session;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::spawn_blocking;

use crate::job::{Hidden, Job, Workspace};
use crate::journal::{self, Journal};
use crate::objects::Database;
use crate::{Config, sweep};

pub struct Recorder {
    pub paths: Paths,
    pub sandbox: Handle<dyn Sandbox>,
    /// How many of the session's calls are running.
    pub running: AtomicUsize,
    /// The files that tools have changed since the last look.
    pub written: Arc<parking_lot::Mutex<BTreeSet<Utf8PathBuf>>>,
    state: Arc<Mutex<State>>,
}

pub struct State {
    pub workspace: Workspace,
    /// It is opened for the first job, so start-up pays nothing.
    pub database: Option<Database>,
    /// That of the last job's session.
    pub journal: Option<Journal>,
}

pub type Turn = OwnedMutexGuard<State>;

impl Recorder {
    pub fn new(paths: Paths, sandbox: Handle<dyn Sandbox>, limits: Config) -> Self {
        let workspace = Workspace {
            paths: paths.clone(),
            limits,
            git: dashr_walk::Git::new(sandbox.clone()),
            watch: None,
            watched: None,
            hidden: Hidden::default(),
        };
        let state = Arc::new(Mutex::new(State { workspace, database: None, journal: None }));
        Self { paths, sandbox, running: 0.into(), written: Arc::default(), state }
    }

    /// Waits until no job runs, and keeps others waiting.
    pub async fn idle(&self) -> Turn {
        self.state.clone().lock_owned().await
    }

    /// The job stops early if this is dropped.
    pub async fn run<T: Send + 'static>(
        &self,
        mut state: Turn,
        session: &Handle<dyn Session>,
        work: impl FnOnce(&mut Job) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let patterns = match self.sandbox.hidden().await {
            Err(error) if error.code == Code::Unavailable => Vec::new(),
            patterns => patterns?,
        };
        if patterns != state.workspace.hidden.patterns {
            (state.workspace.hidden, state.workspace.watched) = (Hidden::new(patterns)?, None);
        }
        let (session, written, stop) =
            (session.folder().await?, self.written.clone(), Cancel::new());
        let (is_busy, _stop_when_dropped) = (self.running.load(Ordering::SeqCst) > 0, stop.guard());
        spawn_blocking(move || {
            let State { workspace, database, journal } = &mut *state;
            let (home, folder) = (&workspace.paths.home, session.join(journal::FOLDER));
            let database = match database {
                Some(database) => database,
                None => database.insert(Database::open(home)?),
            };
            let journal = match journal.take().filter(|it| it.folder == folder) {
                Some(known) => journal.insert(known),
                None => {
                    sweep::note_shelf(database, home, &session)?;
                    journal.insert(Journal::read(folder)?)
                }
            };
            let (objects, written, stop) = (database.objects()?, &*written, &stop);
            work(&mut Job { objects, journal, workspace, is_busy, written, stop })
        })
        .await?
    }

    /// A session's journal, once the job that is under way has ended.
    pub async fn journal(&self, session: &Handle<dyn Session>) -> Result<Journal> {
        let (folder, _idle) = (session.folder().await?.join(journal::FOLDER), self.idle().await);
        spawn_blocking(move || Journal::read(folder)).await?
    }
}
