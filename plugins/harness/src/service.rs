//! Where each scope is stored, and the `harness` service.

use std::collections::HashMap;

use dashr_sdk::agents::Agent;
use dashr_sdk::agents::events::Started;
use dashr_sdk::harness::{Change, Entry, Harness, Kind, Reach};
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Session, Sessions};
use dashr_sdk::text::{clip, headline};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::store::Store;
use crate::view::View;

const SESSION_FILE: &str = "harness.jsonl";

pub struct Stores {
    pub ctx: Context,
    sessions: Handle<dyn Sessions>,
    project: Arc<Store>,
    global: Arc<Store>,
    /// The store of each running agent's root session.
    of_agent: Mutex<HashMap<String, Arc<Store>>>,
    guards_global: bool,
}

impl Stores {
    /// Touches no store, so it costs a start nothing.
    pub async fn start(ctx: &Context, guards_global: bool) -> Result<Arc<Self>> {
        let paths = ctx.service::<dyn Host>().await?.paths().await?;
        let folder = paths.home.join("harness");
        let project = folder.join("projects").join(project_file(&paths.workspace));
        let this = Arc::new(Self {
            ctx: ctx.clone(),
            sessions: ctx.service().await?,
            project: Store::new(ctx, Reach::Project, project),
            global: Store::new(ctx, Reach::Global, folder.join("global.jsonl")),
            of_agent: Mutex::default(),
            guards_global,
        });
        ctx.on(this.clone(), Self::adopt).await?;
        Ok(this)
    }

    pub async fn view(&self, agent: &Agent) -> Result<View> {
        let known = self.of_agent.lock().get(&agent.id).cloned();
        let store = match known {
            Some(store) => store,
            None => self.find_store(agent).await?,
        };
        Ok(self.view_with(Some(store), Some(agent.id.clone())))
    }

    async fn adopt(self: Arc<Self>, Started { agent, ctx, .. }: Started) -> Result<()> {
        let forget = async move {
            self.of_agent.lock().remove(&agent.id);
            Ok(())
        };
        ctx.defer("harness store", forget).await.map(drop)
    }

    /// Finds the store of an agent's root session, and remembers it.
    async fn find_store(&self, agent: &Agent) -> Result<Arc<Store>> {
        let mut ancestor = agent.parent.clone();
        let store = loop {
            let Some(id) = ancestor else { break self.session_store(&agent.session).await? };
            if let Some(store) = self.of_agent.lock().get(&id) {
                break store.clone();
            }
            ancestor = self.sessions.find(&id).await?.parent;
            if ancestor.is_none() {
                break self.session_store(&self.sessions.view(&id).await?).await?;
            }
        };
        Ok(self.of_agent.lock().entry(agent.id.clone()).or_insert(store).clone())
    }

    async fn session_store(&self, session: &Handle<dyn Session>) -> Result<Arc<Store>> {
        let path = session.folder().await?.join(SESSION_FILE);
        let store = Store::new(&self.ctx, Reach::Session, path.clone());
        let header = session.header().await?;
        // A fork begins with what its original had then, if that session still exists.
        if let Some(original) = header.forked_from.filter(|_| !path.exists())
            && let Ok(original) = self.sessions.view(&original).await
        {
            let original = Box::pin(self.session_store(&original)).await?;
            let mut changes = original.history().await?;
            changes.retain(|change| change.time <= header.created);
            store.lock().await?.commit(changes).await?;
        }
        Ok(store)
    }

    async fn view_of(&self, session: Option<String>) -> Result<View> {
        let Some(id) = session else { return Ok(self.view_with(None, None)) };
        let store = self.session_store(&self.sessions.view(&id).await?).await?;
        Ok(self.view_with(Some(store), None))
    }

    fn view_with(&self, session: Option<Arc<Store>>, agent: Option<String>) -> View {
        let stores = session.into_iter().chain([self.project.clone(), self.global.clone()]);
        View {
            ctx: self.ctx.clone(),
            stores: stores.collect(),
            agent,
            guards_global: self.guards_global,
        }
    }
}

#[async_trait]
impl Harness for Stores {
    async fn find(&self, agent: &Agent, kind: Kind, name: &str) -> Result<Entry> {
        let entries = self.visible(agent, kind.clone()).await?;
        let is_named = |it: &&Entry| it.id == name || it.title.eq_ignore_ascii_case(name.trim());
        if let Some(entry) = entries.iter().find(is_named) {
            return Ok(entry.clone());
        }
        let names: Vec<_> = entries.into_iter().map(|entry| entry.title).collect();
        let remedy = if names.is_empty() {
            format!("create one with the `harness` tool and the kind `{kind}`")
        } else {
            format!("it has {}", clip(&names.join(", "), 400))
        };
        let name = headline(name, 80);
        Err(Code::NotFound.error(format!("the harness has no {kind} named \"{name}\"; {remedy}")))
    }

    async fn visible(&self, agent: &Agent, kind: Kind) -> Result<Vec<Entry>> {
        let mut visible = Vec::new();
        for store in self.view(agent).await?.stores {
            let contents = store.read().await?;
            let entries = contents.newest_first().map(|stored| &stored.entry);
            visible.extend(entries.filter(|entry| entry.kind == kind).cloned());
        }
        Ok(visible)
    }

    async fn entries(&self, session: Option<String>) -> Result<Vec<Entry>> {
        self.view_of(session).await?.all(None).await
    }

    async fn history(&self, session: Option<String>) -> Result<Vec<Change>> {
        self.view_of(session).await?.history().await
    }

    async fn rollback(&self, session: Option<String>, change: &str) -> Result<Change> {
        self.view_of(session).await?.rollback(change).await
    }
}

/// A name that a person can recognise, and that no other project has.
fn project_file(workspace: &Utf8Path) -> String {
    let root = workspace.ancestors().find(|it| it.join(".git").exists()).unwrap_or(workspace);
    let name = root.file_name().unwrap_or("root").chars().take(40);
    let name: String = name.map(|it| if it.is_alphanumeric() { it } else { '-' }).collect();
    format!("{name}-{}.jsonl", &hex::encode(Sha256::digest(root.as_str()))[..12])
}
