//! Append-only logs, and the part of each that the model sees now.
//!
//! An event that carries a message is on the *surface*: at its end, or in place of the span that
//! it replaces. Nothing is ever rewritten, so any past request can be rebuilt.

use std::collections::BTreeMap;
use std::sync::Arc;

use camino::Utf8PathBuf;
use dashr_macros::{core_service as service, data};
use dashr_registry::{Context, Event};
use dashr_wire::{Callback, Handle, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::llm::Usage;
use crate::message::Message;

/// The store of sessions.
#[service("sessions")]
pub trait Sessions {
    /// Starts a session, which stays open until `ctx` is disposed.
    async fn create(&self, ctx: &Context, new: NewSession) -> Result<Handle<dyn Session>>;

    /// Opens a session until `ctx` is disposed, and closes what a crash left unfinished. It is
    /// refused if the session is in use or damaged.
    async fn open(&self, ctx: &Context, id: &str) -> Result<Handle<dyn Session>>;

    /// The session as it is now, for reading only. It may be in use.
    async fn view(&self, id: &str) -> Result<Handle<dyn Session>>;

    /// The header of the session with this id, or of the only root whose id starts with it.
    async fn find(&self, prefix: &str) -> Result<Header>;

    /// The children of a session, oldest first; or the roots, most recently used first.
    async fn list(&self, parent: Option<String>) -> Result<Vec<Summary>>;

    /// What only a session's whole log tells. This is quick, and the session may be in use.
    #[later]
    async fn about(&self, id: &str) -> Result<About>;

    /// The bytes that each root and its descendants take, by its id. A file that several share
    /// is divided among them.
    #[later]
    async fn sizes(&self) -> Result<BTreeMap<String, u64>>;

    /// Where a text may be, in any letter case and with any white space: in every session, or in
    /// one and its descendants. Roots come as in [`Self::list`], each before its descendants.
    #[later]
    async fn sift(&self, text: &str, within: Option<String>) -> Result<Vec<Candidates>>;

    /// Whether a launcher has the session open.
    #[later]
    async fn is_open(&self, id: &str) -> Result<bool>;

    /// Frees what only removed sessions used, and finishes any removal that was cut short.
    #[later]
    async fn sweep(&self) -> Result<()>;

    /// Deletes a session that is not in use, with its descendants.
    async fn remove(&self, id: &str) -> Result<()>;

    /// Stores a past that was recorded elsewhere as a new root, whole or not at all, and returns
    /// its id. A turn that it leaves open is closed as after a crash.
    async fn import(&self, past: Import) -> Result<String>;
}

/// One agent's log.
#[service("session")]
pub trait Session {
    /// What was fixed at its start.
    async fn header(&self) -> Result<Header>;

    /// Its private folder, for snapshots, archives and spilled output.
    async fn folder(&self) -> Result<Utf8PathBuf>;

    /// Writes an event and returns its `seq`. It survives the launcher's death at once, and a
    /// power cut after the next [`Self::flush`], which follows within a moment anyway.
    async fn append(&self, entry: Entry) -> Result<u64>;

    /// Makes all events durable. If this fails, the action that waited for it must not run.
    async fn flush(&self) -> Result<()>;

    /// The messages that the model sees now, in order.
    async fn surface(&self) -> Result<Vec<Node>>;

    /// Past events, in the order of the log.
    async fn read(&self, query: Query) -> Result<Vec<Logged>>;
}

/// The first line of a log.
#[data]
#[derive(PartialEq)]
pub struct Header {
    /// The version of the log's format.
    pub version: u32,
    /// The session's id, which is also its agent's.
    pub id: String,
    /// The workspace that it started in.
    pub cwd: Utf8PathBuf,
    /// When, in milliseconds since 1970.
    pub created: u64,
    /// The agent that started it.
    pub parent: Option<String>,
    /// How many ancestors it has.
    #[optional]
    pub depth: u32,
    /// A short name for people.
    #[optional]
    pub label: String,
    /// The session whose events it began with.
    pub forked_from: Option<String>,
    /// The git branch that a root started on.
    pub branch: Option<String>,
    /// For a root, the launcher's record of its preset.
    pub preset: Option<Value>,
}

/// How to start a session.
#[data]
#[derive(Default)]
pub struct NewSession {
    /// The agent that starts it.
    pub parent: Option<String>,
    /// A short name for people.
    #[optional]
    pub label: String,
    /// The past that it begins with.
    pub fork: Option<Fork>,
    /// For a root, the launcher's record of its preset. A fork keeps the original's by default.
    pub preset: Option<Value>,
}

/// A prefix of another session, copied with its seqs intact. A fork that is a root also gets the
/// original's folder and children.
#[data]
pub struct Fork {
    /// The id of the original.
    pub of: String,
    /// The first seq to leave out. By default everything is copied.
    pub before: Option<u64>,
    /// The result that the copy gives to each call that is still running in the original.
    pub open_call_result: Option<String>,
}

/// A past that another program recorded.
#[data]
pub struct Import {
    /// The workspace that it started in.
    pub cwd: Utf8PathBuf,
    /// When, in milliseconds since 1970.
    pub created: u64,
    /// Gives the next events, numbered from 0, and none at the end. It is given the new session's
    /// folder, for the files that they name.
    pub more: Callback<Utf8PathBuf, Vec<Logged>>,
}

/// Ends the events that a fork copied. What the original still owed is not the fork's to do.
#[data]
pub struct Forked {
    /// The id of the original.
    pub of: String,
}

impl Record for Forked {
    const TYPE: &'static str = "session/forked";
}

/// A session in a list.
#[data]
pub struct Summary {
    /// What was fixed at its start.
    pub header: Header,
    /// When it was last written to, in milliseconds since 1970.
    pub updated: u64,
    /// The start of its first request.
    #[optional]
    pub title: String,
    /// Why its log cannot be read, if that shows at its start. Of its header only the id and the
    /// parent are then known, and it counts as a session of every workspace.
    pub damage: Option<String>,
}

/// More of a session in a list.
#[data]
#[derive(Default)]
pub struct About {
    /// What the person calls it, if anything.
    #[optional]
    pub name: String,
    /// How many turns it has had.
    #[optional]
    pub turns: u64,
    /// What its own agent has spent, less what it was forked with.
    #[optional]
    pub usage: Usage,
}

/// The events of one session that a search must read.
#[data]
pub struct Candidates {
    /// The session's id.
    pub session: String,
    /// Their seqs. By default it must read all.
    pub seqs: Option<Vec<u64>>,
}

/// The person has given the session a name.
#[data]
pub struct Named {
    /// The name. An empty one takes the last away.
    pub name: String,
}

impl Record for Named {
    const TYPE: &'static str = "session/named";
}

/// The data of one type of event.
pub trait Record: Serialize + DeserializeOwned {
    /// The event's `type`, such as `turn/start`.
    const TYPE: &'static str;
}

/// An event before it is logged.
#[data]
#[derive(PartialEq)]
pub struct Entry {
    /// What kind of event it is.
    #[serde(rename = "type")]
    pub kind: String,
    /// The fields of its [`Record`].
    #[optional]
    pub data: Value,
    /// What it puts on the surface.
    pub message: Option<Arc<Message>>,
    /// The span of the surface that the message stands in for.
    pub replaces: Option<Span>,
    /// The earlier events that it derives from. The log adds each node that it replaces.
    #[optional]
    pub sources: Vec<u64>,
}

/// A run of the surface, from one node to another inclusive. The surface is not sorted by seq,
/// so `start` can exceed `end`.
#[data]
#[derive(Copy, PartialEq)]
pub struct Span {
    /// The seq of its first node.
    pub start: u64,
    /// The seq of its last node.
    pub end: u64,
}

/// An event in a log.
#[data]
#[derive(PartialEq)]
pub struct Logged {
    /// Its index in the log, from 0.
    pub seq: u64,
    /// When it happened, in milliseconds since 1970.
    pub time: u64,
    /// What happened.
    #[serde(flatten)]
    pub entry: Entry,
}

/// A message on the surface.
#[data]
#[derive(PartialEq)]
pub struct Node {
    /// The event that put it there.
    pub seq: u64,
    /// What the model sees.
    pub message: Arc<Message>,
}

/// Which events to read. Each condition that is set must hold.
#[data]
#[derive(Default)]
pub struct Query {
    /// Only from this seq on.
    #[optional]
    pub from: u64,
    /// Only before this seq.
    pub before: Option<u64>,
    /// Only these seqs.
    pub seqs: Option<Vec<u64>>,
    /// Only these types.
    #[optional]
    pub types: Vec<String>,
    /// At most this many: the oldest, unless `newest` is set.
    pub limit: Option<usize>,
    /// Whether `limit` keeps the newest.
    #[optional]
    pub newest: bool,
}

/// An event has been logged. Each session's are announced in order.
#[data]
pub struct Appended {
    /// The session's id.
    pub session: String,
    /// The event.
    pub event: Arc<Logged>,
}

impl Event for Appended {
    const NAME: &'static str = "sessions/appended";
    type Reply = ();
}

impl Entry {
    /// An event that holds this record.
    pub fn of<R: Record>(record: &R) -> Result<Self> {
        Ok(Self::new(R::TYPE).with_data(serde_json::to_value(record)?))
    }

    /// The event, with a message for the surface.
    #[must_use]
    pub fn showing(self, message: impl Into<Arc<Message>>) -> Self {
        self.with_message(message.into())
    }

    /// Its record, if it is of that type.
    pub fn record<R: Record>(&self) -> Option<R> {
        (self.kind == R::TYPE).then(|| R::deserialize(&self.data).ok())?
    }
}

impl Query {
    /// The events of one type.
    pub fn of<R: Record>() -> Self {
        Self::new().with_types(vec![R::TYPE.to_owned()])
    }
}

impl dyn Session {
    /// Logs a record that puts nothing on the surface.
    pub async fn log<R: Record + Sync>(&self, record: &R) -> Result<u64> {
        self.append(Entry::of(record)?).await
    }

    /// The newest record of a type.
    pub async fn last<R: Record>(&self) -> Result<Option<R>> {
        let newest = self.read(Query::of::<R>().with_limit(1).with_newest(true)).await?;
        Ok(newest.first().and_then(|event| event.entry.record()))
    }
}
