//! The secret values that are known, and the two places that they are kept out of.

use std::collections::{BTreeMap, BTreeSet};

use dashr_sdk::credentials::split_url;
use dashr_sdk::message::Block;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Entry;

/// A shorter value is a placeholder for a local server, and may equal something harmless.
const SHORTEST: usize = 16;
const MASK: &str = "[a secret, hidden by DASHR]";

/// Each value, and how many holders have named it.
#[derive(Default)]
pub struct Secrets(BTreeMap<String, usize>);

/// An environment variable, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The secret parts of a config's value, such as a URL or `Bearer KEY`.
pub fn parts(value: &str) -> Vec<String> {
    let parts = match value.contains("://") {
        true => split_url(value).1,
        false => value.split_whitespace().last().into_iter().collect(),
    };
    parts.into_iter().map(str::to_owned).collect()
}

impl Secrets {
    pub fn add(&mut self, value: &str) {
        if value.len() >= SHORTEST {
            *self.0.entry(value.to_owned()).or_default() += 1;
        }
    }

    pub fn remove(&mut self, value: &str) {
        self.0.entry(value.to_owned()).and_modify(|holders| *holders -= 1);
        self.0.retain(|_, holders| *holders > 0);
    }

    /// These variables, and any other that holds a secret or one of their values.
    pub fn with_copies(&self, mut names: BTreeSet<String>) -> BTreeSet<String> {
        let mut named = Self::default();
        names.iter().filter_map(|name| variable(name)).for_each(|value| named.add(&value));
        for (name, value) in std::env::vars_os() {
            let value = value.to_string_lossy();
            if self.are_in(&value) || named.are_in(&value) {
                names.insert(name.to_string_lossy().into_owned());
            }
        }
        names
    }

    /// A message is copied only if it holds a secret.
    pub fn mask_entry(&self, entry: &mut Entry) {
        self.mask_value(&mut entry.data);
        let holds_one = |block: &Block| match block {
            Block::Text { text } | Block::Reasoning { text } => self.are_in(text),
            Block::ToolCall(call) => self.are_in(&call.arguments),
            _ => false,
        };
        let Some(message) = entry.message.as_mut().filter(|it| it.content.iter().any(holds_one))
        else {
            return;
        };
        for block in &mut Arc::make_mut(message).content {
            match block {
                Block::Text { text } | Block::Reasoning { text } => self.mask(text),
                Block::ToolCall(call) => self.mask(&mut call.arguments),
                _ => {}
            }
        }
    }

    fn mask_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.mask_value(it)),
            _ => {}
        }
    }

    fn mask(&self, text: &mut String) {
        // One secret may begin another, so the longer goes first.
        for secret in self.0.keys().rev() {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
            }
        }
    }

    fn are_in(&self, text: &str) -> bool {
        self.0.keys().any(|secret| text.contains(secret))
    }
}
