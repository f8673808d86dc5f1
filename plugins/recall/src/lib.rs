//! Archives compacted context, and gives it back word for word.
//!
//! The log is the truth. An [`archive`] is what one summary replaced, a [`trunk`] is a cached copy
//! of one on disk, and an [`archive_cache`] holds an agent's archives and their word [`index`] for [`search`].

mod archive;
mod archive_cache;
mod command;
mod index;
mod search;
mod tag;
mod trunk;
mod words;

use std::collections::HashMap;

use dashr_sdk::agents::Agent;
use dashr_sdk::agents::events::Started;
use dashr_sdk::commands::{Command, Commands};
use dashr_sdk::compaction::{Compacted, Pruning};
use dashr_sdk::output::MAX_BYTES;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Output, SideEffect, Spec, Tool, Tools};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::archive_cache::ArchiveCache;
use crate::search::{Args, Page};

const NAME: &str = "recall";
const DESCRIPTION: &str = "Gets compacted or pruned context back, word for word.

Without `tag` it looks in every archive and every pruned result. `query` ranks entries by their \
words, best first, in any language. `pattern` keeps those that match, oldest first. `seq` gets the \
one message with that number. They can be combined. Entries are whole, so print only what you \
need. `limit` is 50 by default; pass `nextOffset` as `offset` for the next page.";

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The most bytes in a session's `trunks/`. What is evicted is rebuilt from the log.
    max_archive_bytes: u64,
    /// The most bytes of archived text that searches by pattern keep in memory, for all agents together.
    max_memory_bytes: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_archive_bytes: 256 << 20, max_memory_bytes: 64 << 20 }
    }
}

struct Recall {
    ctx: Context,
    tools: Handle<dyn Tools>,
    max_archive_bytes: u64,
    memory: Arc<Semaphore>,
    caches: Mutex<HashMap<String, Arc<tokio::sync::Mutex<ArchiveCache>>>>,
}

/// Archives what compaction replaces, tags the summary, and offers `recall` to get it back.
#[plugin(name = "recall", inject = [Tools, Commands], smoke = include_str!("../smoke.yml"))]
async fn recall(ctx: Context, config: Config) -> Result<()> {
    let this = Arc::new(Recall {
        ctx: ctx.clone(),
        tools: ctx.service().await?,
        max_archive_bytes: config.max_archive_bytes,
        memory: Arc::new(Semaphore::new(config.max_memory_bytes as usize)),
        caches: Mutex::default(),
    });
    ctx.on(this.clone(), Recall::started).await?;
    ctx.on(this.clone(), |this, event: Compacted| async move { this.archive(&event.agent).await })
        .await?;
    ctx.on(this.clone(), |this, event: Pruning| async move {
        let call = this.call_for(&event.agent).await?;
        Ok(call.map(|call| format!("{call}(seq={}) has them", event.seq)))
    })
    .await?;
    let spec =
        Spec::typed::<Args, Page>(NAME, DESCRIPTION).doing(&[SideEffect::Read, SideEffect::Loop]);
    let tool = Tool::new(spec, Callback::with(this.clone(), Recall::run)).concurrent();
    this.tools.register(&ctx.ordered(40), tool).await?;
    let run = Callback::with(this, command::run);
    let command = Command::new(NAME, "List or search what compaction has archived", run);
    ctx.service::<dyn Commands>()
        .await?
        .register(&ctx, command.with_usage("[TAG] [WORDS]"))
        .await?;
    Ok(())
}

impl Recall {
    async fn started(self: Arc<Self>, started: Started) -> Result<()> {
        let (this, id) = (Arc::downgrade(&self), started.agent.id.clone());
        let forget = async move {
            this.upgrade().map(|this| this.caches.lock().remove(&id));
            Ok(())
        };
        started.ctx.defer("archives", forget).await?;
        // A crash may have come between a summary and its tag.
        self.archive(&started.agent).await
    }

    /// Archives and tags the newest summary, unless that has been done.
    async fn archive(&self, agent: &Agent) -> Result<()> {
        let mut cache = self.cache(agent).lock_owned().await;
        let Some((number, seq)) = cache.refresh().await? else { return Ok(()) };
        let surface = agent.session.surface().await?;
        let Some(summary) = surface.iter().find(|node| node.seq == seq) else { return Ok(()) };
        let archive = cache.store(number).await?;
        let Some(call) = self.call_for(agent).await? else { return Ok(()) };
        let workspace = agent.session.header().await?.cwd;
        let text = tag::text(number, &archive, &workspace, call);
        agent.session.append(tag::entry(number, summary, text)?).await?;
        // The next step does not wait for this. If it fails, the first search tries again.
        let indexing = async move {
            drop(cache.index_one(number, archive).await);
            Ok(())
        };
        self.ctx.spawn("word index", indexing).await.map(drop)
    }

    async fn run(self: Arc<Self>, call: Call) -> Result<Output> {
        let cache = self.cache(&call.agent);
        // What a direct call returns goes straight into the context.
        let max_bytes = if call.is_direct { MAX_BYTES * 9 / 10 } else { usize::MAX };
        let mut cache = call.cancel.run(cache.lock()).await?;
        let page = call.cancel.run(search::find(&mut cache, call.parse()?, max_bytes)).await??;
        Ok(Output::of(&page)?.with_text(call.is_direct.then(|| page.to_string())))
    }

    /// How this agent's model writes a call of the tool, unless it is hidden.
    async fn call_for(&self, agent: &Agent) -> Result<Option<&'static str>> {
        if self.tools.wire(&agent.scope).await?.iter().any(|tool| tool.name == NAME) {
            return Ok(Some(NAME));
        }
        let is_listed = self.tools.list(&agent.scope).await?.iter().any(|spec| spec.name == NAME);
        Ok(is_listed.then_some("await recall"))
    }

    fn cache(&self, agent: &Agent) -> Arc<tokio::sync::Mutex<ArchiveCache>> {
        let new = || {
            let trunks = trunk::Trunks::new(&agent.folder, self.max_archive_bytes);
            let ctx = self.ctx.within(&agent.scope);
            Arc::new(ArchiveCache::new(ctx, agent, trunks, self.memory.clone()).into())
        };
        self.caches.lock().entry(agent.id.clone()).or_insert_with(new).clone()
    }
}
