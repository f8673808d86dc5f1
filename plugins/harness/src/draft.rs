//! The rules of an edit. Edits are gathered here under a store's lock, then written as one change.

use std::collections::HashMap;

use dashr_sdk::harness::{Change, Edit, Entry, Kind, Reach};
use dashr_sdk::prelude::*;
use dashr_sdk::text::{clip, headline};
use sha2::{Digest, Sha256};

use crate::store::{Locked, Store};

const MAX_TITLE_CHARS: usize = 80;
const MAX_CONTENT_BYTES: usize = 64 * 1024;
/// A prompt note is in every request.
const MAX_NOTE_BYTES: usize = 8 * 1024;

pub struct Draft {
    pub scope: Reach,
    pub edits: Vec<Edit>,
    /// What the edits so far have made of each entry that they touch.
    touched: HashMap<String, Option<Entry>>,
    locked: Locked,
}

impl Draft {
    pub async fn open(store: &Store) -> Result<Self> {
        let (scope, locked) = (store.scope.clone(), store.lock().await?);
        Ok(Self { scope, edits: Vec::new(), touched: HashMap::new(), locked })
    }

    /// Adds an entry. If the very same one is there already, it returns that and changes nothing.
    pub fn create(&mut self, kind: Kind, title: Option<&str>, content: &str) -> Result<Entry> {
        if title.is_none() && is_named(&kind) {
            return Err(Code::InvalidArgs.error(format!("a {kind} needs a title, as its name")));
        }
        let title = headline(title.unwrap_or(content), MAX_TITLE_CHARS);
        // An id that comes from the content is the same when a session is replayed.
        let mut seed = format!("{kind}\0{title}\0{content}");
        let id = loop {
            let id = short_id(prefix(&self.scope), &seed);
            match self.get(&id) {
                None => break id,
                Some(it) if it.title == title && it.content == content => return Ok(it.clone()),
                Some(_) => seed.push('\0'),
            }
        };
        let entry = Entry::new(id, kind, self.scope.clone(), title, content, 1);
        self.check(&entry)?;
        self.record(None, Some(entry.clone()));
        Ok(entry)
    }

    pub fn update(
        &mut self,
        id: &str,
        title: Option<&str>,
        content: Option<&str>,
    ) -> Result<Entry> {
        if title.is_none() && content.is_none() {
            return Err(Code::InvalidArgs.error("an update needs a new title or new content"));
        }
        let before = self.get(id).ok_or_else(|| no_entry(id))?.clone();
        let mut after = before.clone();
        after.content = content.unwrap_or(&before.content).to_owned();
        // A title that was made from the content must not outlive it.
        let is_derived =
            !is_named(&before.kind) && before.title == headline(&before.content, MAX_TITLE_CHARS);
        let fallback = if is_derived { &after.content } else { &before.title };
        after.title = headline(title.unwrap_or(fallback), MAX_TITLE_CHARS);
        if after != before {
            after.version += 1;
            self.check(&after)?;
            self.record(Some(before), Some(after.clone()));
        }
        Ok(after)
    }

    pub fn delete(&mut self, id: &str) -> Result<Entry> {
        let before = self.get(id).ok_or_else(|| no_entry(id))?.clone();
        self.record(Some(before.clone()), None);
        Ok(before)
    }

    /// Makes the inverse of an earlier edit.
    pub fn undo(&mut self, edit: &Edit) -> Result<()> {
        let Some(entry) = edit.entry() else { return Ok(()) };
        let now = self.get(&entry.id).cloned();
        // Versions only rise, so an entry that a later rollback restored differs in nothing else.
        let words = |it: &Entry| (it.title.clone(), it.content.clone());
        if now.as_ref().map(words) != edit.after.as_ref().map(words) {
            return Err(Code::Failed.error(format!(
                "the {} \"{}\" ({}) has changed since; roll back the later change first",
                entry.kind, entry.title, entry.id
            )));
        }
        let mut restored = edit.before.clone();
        if let Some(restored) = &mut restored {
            restored.version = now.as_ref().unwrap_or(entry).version + 1;
            self.check(restored)?;
        }
        self.record(now, restored);
        Ok(())
    }

    pub fn get(&self, id: &str) -> Option<&Entry> {
        self.touched.get(id).map_or_else(|| self.locked.contents.get(id), Option::as_ref)
    }

    /// The entries of a kind, as the edits so far leave them.
    pub fn entries(&self, kind: &Kind) -> impl Iterator<Item = &Entry> {
        let stored = self.locked.contents.newest_first().map(|stored| &stored.entry);
        let untouched = stored.filter(|entry| !self.touched.contains_key(&entry.id));
        untouched.chain(self.touched.values().flatten()).filter(move |entry| entry.kind == *kind)
    }

    /// Writes the edits as this store's part of a change, and adds them to it.
    pub async fn commit(self, change: &mut Change) -> Result<()> {
        if !self.edits.is_empty() {
            let part = Change::new(&change.id, change.time, &change.cause, self.edits.clone());
            self.locked.commit(vec![part.with_agent(change.agent.clone())]).await?;
            change.edits.extend(self.edits);
        }
        Ok(())
    }

    fn record(&mut self, before: Option<Entry>, after: Option<Entry>) {
        let edit = Edit::new().with_before(before).with_after(after);
        self.touched.extend(edit.entry().map(|entry| (entry.id.clone(), edit.after.clone())));
        self.edits.push(edit);
    }

    fn check(&self, entry: &Entry) -> Result<()> {
        let Entry { id, kind, title, content, .. } = entry;
        if let Kind::Other(kind) = kind {
            return Err(
                Code::InvalidArgs.error(format!("`{}` is no kind of entry", clip(kind, 40)))
            );
        }
        if title.is_empty() || content.trim().is_empty() {
            return Err(Code::InvalidArgs.error("an entry's title and content must not be blank"));
        }
        let limit = if *kind == Kind::PromptNote { MAX_NOTE_BYTES } else { MAX_CONTENT_BYTES };
        if content.len() > limit {
            return Err(Code::TooLarge.error(format!(
                "a {kind} holds at most {limit} bytes, and this has {}; shorten it, or put the \
                 text in a file and name that",
                content.len()
            )));
        }
        let is_namesake = |it: &&Entry| it.id != *id && it.title.eq_ignore_ascii_case(title);
        match is_named(kind).then(|| self.entries(kind).find(is_namesake)).flatten() {
            Some(other) => Err(Code::InvalidArgs.error(format!(
                "this scope already has a {kind} named \"{title}\"; update {} instead",
                other.id
            ))),
            None => Ok(()),
        }
    }
}

/// The letter that the ids of a scope's entries begin with.
pub fn prefix(scope: &Reach) -> char {
    scope.to_string().chars().next().unwrap_or('x')
}

pub fn short_id(prefix: char, seed: &str) -> String {
    format!("{prefix}{}", &hex::encode(Sha256::digest(seed))[..7])
}

pub fn no_entry(id: &str) -> Error {
    Code::NotFound.error(format!(
        "no harness entry has the id `{}`; the action `list` gives the ids",
        clip(id, 40)
    ))
}

/// Whether entries of a kind are asked for by title.
fn is_named(kind: &Kind) -> bool {
    matches!(kind, Kind::Skill | Kind::Subagent)
}
