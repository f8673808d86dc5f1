//! The folder of sessions: creating, finding and removing them.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirBuilder, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::ops::ControlFlow;
use std::os::unix::fs::DirBuilderExt;
use std::time::SystemTime;

use dashr_sdk::agents::records::Queued;
use dashr_sdk::host::Paths;
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{
    About, Candidates, Entry, Forked, Header, Import, Logged, NewSession, Session, Sessions,
    Summary,
};
use dashr_sdk::text;
use dashr_sdk::user::Notice;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use crate::error::LogError;
use crate::fork::Past;
use crate::index::read_header;
use crate::log::{self, Log};
use crate::past::{self, Head};
use crate::{LOG_FILE, VERSION, about, fork, import, milliseconds, removal, repair, sieve, sizes};

/// How far into a log a listing looks for the first request.
const TITLE_WINDOW: usize = 1 << 18;

pub struct Store {
    ctx: Context,
    home: Utf8PathBuf,
    root: Utf8PathBuf,
    workspace: Utf8PathBuf,
    /// The number of each parent's newest child, so that the next is found without a search.
    children: Mutex<HashMap<String, u64>>,
}

impl Store {
    pub fn new(ctx: Context, paths: Paths) -> Self {
        Self {
            ctx,
            root: paths.home.join("sessions"),
            home: paths.home,
            workspace: paths.workspace,
            children: Mutex::default(),
        }
    }

    fn folder(&self, id: &str) -> Result<Utf8PathBuf, LogError> {
        let is_name = id.starts_with(char::is_alphanumeric) && !id.contains(['/', '\\']);
        let folder =
            Some(self.root.join(id)).filter(|folder| is_name && folder.join(LOG_FILE).is_file());
        folder.ok_or_else(|| LogError::Unknown(id.to_owned()))
    }

    fn header(&self, id: &str) -> Result<Header, LogError> {
        Ok(self.read_start(id)?.0.header)
    }

    fn read_start(&self, id: &str) -> Result<(Head, BufReader<File>), LogError> {
        let path = self.folder(id)?.join(LOG_FILE);
        let mut reader = BufReader::new(File::open(&path).map_err(LogError::reading(&path))?);
        let (mut head, _) = read_header(&mut reader, &path)?;
        id.clone_into(&mut head.header.id);
        Ok((head, reader))
    }

    fn ids(&self) -> Result<Vec<String>, LogError> {
        let mut names = removal::names(&self.root).map_err(LogError::reading(&self.root))?;
        names.retain(|name| !name.starts_with('.'));
        Ok(names)
    }

    /// Nothing, for a folder that has no log yet.
    fn summary(&self, id: &str) -> Option<Summary> {
        let updated =
            milliseconds(self.folder(id).ok()?.join(LOG_FILE).metadata().ok()?.modified().ok()?);
        let (Head { header, past }, reader) = match self.read_start(id) {
            Ok(start) => start,
            Err(damage) => {
                let parent = id.rsplit_once('.').map(|(parent, _)| parent.to_owned());
                let header = Header::new(VERSION, id, &self.workspace, updated).with_parent(parent);
                return Some(Summary::new(header, updated).with_damage(damage.to_string()));
            }
        };
        let (mut request, mut read) = (None, 0);
        let mut look = |line: &[u8]| {
            if request.is_some() || read > TITLE_WINDOW {
                return ControlFlow::Break(());
            }
            read += line.len();
            let event = serde_json::from_slice::<Logged>(line).ok();
            request = event.and_then(|it| it.entry.record::<Queued>());
            request.take_if(|it| !it.queued.is_request());
            ControlFlow::Continue(())
        };
        drop(past::lines(&self.root.join(id), &past, &mut look));
        let _ = reader.split(b'\n').map_while(Result::ok).try_for_each(|line| look(&line));
        let title = request.map(|request| text::headline(&request.queued.text(), 100));
        Some(Summary::new(header, updated).with_title(title.unwrap_or_default()))
    }

    /// Makes the folder of a new session. Making it is what claims the id.
    fn claim_id(&self, parent: Option<&str>) -> Result<String, LogError> {
        let private = |recursive, path: &Utf8Path| {
            DirBuilder::new().mode(0o700).recursive(recursive).create(path)
        };
        private(true, &self.root).map_err(LogError::writing(&self.root))?;
        loop {
            let id = match parent {
                Some(parent) => {
                    let mut children = self.children.lock();
                    let number =
                        children.entry(parent.to_owned()).and_modify(|it| *it += 1).or_insert(1);
                    format!("{parent}.{number}")
                }
                None => uuid::Uuid::new_v4().simple().to_string()[..12].to_owned(),
            };
            match private(false, &self.root.join(&id)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => return made.map(|()| id).map_err(LogError::writing(&self.root)),
            }
        }
    }

    async fn load(
        &self,
        id: &str,
        load: fn(Context, Utf8PathBuf) -> Result<Log>,
    ) -> Result<Arc<Log>> {
        let (ctx, folder) = (self.ctx.clone(), self.folder(id)?);
        spawn_blocking(move || load(ctx, folder)).await?.map(Arc::new)
    }

    /// Gives a fork its own copy of each of the original's descendants. Says whether there are any.
    async fn copy_children(&self, original: &Past, fork: &str) -> Result<bool> {
        let (root, mut has_any) = (&original.log.header.id, false);
        for id in self.ids()? {
            let Some(numbers) = id.strip_prefix(root).filter(|it| it.starts_with('.')) else {
                continue;
            };
            let log = match self.load(&id, Log::view).await {
                Err(error) if error.code == Code::NotFound => continue,
                Err(error) => {
                    self.ctx
                        .emit(Notice::warning(format!("the fork lacks a child: {error}")))
                        .await;
                    continue;
                }
                Ok(log) => log,
            };
            let Some(past) = Past::of_child(log, original.end()) else { continue };
            let mut header = past.log.header.clone();
            header.id = format!("{fork}{numbers}");
            header.parent = header.id.rsplit_once('.').map(|(parent, _)| parent.to_owned());
            self.write(header, Some(past)).await?;
            has_any = true;
        }
        Ok(has_any)
    }

    /// Writes a new session, or leaves nothing of it.
    async fn write(&self, header: Header, past: Option<Past>) -> Result<()> {
        let folder = self.root.join(&header.id);
        let writing = spawn_blocking(move || {
            let made = DirBuilder::new().mode(0o700).recursive(true).create(&folder);
            made.and_then(|()| fork::write_log(&folder, &header, past.as_ref())).map_err(|error| {
                drop(fs::remove_dir_all(&folder));
                LogError::writing(&folder)(error)
            })
        });
        Ok(writing.await??)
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
        let parent = new.parent.as_deref().map(|id| self.header(id)).transpose()?;
        let past = match &new.fork {
            Some(fork) => {
                let log = self.load(&fork.of, Log::view).await?;
                Some(Past { log, before: fork.before, has_folder: parent.is_none() })
            }
            None => None,
        };
        let original = past.as_ref().filter(|past| past.has_folder).map(|past| &past.log.header);
        let id = self.claim_id(new.parent.as_deref())?;
        let cwd = original.map_or(&self.workspace, |original| &original.cwd);
        let header = Header::new(VERSION, &id, cwd, milliseconds(SystemTime::now()))
            .with_branch(parent.is_none().then(|| about::branch(cwd)).flatten())
            .with_parent(new.parent)
            .with_depth(parent.map_or(0, |parent| parent.depth + 1))
            .with_label(new.label)
            .with_forked_from(new.fork.as_ref().map(|fork| fork.of.clone()))
            .with_preset(new.preset.or_else(|| original?.preset.clone()));
        self.write(header, past.clone()).await?;
        let mut has_children = false;
        if let Some(past) = past.filter(|past| past.has_folder) {
            let copied = self.copy_children(&past, &id).await;
            if copied.is_err() {
                self.remove(&id).await?;
            }
            has_children = copied?;
        }

        let session: Arc<dyn Session> = self.hold(ctx, &id, true).await?;
        if let Some(fork) = new.fork {
            let running = fork.open_call_result.as_deref();
            repair::close_turn(
                &*session,
                running.unwrap_or(repair::OUTCOME_UNKNOWN),
                running.is_none(),
            )
            .await?;
            let renamed = format!(
                "This session is now a copy, with children of its own: {0}.1 is now {id}.1, and so on.",
                fork.of
            );
            let news = has_children.then(|| Arc::new(Message::user("session", renamed)));
            session.append(Entry::of(&Forked::new(fork.of))?.with_message(news)).await?;
        }
        Ok(Handle::new(session))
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
        if self.folder(prefix).is_ok() {
            return Ok(self.header(prefix)?);
        }
        let start = prefix.trim().to_lowercase();
        let mut ids = self.ids()?;
        ids.retain(|id| !start.is_empty() && id.starts_with(&start) && !id.contains('.'));
        ids.sort();
        ids.truncate(5);
        Ok(match &ids[..] {
            [] => Err(LogError::Unknown(prefix.to_owned())),
            [id] => self.header(id),
            _ => Err(LogError::Ambiguous { prefix: prefix.to_owned(), ids }),
        }?)
    }

    async fn list(&self, parent: Option<String>) -> Result<Vec<Summary>> {
        let mut ids = self.ids()?;
        ids.retain(|id| id.rsplit_once('.').map(|(parent, _)| parent) == parent.as_deref());
        ids.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        let mut summaries: Vec<_> = ids.iter().filter_map(|id| self.summary(id)).collect();
        if parent.is_none() {
            summaries.sort_by_key(|summary| {
                std::cmp::Reverse((summary.updated, summary.header.created))
            });
        }
        Ok(summaries)
    }

    async fn about(&self, id: &str) -> Result<About> {
        let folder = self.folder(id)?;
        Ok(spawn_blocking(move || about::read(&folder)).await??)
    }

    async fn sizes(&self) -> Result<BTreeMap<String, u64>> {
        let (root, ids) = (self.root.clone(), self.ids()?);
        Ok(spawn_blocking(move || sizes::of_roots(&root, &ids)).await?)
    }

    async fn sift(&self, text: &str, within: Option<String>) -> Result<Vec<Candidates>> {
        let (root, index, mut ids) = (self.root.clone(), self.home.join("index"), self.ids()?);
        if let Some(top) = within {
            let below = format!("{top}.");
            ids.retain(|id| *id == top || id.starts_with(&below));
        }
        let text = text.to_owned();
        Ok(spawn_blocking(move || sieve::sift(&index, &sieve::stored(&root, ids), &text)).await?)
    }

    async fn is_open(&self, id: &str) -> Result<bool> {
        Ok(matches!(log::lock(&self.folder(id)?), Err(LogError::InUse(_))))
    }

    async fn sweep(&self) -> Result<()> {
        let (root, home) = (self.root.clone(), self.home.clone());
        spawn_blocking(move || {
            removal::sweep(&root, &home.join("chunks")).map_err(LogError::writing(&home))?;
            sieve::sweep(&home.join("index"), &sieve::stored(&root, removal::names(&root)?));
            Ok(())
        })
        .await?
    }

    async fn remove(&self, id: &str) -> Result<()> {
        self.folder(id)?;
        let (root, id) = (self.root.clone(), id.to_owned());
        Ok(spawn_blocking(move || removal::remove(&root, &id)).await??)
    }

    async fn import(&self, past: Import) -> Result<String> {
        let id = self.claim_id(None)?;
        let (folder, header) =
            (self.root.join(&id), Header::new(VERSION, &id, &past.cwd, past.created));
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
