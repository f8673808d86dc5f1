//! An agent whose log is in memory.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use camino::Utf8PathBuf;

use crate::agents::Agent;
use crate::sessions::{Entry, Header, Logged, Node, Query, Session};
use crate::{Code, Handle, Result, Scope, async_trait};

const ID: &str = "bench";

#[derive(Default)]
struct Log(Mutex<Vec<Logged>>);

pub(super) fn agent() -> Agent {
    let session = Handle::<dyn Session>::new(Arc::new(Log::default()));
    Agent::new(ID, Scope::default().child(ID), session, folder())
}

/// The bench does not create it.
fn folder() -> Utf8PathBuf {
    format!("{}/dashr-bench-{}", std::env::temp_dir().display(), std::process::id()).into()
}

impl Log {
    fn events(&self) -> MutexGuard<'_, Vec<Logged>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Session for Log {
    async fn header(&self) -> Result<Header> {
        Ok(Header::new(1, ID, ".", 0))
    }

    async fn folder(&self) -> Result<Utf8PathBuf> {
        Ok(folder())
    }

    async fn append(&self, entry: Entry) -> Result<u64> {
        if entry.replaces.is_some() {
            return Err(
                Code::Unavailable.error("the bench cannot replace a span; use a smoke scenario")
            );
        }
        let mut events = self.events();
        let seq = events.len() as u64;
        events.push(Logged::new(seq, 0, entry));
        Ok(seq)
    }

    async fn flush(&self) -> Result<()> {
        Ok(())
    }

    async fn surface(&self) -> Result<Vec<Node>> {
        let node = |event: &Logged| Some(Node::new(event.seq, event.entry.message.clone()?));
        Ok(self.events().iter().filter_map(node).collect())
    }

    async fn read(&self, query: Query) -> Result<Vec<Logged>> {
        let matches = |event: &&Logged| {
            (query.from..query.before.unwrap_or(u64::MAX)).contains(&event.seq)
                && query.seqs.as_ref().is_none_or(|seqs| seqs.contains(&event.seq))
                && (query.types.is_empty() || query.types.contains(&event.entry.kind))
        };
        let found: Vec<_> = self.events().iter().filter(matches).cloned().collect();
        let limit = query.limit.unwrap_or(usize::MAX);
        let skipped = if query.newest { found.len().saturating_sub(limit) } else { 0 };
        Ok(found.into_iter().skip(skipped).take(limit).collect())
    }
}
