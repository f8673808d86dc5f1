//! The stores that one agent sees, as one.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use dashr_sdk::harness::{Change, Entry, Kind, Reach};
use dashr_sdk::prelude::*;
use dashr_sdk::search::rank;
use dashr_sdk::text::{clip, headline, inert};
use dashr_sdk::tools::Call;
use dashr_sdk::user::Notice;

use crate::draft::{self, Draft};
use crate::store::{Store, Stored};

/// The most edits of one change that are spelt out to the person.
const MAX_SHOWN_EDITS: usize = 12;

pub struct View {
    pub ctx: Context,
    /// From the narrowest scope to the widest, which is also the order in which they are locked.
    pub stores: Vec<Arc<Store>>,
    pub agent: Option<String>,
    /// Whether a change to the global scope needs approval in `workspace-write` too.
    pub guards_global: bool,
}

impl View {
    /// At most `limit` entries of a kind, or of any, newest first.
    pub async fn newest(&self, kind: Option<&Kind>, limit: usize) -> Result<Vec<Arc<Stored>>> {
        let mut entries = Vec::new();
        for store in &self.stores {
            let contents = store.read().await?;
            let wanted =
                contents.newest_first().filter(|it| kind.is_none_or(|kind| it.entry.kind == *kind));
            entries.extend(wanted.take(limit).cloned());
        }
        entries.sort_by_key(|stored| Reverse(stored.time));
        entries.truncate(limit);
        Ok(entries)
    }

    pub async fn all(&self, kind: Option<&Kind>) -> Result<Vec<Entry>> {
        let entries = self.newest(kind, usize::MAX).await?;
        Ok(entries.iter().map(|stored| stored.entry.clone()).collect())
    }

    /// The memories that share a word with a text, best first.
    pub async fn matching(&self, text: &str) -> Result<Vec<Arc<Stored>>> {
        let memories = self.newest(Some(&Kind::Memory), usize::MAX).await?;
        Ok(rank(text, memories.iter().map(|it| (it, it.terms()))).into_iter().cloned().collect())
    }

    pub fn store(&self, scope: &Reach) -> Result<&Store> {
        let store = self.stores.iter().find(|store| store.scope == *scope);
        store.map(Arc::as_ref).ok_or_else(|| {
            let scope = clip(&scope.to_string(), 40);
            Code::InvalidArgs
                .error(format!("`{scope}` is no scope; use session, project or global"))
        })
    }

    /// The store that an entry with this id would be in.
    pub fn store_of(&self, id: &str) -> Result<&Store> {
        let store = self.stores.iter().find(|store| id.starts_with(draft::prefix(&store.scope)));
        store.map(Arc::as_ref).ok_or_else(|| draft::no_entry(id))
    }

    /// Makes one change in one store.
    pub async fn edit<T>(
        &self,
        store: &Store,
        call: &Call,
        edit: impl FnOnce(&mut Draft) -> Result<T>,
    ) -> Result<T> {
        if store.scope == Reach::Global {
            self.approve_global(&call.agent, &call.arguments, call.cancel.clone()).await?;
        }
        let mut draft = Draft::open(store).await?;
        let outcome = edit(&mut draft)?;
        self.commit(vec![draft], &call.name).await?;
        Ok(outcome)
    }

    /// Locks the stores of these scopes.
    pub async fn drafts(&self, scopes: &[Reach]) -> Result<Vec<Draft>> {
        let mut drafts = Vec::new();
        for store in self.stores.iter().filter(|store| scopes.contains(&store.scope)) {
            drafts.push(Draft::open(store).await?);
        }
        Ok(drafts)
    }

    /// Writes drafts as one change, and shows it to the person.
    pub async fn commit(&self, drafts: Vec<Draft>, cause: &str) -> Result<Change> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let seed = (now, std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let id = draft::short_id('c', &format!("{seed:?}"));
        let mut change = Change::new(id, now.as_millis() as u64, cause, Vec::new())
            .with_agent(self.agent.clone());
        let mut outcome = Ok(());
        for draft in drafts {
            if outcome.is_ok() {
                outcome = draft.commit(&mut change).await;
            }
        }
        if !change.edits.is_empty() {
            self.ctx.emit(Notice::new(describe(&change))).await;
        }
        outcome.map(|()| change)
    }

    /// Every change, oldest first, with its parts in several stores joined.
    pub async fn history(&self) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for store in &self.stores {
            changes.extend(store.history().await?);
        }
        changes.sort_by_key(|change| change.time);
        let mut joined: Vec<Change> = Vec::new();
        for change in changes {
            let mut coeval = joined.iter_mut().rev().take_while(|it| it.time == change.time);
            match coeval.find(|it| it.id == change.id) {
                Some(first) => first.edits.extend(change.edits),
                None => joined.push(change),
            }
        }
        Ok(joined)
    }

    pub async fn rollback(&self, id: &str) -> Result<Change> {
        let change =
            self.history().await?.into_iter().rfind(|it| it.id == id).ok_or_else(|| {
                Code::NotFound.error(format!(
                    "no change has the id `{}`; `dashr harness history` gives the ids, and takes \
                 --session for those of an older session",
                    inert(&clip(id, 40))
                ))
            })?;
        let scope_of = |edit| dashr_sdk::harness::Edit::entry(edit).map(|it| it.scope.clone());
        let scopes: Vec<_> = change.edits.iter().filter_map(scope_of).collect();
        let mut drafts = self.drafts(&scopes).await?;
        for edit in change.edits.iter().rev() {
            if let Some(draft) =
                drafts.iter_mut().find(|it| scope_of(edit) == Some(it.scope.clone()))
            {
                draft.undo(edit).map_err(|error| error.context(format!("{id} stays")))?;
            }
        }
        self.commit(drafts, &format!("rollback {id}")).await
    }
}

fn describe(change: &Change) -> String {
    let mut lines = Vec::new();
    for edit in change.edits.iter().take(MAX_SHOWN_EDITS) {
        let Some(Entry { scope, kind, title, content, .. }) = edit.entry() else { continue };
        let content = headline(content, 200);
        let title = if content.starts_with(title.trim_end_matches('…')) {
            String::new()
        } else {
            format!(" \"{title}\"")
        };
        lines.push(format!("{} a {scope} {kind}{title}: {content}", edit.verb()));
        lines.extend(edit.evidence.iter().map(|it| format!("  because: {}", headline(it, 200))));
    }
    if change.edits.len() > MAX_SHOWN_EDITS {
        lines.push(format!("and {} more", change.edits.len() - MAX_SHOWN_EDITS));
    }
    let gap = if lines.len() == 1 { " " } else { "\n  " };
    inert(&format!("harness change {}:{gap}{}", change.id, lines.join(gap)))
}
