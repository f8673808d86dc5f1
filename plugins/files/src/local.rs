//! The `fs` service: each path is checked by the sandbox, and then used without following links.

mod disk;
mod lines;
mod replace;
mod walk;

use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::time::Duration;

use dashr_sdk::fs::{Content, Edit, Edited, Fs, Lines, Listing, Matches, Search, Text, Written};
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Access, Sandbox};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::spawn_blocking;

/// A file this small is read in less time than it takes to wake another thread.
const QUICK_BYTES: u64 = 64 << 10;
const MAX_EDIT_BYTES: u64 = 64 << 20;
const MAX_DIFF_BYTES: usize = 20_000;

/// Reads, writes and searches the files of this machine, under the sandbox's policy.
#[plugin(name = "fs", inject = [Sandbox], provide = [Fs], smoke = include_str!("../smoke/files.yml"))]
async fn fs(ctx: Context) -> Result<()> {
    let sandbox = ctx.service::<dyn Sandbox>().await?;
    let local = Local { sandbox, locks: Default::default(), hasher: RandomState::new() };
    ctx.provide::<dyn Fs>(Arc::new(local)).await?;
    Ok(())
}

struct Local {
    sandbox: Handle<dyn Sandbox>,
    /// A path's hash picks one, so that two agents' edits of one file cannot undo each other.
    locks: [Arc<Mutex<()>>; 32],
    hasher: RandomState,
}

impl Local {
    async fn lock_for_writing(
        &self,
        path: Utf8PathBuf,
    ) -> Result<(Utf8PathBuf, OwnedMutexGuard<()>)> {
        if path.as_str().ends_with('/') {
            return Err(Code::InvalidArgs.error(format!("{path} names a folder; name a file")));
        }
        let path = self.sandbox.check(path, Access::Write).await?;
        let lock = &self.locks[self.hasher.hash_one(&path) as usize % self.locks.len()];
        Ok((path, lock.clone().lock_owned().await))
    }
}

#[async_trait]
impl Fs for Local {
    async fn read(&self, path: Utf8PathBuf, range: Lines, cancel: Cancel) -> Result<Text> {
        let path = self.sandbox.check(path, Access::Read).await?;
        let (file, size) = disk::open(&path)?;
        // The files of /proc claim to be empty, and some never end.
        if (1..=QUICK_BYTES).contains(&size) {
            return lines::read(path, file, range, &cancel);
        }
        stoppable(&cancel, move |cancel| lines::read(path, file, range, cancel)).await
    }

    async fn read_bytes(&self, path: Utf8PathBuf, limit: u64) -> Result<Content> {
        let path = self.sandbox.check(path, Access::Read).await?;
        spawn_blocking(move || Ok(Content::new(&path, read_whole(&path, limit)?))).await?
    }

    async fn write(&self, path: Utf8PathBuf, content: String) -> Result<Written> {
        let (path, lock) = self.lock_for_writing(path).await?;
        let writing = spawn_blocking(move || {
            let _lock = lock;
            let created = disk::write(&path, content.as_bytes())?;
            Ok(Written::new(path, created))
        });
        writing.await?
    }

    async fn edit(&self, path: Utf8PathBuf, edit: Edit) -> Result<Edited> {
        let (path, lock) = self.lock_for_writing(path).await?;
        let editing = spawn_blocking(move || {
            let _lock = lock;
            let before = read_whole(&path, MAX_EDIT_BYTES)?;
            let (after, count) = replace::apply(&before, &edit).map_err(|error| error.at(&path))?;
            disk::write(&path, &after)?;
            Ok(Edited::new(path, count, diff(&before, &after)))
        });
        editing.await?
    }

    async fn glob(&self, root: Utf8PathBuf, pattern: String, cancel: Cancel) -> Result<Listing> {
        let root = self.sandbox.check(root, Access::Read).await?;
        stoppable(&cancel, move |cancel| walk::glob(root, &pattern, cancel)).await
    }

    async fn grep(&self, path: Utf8PathBuf, search: Search, cancel: Cancel) -> Result<Matches> {
        let path = self.sandbox.check(path, Access::Read).await?;
        let (sandbox, runtime) = (self.sandbox.clone(), tokio::runtime::Handle::current());
        let may_read = move |file: &Utf8Path| {
            runtime.block_on(sandbox.check(file.into(), Access::Read)).is_ok()
        };
        stoppable(&cancel, move |cancel| walk::grep(&path, &search, may_read, cancel)).await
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

fn read_whole(path: &Utf8Path, limit: u64) -> Result<Vec<u8>> {
    let (file, size) = disk::open(path)?;
    let mut bytes = Vec::new();
    if size <= limit {
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > limit {
        let mebibytes = limit >> 20;
        return Err(Code::TooLarge.error(format!(
            "{path} is over this tool's {mebibytes} MiB; work on it with a program"
        )));
    }
    Ok(bytes)
}

fn diff(before: &[u8], after: &[u8]) -> String {
    let [before, after] = [before, after].map(|bytes| encoding_rs::UTF_8.decode(bytes).0);
    let mut config = similar::TextDiff::configure();
    let lines = config.timeout(Duration::from_secs(1)).diff_lines(&*before, &*after);
    let mut diff = lines.unified_diff().context_radius(2).to_string();
    if diff.len() > MAX_DIFF_BYTES {
        diff.truncate(diff.floor_char_boundary(MAX_DIFF_BYTES));
        diff.push_str("\n[the rest of this diff is left out]\n");
    }
    diff
}
