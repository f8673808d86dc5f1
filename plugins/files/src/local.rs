//! The `fs` service: each path is checked by the sandbox, and then used without following links.

mod disk;
mod format;
mod glob;
mod grep;
mod lines;
mod lookalike;
mod replace;
mod save;
mod search;

use std::fs::File;
use std::hash::{BuildHasher, RandomState};

use dashr_sdk::fs::{Content, Edit, Edited, Fs, Lines, Listing, Matches, Search, Text, Written};
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Access, Place, Sandbox};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use self::save::Target;
use self::search::Searcher;

/// A file this small is read in less time than it takes to wake another thread.
const QUICK_BYTES: u64 = 64 << 10;

/// Reads, writes and searches the files of this machine, under the sandbox's policy.
#[plugin(name = "fs", inject = [Sandbox], provide = [Fs], smoke = include_str!("../smoke/files.yml"))]
async fn fs(ctx: Context) -> Result<()> {
    let sandbox = ctx.service::<dyn Sandbox>().await?;
    ctx.provide::<dyn Fs>(Local::new(sandbox, Default::default(), RandomState::new())).await?;
    Ok(())
}

/// A path's hash picks one, so that changes to one file wait here and not each on a thread.
type Queues = [Arc<Mutex<()>>; 32];

struct Local {
    sandbox: Handle<dyn Sandbox>,
    searcher: Arc<Searcher>,
    queues: Queues,
    hasher: RandomState,
}

impl Local {
    fn new(sandbox: Handle<dyn Sandbox>, queues: Queues, hasher: RandomState) -> Arc<Self> {
        let searcher = Arc::new(Searcher::new(sandbox.clone()));
        Arc::new(Self { sandbox, searcher, queues, hasher })
    }

    /// Opens a file to read. If it is missing, one whose name only looks the same will do.
    async fn open(&self, path: Utf8PathBuf) -> Result<(Utf8PathBuf, File, u64)> {
        let mut place = locate(&*self.sandbox, path, Access::Read).await?;
        let mut opened = disk::open(&place);
        if opened.as_ref().is_err_and(|error| error.code == Code::NotFound)
            && let Some(twin) = disk::twin(&place)
        {
            place = locate(&*self.sandbox, twin, Access::Read).await?;
            opened = disk::open(&place);
        }
        opened.map(|(file, size)| (place.path, file, size))
    }

    /// Changes a file while no other agent or launcher can.
    async fn change<T: Send + 'static>(
        &self,
        path: Utf8PathBuf,
        change: impl FnOnce(Target) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if path.as_str().ends_with('/') {
            return Err(Code::InvalidArgs.error(format!("{path} names a folder; name a file")));
        }
        let place = locate(&*self.sandbox, path, Access::Write).await?;
        let queue = &self.queues[self.hasher.hash_one(&place.path) as usize % self.queues.len()];
        let turn = queue.clone().lock_owned().await;
        let changing = spawn_blocking(move || {
            let _turn = turn;
            change(Target::lock(place)?)
        });
        changing.await?
    }
}

#[async_trait]
impl Fs for Local {
    async fn read(&self, path: Utf8PathBuf, range: Lines, cancel: Cancel) -> Result<Text> {
        let (path, file, size) = self.open(path).await?;
        // The files of /proc claim to be empty, and some never end.
        if (1..=QUICK_BYTES).contains(&size) {
            return lines::read(path, &file, range, &cancel);
        }
        stoppable(&cancel, move |cancel| lines::read(path, &file, range, cancel)).await
    }

    async fn real_path(&self, path: Utf8PathBuf) -> Result<Utf8PathBuf> {
        Ok(locate(&*self.sandbox, path, Access::Read).await?.path)
    }

    async fn read_bytes(&self, path: Utf8PathBuf, limit: u64) -> Result<Content> {
        let (path, file, _) = self.open(path).await?;
        spawn_blocking(move || Ok(Content::new(&path, disk::read_whole(&file, &path, limit)?)))
            .await?
    }

    async fn write(&self, path: Utf8PathBuf, content: String) -> Result<Written> {
        self.change(path, move |target| target.write(&content, None)).await
    }

    async fn update(&self, path: Utf8PathBuf, content: String, version: String) -> Result<Written> {
        self.change(path, move |target| target.write(&content, Some(&version))).await
    }

    async fn edit(&self, path: Utf8PathBuf, edit: Edit) -> Result<Edited> {
        self.edit_many(path, vec![edit]).await
    }

    async fn edit_many(&self, path: Utf8PathBuf, edits: Vec<Edit>) -> Result<Edited> {
        self.change(path, move |target| target.edit(&edits)).await
    }

    async fn glob(&self, root: Utf8PathBuf, pattern: String, cancel: Cancel) -> Result<Listing> {
        let searcher = self.searcher.clone();
        stoppable(&cancel, move |cancel| glob::glob(&searcher, root, &pattern, cancel)).await
    }

    async fn grep(&self, path: Utf8PathBuf, search: Search, cancel: Cancel) -> Result<Matches> {
        let searcher = self.searcher.clone();
        stoppable(&cancel, move |cancel| grep::grep(&searcher, path, &search, cancel)).await
    }

    async fn isolated(&self, scope: &Scope) -> Result<Option<Handle<dyn Fs>>> {
        let within =
            |it| Handle::<dyn Fs>::new(Self::new(it, self.queues.clone(), self.hasher.clone()));
        Ok(self.sandbox.isolated(scope).await?.map(within))
    }
}

/// Where the file is that commands see at a path. A sandbox from an earlier release has no view.
async fn locate(sandbox: &dyn Sandbox, path: Utf8PathBuf, access: Access) -> Result<Place> {
    match sandbox.locate(path.clone(), access.clone()).await {
        Err(error) if error.code == Code::Unavailable => {
            Ok(Place::new("/", sandbox.check(path, access).await?))
        }
        located => located,
    }
}

/// Runs blocking work that is told to stop when the caller cancels or goes away.
async fn stoppable<T: Send + 'static>(
    cancel: &Cancel,
    work: impl FnOnce(&Cancel) -> Result<T> + Send + 'static,
) -> Result<T> {
    let stop = cancel.child();
    let _stop_when_dropped = stop.guard();
    cancel.run(spawn_blocking(move || work(&stop))).await??
}
