//! Scopes, and tables that are layered along them.

use std::collections::HashMap;
use std::sync::Arc;

use dashr_wire::{Code, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Context, Effect};

/// A chain of opaque keys, outermost first. The default is the global scope.
///
/// A scope decides who sees a registration. It is no security boundary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope(Arc<[String]>);

impl Scope {
    /// A scope directly inside this one.
    #[must_use]
    pub fn child(&self, key: &str) -> Self {
        Self(self.0.iter().cloned().chain([key.to_owned()]).collect())
    }

    /// Whether `other` is this scope or lies inside it.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }
}

/// Named entries that belong to the contexts that added them. The nearest scope's entry wins.
///
/// A service keeps its registrations in one, and so needs no teardown code.
pub struct Table<T> {
    kind: &'static str,
    entries: Arc<Mutex<HashMap<String, Vec<Entry<T>>>>>,
}

struct Entry<T> {
    scope: Scope,
    order: i32,
    row: String,
    value: T,
}

impl<T: Clone + Send + 'static> Table<T> {
    /// An empty table. `kind` is the word for one entry, in labels and errors.
    pub fn new(kind: &'static str) -> Self {
        Self { kind, entries: Arc::default() }
    }

    /// Adds an entry in the context's scope and at its order, until the context is disposed.
    pub async fn insert(&self, ctx: &Context, name: &str, value: T) -> Result<Effect> {
        let (kind, scope) = (self.kind, ctx.scope().clone());
        {
            let mut entries = self.entries.lock();
            let layers = entries.entry(name.to_owned()).or_default();
            if let Some(Entry { row, .. }) = layers.iter().find(|entry| entry.scope == scope) {
                return Err(Code::Duplicate.error(format!(
                    "the row `{row}` already has a {kind} named `{name}`; rename one, or disable that row"
                )));
            }
            layers.push(Entry {
                scope: scope.clone(),
                order: ctx.order(),
                row: ctx.row().to_owned(),
                value,
            });
        }
        let (entries, key) = (self.entries.clone(), name.to_owned());
        let remove = async move {
            let mut entries = entries.lock();
            let mut layers = entries.remove(&key).unwrap_or_default();
            layers.retain(|entry| entry.scope != scope);
            if !layers.is_empty() {
                entries.insert(key, layers);
            }
            Ok(())
        };
        ctx.defer(format!("{kind} {name}"), remove).await
    }

    /// The entry of this name that a scope sees.
    pub fn get(&self, scope: &Scope, name: &str) -> Option<T> {
        Some(nearest(self.entries.lock().get(name)?, scope)?.value.clone())
    }

    /// All that a scope sees, sorted by order, row id and name.
    pub fn visible(&self, scope: &Scope) -> Vec<T> {
        let entries = self.entries.lock();
        let mut visible: Vec<_> = entries
            .iter()
            .filter_map(|(name, layers)| Some((name, nearest(layers, scope)?)))
            .collect();
        visible.sort_by_key(|(name, entry)| (entry.order, &entry.row, *name));
        visible.into_iter().map(|(_, entry)| entry.value.clone()).collect()
    }
}

fn nearest<'a, T>(layers: &'a [Entry<T>], scope: &Scope) -> Option<&'a Entry<T>> {
    layers
        .iter()
        .filter(|entry| entry.scope.contains(scope))
        .max_by_key(|entry| entry.scope.0.len())
}
