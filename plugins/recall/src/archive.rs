//! What one summary replaced, read from the log.

use std::collections::HashSet;

use dashr_sdk::agents::records::{AssistantMessage, CallResult};
use dashr_sdk::compaction::{Summarised, transcribe};
use dashr_sdk::message::{Message, Role};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Logged, Query, Record, Session};
use dashr_sdk::text;
use dashr_sdk::tools::{FileOp, NestedCall};

pub const CHANGED: &str = "changed ";
pub const READ: &str = "read ";
/// A cell can make many thousands of calls, so their events are read a batch at a time.
const BATCH: usize = 1_000;
const MAX_CALL: usize = 200;

/// The messages in their order on the surface, then the files.
#[derive(Default)]
pub struct Archive {
    pub items: Vec<Item>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub seq: u64,
    pub bucket: Bucket,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Bucket {
    UserRequests,
    AssistantResponses,
    ToolResults,
    FileOps,
    // A trunk has these among the tool results.
    Summaries,
}

impl Archive {
    pub fn new(mut items: Vec<Item>) -> Self {
        items.iter_mut().for_each(|item| item.text.shrink_to_fit());
        Self { items }
    }

    /// The originals of these nodes.
    pub async fn of_nodes(session: &dyn Session, nodes: &[u64]) -> Result<Self> {
        Ok(Self::new(originals(session, nodes).await?.iter().filter_map(Item::of).collect()))
    }

    /// The originals of these nodes, and the files touched since the nodes of the archive before.
    pub async fn of_span(session: &dyn Session, nodes: &[u64], before: &[u64]) -> Result<Self> {
        let end = |events: &[Logged]| {
            let messages = events.iter().filter(|event| event.entry.replaces.is_none());
            messages.map(|event| event.seq + 1).max().unwrap_or(0)
        };
        let from = end(&originals(session, before).await?);
        let events = originals(session, nodes).await?;
        let mut items: Vec<_> = events.iter().filter_map(Item::of).collect();
        items.extend(file_ops(session, from, end(&events)).await?);
        Ok(Self::new(items))
    }

    pub fn bytes(&self) -> usize {
        self.items.iter().map(|item| item.text.len() + size_of::<Item>()).sum()
    }

    pub fn messages(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.bucket != Bucket::FileOps)
    }

    pub fn bucket(&self, bucket: Bucket) -> impl DoubleEndedIterator<Item = &Item> {
        self.items.iter().filter(move |item| item.bucket == bucket)
    }
}

impl Item {
    /// Its bucket, given the seqs of all summaries.
    pub fn bucket_among(&self, summaries: &[u64]) -> Bucket {
        if summaries.binary_search(&self.seq).is_ok() { Bucket::Summaries } else { self.bucket }
    }

    pub fn of(event: &Logged) -> Option<Self> {
        let message = event.entry.message.as_deref()?;
        Some(Self { seq: event.seq, bucket: Bucket::of(message), text: transcribe(message) })
    }
}

impl Bucket {
    pub fn name(self) -> &'static str {
        match self {
            Self::UserRequests => "user_requests",
            Self::AssistantResponses => "assistant_responses",
            Self::ToolResults => "tool_results",
            Self::FileOps => "file_ops",
            Self::Summaries => "summaries",
        }
    }

    fn of(message: &Message) -> Self {
        match message.role {
            Role::Assistant => Self::AssistantResponses,
            Role::User if message.is_request() => Self::UserRequests,
            _ => Self::ToolResults,
        }
    }
}

/// The start of the call that the result at `seq` answers.
pub async fn call_behind(session: &dyn Session, seq: u64) -> Result<Option<String>> {
    let message = |events: Vec<Logged>| events.into_iter().next()?.entry.message;
    let result = message(session.read(Query::new().with_seqs(vec![seq])).await?);
    let Some(id) = result.and_then(|result| result.call_id.clone()) else { return Ok(None) };
    let latest = Query::of::<AssistantMessage>().with_before(seq).with_limit(1).with_newest(true);
    let reply = message(session.read(latest).await?);
    let call = reply.as_ref().and_then(|reply| reply.calls().find(|call| call.id == id));
    Ok(call.map(|call| text::headline(&format!("{}({})", call.name, call.arguments), MAX_CALL)))
}

/// The events behind these nodes. A pruned copy or a tagged summary leads back to what it copied.
async fn originals(session: &dyn Session, nodes: &[u64]) -> Result<Vec<Logged>> {
    let (mut found, mut wanted) = (Vec::new(), nodes.to_vec());
    while !wanted.is_empty() {
        for event in session.read(Query::new().with_seqs(std::mem::take(&mut wanted))).await? {
            let entry = &event.entry;
            if entry.replaces.is_some() && entry.kind != Summarised::TYPE {
                wanted.extend(entry.sources.iter().filter(|source| **source < event.seq));
            } else if entry.message.is_some() {
                found.push(event);
            }
        }
    }
    // A summary stands for all that is older, so it comes first.
    found.sort_by_key(|event| (event.entry.replaces.is_none(), event.seq));
    found.dedup_by_key(|event| event.seq);
    Ok(found)
}

/// An item for the first read and the first change of each file.
async fn file_ops(session: &dyn Session, mut from: u64, before: u64) -> Result<Vec<Item>> {
    let query = Query::new().with_types(vec![NestedCall::TYPE.into(), CallResult::TYPE.into()]);
    let query = query.with_before(before).with_limit(BATCH);
    let (mut items, mut listed) = (Vec::new(), HashSet::new());
    loop {
        let events = session.read(query.clone().with_from(from)).await?;
        for event in &events {
            from = event.seq + 1;
            for file in Vec::<FileOp>::deserialize(&event.entry.data["files"]).unwrap_or_default() {
                let text = format!("{}{}", if file.changed { CHANGED } else { READ }, file.path);
                if listed.insert(text.clone()) {
                    items.push(Item { seq: event.seq, bucket: Bucket::FileOps, text });
                }
            }
        }
        if events.len() < BATCH {
            return Ok(items);
        }
    }
}
