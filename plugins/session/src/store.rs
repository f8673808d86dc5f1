//! The `sessions` service.

mod creation;

use std::collections::BTreeMap;
use std::fs;

use dashr_sdk::host::Paths;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{
    About, Candidates, Header, Import, NewSession, Session, Sessions, Summary,
};
use tokio::task::spawn_blocking;

use crate::error::LogError;
use crate::log::{self, Log};
use crate::shelf::Shelf;
use crate::{VERSION, about, import, removal, repair, sieve, sizes};

pub struct Store {
    ctx: Context,
    home: Utf8PathBuf,
    shelf: Shelf,
    workspace: Utf8PathBuf,
}

impl Store {
    pub fn new(ctx: Context, paths: Paths) -> Self {
        Self {
            ctx,
            shelf: Shelf::new(paths.home.join("sessions")),
            home: paths.home,
            workspace: paths.workspace,
        }
    }

    async fn load(
        &self,
        id: &str,
        load: fn(Context, Utf8PathBuf) -> Result<Log>,
    ) -> Result<Arc<Log>> {
        let (ctx, folder) = (self.ctx.clone(), self.shelf.folder(id)?);
        spawn_blocking(move || load(ctx, folder)).await?.map(Arc::new)
    }

    /// Opens a log until `ctx` is disposed.
    async fn hold(&self, ctx: &Context, id: &str, discard_if_empty: bool) -> Result<Arc<Log>> {
        let log = self.load(id, Log::open).await?;
        let held = log.clone();
        ctx.defer(format!("session {id}"), async move {
            held.close().await?;
            // Otherwise a launch that did nothing would be what `--continue` finds.
            if discard_if_empty && held.is_empty() {
                fs::remove_dir_all(&held.folder)?;
            }
            Ok(())
        })
        .await?;
        ctx.spawn("sync", log.clone().keep_synced()).await?;
        Ok(log)
    }
}

#[async_trait]
impl Sessions for Store {
    async fn create(&self, ctx: &Context, new: NewSession) -> Result<Handle<dyn Session>> {
        self.begin(ctx, new).await
    }

    async fn open(&self, ctx: &Context, id: &str) -> Result<Handle<dyn Session>> {
        let log = self.hold(ctx, id, false).await?;
        repair::close_turn(&*log, repair::OUTCOME_UNKNOWN, true).await?;
        Ok(Handle::new(log))
    }

    async fn view(&self, id: &str) -> Result<Handle<dyn Session>> {
        Ok(Handle::new(self.load(id, Log::view).await?))
    }

    async fn find(&self, prefix: &str) -> Result<Header> {
        Ok(self.shelf.find(prefix)?)
    }

    async fn list(&self, parent: Option<String>) -> Result<Vec<Summary>> {
        Ok(self.shelf.list(parent.as_deref(), &self.workspace)?)
    }

    async fn about(&self, id: &str) -> Result<About> {
        let folder = self.shelf.folder(id)?;
        Ok(spawn_blocking(move || about::read(&folder)).await??)
    }

    async fn sizes(&self) -> Result<BTreeMap<String, u64>> {
        let (root, ids) = (self.shelf.root.clone(), self.shelf.ids()?);
        Ok(spawn_blocking(move || sizes::of_roots(&root, &ids)).await?)
    }

    async fn sift(&self, text: &str, within: Option<String>) -> Result<Vec<Candidates>> {
        let (root, index, mut ids) =
            (self.shelf.root.clone(), self.home.join("index"), self.shelf.ids()?);
        if let Some(top) = within {
            let below = format!("{top}.");
            ids.retain(|id| *id == top || id.starts_with(&below));
        }
        let text = text.to_owned();
        Ok(spawn_blocking(move || sieve::sift(&index, &sieve::stored(&root, ids), &text)).await?)
    }

    async fn is_open(&self, id: &str) -> Result<bool> {
        Ok(matches!(log::lock(&self.shelf.folder(id)?), Err(LogError::InUse(_))))
    }

    async fn sweep(&self) -> Result<()> {
        let (root, home) = (self.shelf.root.clone(), self.home.clone());
        spawn_blocking(move || {
            removal::sweep(&root, &home.join("chunks")).map_err(LogError::writing(&home))?;
            sieve::sweep(&home.join("index"), &sieve::stored(&root, removal::names(&root)?));
            Ok(())
        })
        .await?
    }

    async fn remove(&self, id: &str) -> Result<()> {
        self.shelf.folder(id)?;
        let (root, id) = (self.shelf.root.clone(), id.to_owned());
        Ok(spawn_blocking(move || removal::remove(&root, &id)).await??)
    }

    async fn import(&self, past: Import) -> Result<String> {
        let id = self.shelf.claim_id(None)?;
        let (folder, header) =
            (self.shelf.root.join(&id), Header::new(VERSION, &id, &past.cwd, past.created));
        let stored = async {
            import::write_log(&folder, &header, past).await?;
            let log = self.load(&id, Log::open).await?;
            repair::close_turn(&*log, repair::OUTCOME_UNKNOWN, true).await?;
            log.close().await
        };
        stored.await.inspect_err(|_| drop(fs::remove_dir_all(&folder)))?;
        Ok(id)
    }
}
