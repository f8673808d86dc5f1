//! What the routes share: the store of sessions, and the ways to reach a live one.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use dashr_host::protocol::{Cause, Ending, Request, Status};
use dashr_host::{Client, Launch, Options, Updates, background};
use dashr_sdk::host::Paths;
use dashr_sdk::llm::Usage;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Header, Sessions, Summary};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use crate::events::Hubs;

/// A session with nothing in it ends when its starter leaves, so the server stays this long.
const FIRST_MESSAGE_PATIENCE: Duration = Duration::from_secs(10 * 60);

pub struct App {
    pub store: Launch,
    pub sessions: Handle<dyn Sessions>,
    pub hubs: Hubs,
    /// Tells those who follow ended sessions that one has started.
    pub started: Notify,
    /// Stops the slash commands that were sent to each agent.
    pub commands: Mutex<HashMap<String, Cancel>>,
    /// What each root's descendants had spent when the root was last written to.
    pub spent_below: Mutex<HashMap<String, (u64, Usage)>>,
    options: Mutex<Options>,
    own: Mutex<BTreeSet<String>>,
}

/// The parameters of a route that needs only a session.
#[derive(Deserialize, JsonSchema)]
pub struct Id {
    /// A session's id or a unique prefix of it, or a child's id.
    pub id: String,
}

/// An agent, and the root of its tree.
pub struct Found {
    pub agent: Header,
    pub root: Header,
}

impl App {
    pub async fn open(mut options: Options) -> Result<Arc<Self>> {
        // A preset that is wrong should be refused now, and not with the first message.
        if options.resume.take().is_some() {
            options.name = None;
        } else {
            options.choice.plan(&options.paths).await?;
        }
        let store = Launch::unattended(options.paths.clone()).await?;
        let sessions = store.mount_sessions(options.choice.preset.clone()).await?;
        Ok(Arc::new(Self {
            store,
            sessions,
            hubs: Hubs::default(),
            started: Notify::new(),
            commands: Mutex::default(),
            spent_below: Mutex::default(),
            options: Mutex::new(options),
            own: Mutex::default(),
        }))
    }

    pub fn paths(&self) -> &Paths {
        &self.store.paths
    }

    /// The options of the next new session. Only the first gets the name that a flag gave.
    pub fn next_options(&self) -> Options {
        let options = &mut *self.options.lock();
        Options { name: options.name.take(), ..options.clone() }
    }

    pub async fn find(&self, id: &str) -> Result<Found> {
        let agent = self.sessions.find(id).await?;
        let mut root = agent.clone();
        for _ in 0..agent.depth {
            let Some(parent) = &root.parent else { break };
            root = self.sessions.find(parent).await?;
        }
        Ok(Found { agent, root })
    }

    /// The descendants of a session, each after its parent.
    pub async fn descendants(&self, id: &str) -> Result<Vec<Summary>> {
        let (mut found, mut parent) = (Vec::new(), id.to_owned());
        let mut waiting = Vec::new();
        loop {
            waiting.extend(self.sessions.list(Some(parent)).await?.into_iter().rev());
            let Some(next) = waiting.pop() else { return Ok(found) };
            parent = next.header.id.clone();
            found.push(next);
        }
    }

    /// Starts a session, or joins the one that the options resume, and gives its id.
    pub async fn launch(&self, options: Options) -> Result<String> {
        let is_new = options.resume.is_none();
        let (client, mut updates, has_joined) = background::join_or_start(options).await?;
        let Status { id, .. } = updates.until(client.ask(Request::Status)).await?;
        if !has_joined {
            self.own.lock().insert(id.clone());
            self.started.notify_waiters();
        }
        if is_new {
            tokio::spawn(async move {
                tokio::time::timeout(FIRST_MESSAGE_PATIENCE, updates.next()).await
            });
        }
        Ok(id)
    }

    /// A connection to a session, which starts again if it has ended.
    pub async fn wake(&self, root: &Header) -> Result<(Client, Updates)> {
        if let Some(live) = self.connect(root).await? {
            return Ok(live);
        }
        let live = background::join_or_restart(self.paths(), root).await?;
        self.own.lock().insert(root.id.clone());
        self.started.notify_waiters();
        Ok(live)
    }

    pub async fn connect(&self, root: &Header) -> Result<Option<(Client, Updates)>> {
        background::connect(&self.paths().home, &root.id).await
    }

    /// What a session replies, or nothing if it has ended.
    pub async fn ask_if_live<T: DeserializeOwned>(
        &self,
        root: &Header,
        request: Request,
    ) -> Result<Option<T>> {
        let Some((client, mut updates)) = self.connect(root).await? else { return Ok(None) };
        updates.until(client.ask(request)).await.map(Some)
    }

    /// What the session that an id names replies. Looking at one that has ended starts nothing.
    pub async fn ask<T: DeserializeOwned>(&self, id: &str, request: Request) -> Result<T> {
        let root = self.find(id).await?.root;
        let ended = || Code::Unavailable.error("the session has ended; resume it first");
        self.ask_if_live(&root, request).await?.ok_or_else(ended)
    }

    pub async fn stop(&self, root: &str) -> Result<()> {
        if let Some((client, mut updates)) = background::connect(&self.paths().home, root).await? {
            // An error means that its process has gone, which is as good.
            drop(updates.until(client.ask::<Ending>(Request::Close(Cause::Stopped))).await);
        }
        Ok(())
    }

    pub async fn stop_all(&self) {
        let own = std::mem::take(&mut *self.own.lock());
        futures::future::join_all(own.iter().map(|id| self.stop(id))).await;
    }
}
