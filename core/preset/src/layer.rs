//! One file of a preset, with its keys checked.

use std::collections::HashMap;

use dashr_sdk::Result;
use indexmap::IndexMap;

use crate::node::{Entry, Node, Shape};
use crate::origin::{Origin, suggest};

const PRESET_KEYS: [&str; 4] = ["name", "description", "extends", "plugins"];
const ROW_KEYS: [&str; 6] = ["id", "plugin", "config", "disabled", "isolate", "plugins"];

pub(crate) struct Layer {
    pub name: Option<Word>,
    pub description: Option<Word>,
    pub extends: Option<Word>,
    /// A group comes before its members.
    pub rows: Vec<Draft>,
}

/// A text and its origin.
#[derive(Clone, Debug)]
pub(crate) struct Word {
    pub text: String,
    pub origin: Origin,
}

/// A row or a group as it is written, with nothing filled in.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub id: Word,
    /// The id of the group that it is in.
    pub group: Option<String>,
    pub plugin: Option<Word>,
    pub config: Option<Node>,
    pub disabled: Option<Node>,
    pub isolate: Option<Vec<Word>>,
    pub is_group: bool,
}

impl Layer {
    pub fn read(document: Node) -> Result<Self> {
        let origin = document.origin.clone();
        let is_complete = ["extends", "plugins"].iter().any(|key| document.entry(key).is_some());
        let incomplete =
            || origin.error("a preset needs `extends` or `plugins`; try `extends: rlm`");
        if !matches!(document.shape, Shape::Map(_)) {
            return Err(incomplete());
        }
        let mut fields = Fields::of(document, "a preset", &PRESET_KEYS)?;
        if !is_complete {
            return Err(incomplete());
        }
        if let Some(entry) = fields.0.get("extends").filter(|entry| entry.node.is_null()) {
            return Err(entry.key.error("`extends` is empty; give a preset's name or a path"));
        }
        let mut layer = Self {
            name: fields.word("name")?,
            description: fields.word("description")?,
            extends: fields.word("extends")?,
            rows: Vec::new(),
        };
        layer.read_rows(fields.list("plugins")?, None)?;
        layer.refuse_duplicates()?;
        Ok(layer)
    }

    fn read_rows(&mut self, rows: Option<Vec<Node>>, group: Option<&str>) -> Result<()> {
        for row in rows.into_iter().flatten() {
            let origin = row.origin.clone();
            if let Some(id) = row.as_text() {
                return Err(origin.error(format!("a row is a mapping; write `- id: {id}`")));
            }
            let mut fields = Fields::of(row, "a row", &ROW_KEYS)?;
            let id = fields.word("id")?.ok_or_else(|| origin.error("this row needs an `id`"))?;
            let is_plain = |it: char| it.is_alphanumeric() || matches!(it, '-' | '_');
            if id.text.is_empty() || !id.text.chars().all(is_plain) {
                return Err(id.origin.error("an id is made of letters, digits, `-` and `_`"));
            }
            let is_group = fields.0.contains_key("plugins") || fields.0.contains_key("isolate");
            let (members, isolate) = (fields.list("plugins")?, fields.list("isolate")?);
            let service = |node| word(node, "a service's name");
            let config = fields.take("config");
            if let Some(config) = config.as_ref().filter(|it| !matches!(it.shape, Shape::Map(_))) {
                return Err(config.origin.error("`config` must be a mapping of keys to values"));
            }
            self.rows.push(Draft {
                id: id.clone(),
                group: group.map(str::to_owned),
                plugin: fields.word("plugin")?,
                config,
                disabled: fields.take("disabled"),
                isolate: isolate.map(|it| it.into_iter().map(service).collect()).transpose()?,
                is_group,
            });
            self.read_rows(members, Some(&id.text))?;
        }
        Ok(())
    }

    fn refuse_duplicates(&self) -> Result<()> {
        let mut seen = HashMap::new();
        for Draft { id, .. } in &self.rows {
            if let Some(first) = seen.insert(&id.text, &id.origin) {
                let id_text = &id.text;
                return Err(id.origin.error(format!(
                    "the id `{id_text}` is already used at {first}; join the two rows, or give one \
                     another id and `plugin: {id_text}`"
                )));
            }
        }
        Ok(())
    }
}

struct Fields(IndexMap<String, Entry>);

impl Fields {
    fn of(node: Node, what: &str, known: &[&str]) -> Result<Self> {
        let Shape::Map(entries) = node.shape else {
            let keys = known.join(", ");
            return Err(node.origin.error(format!("{what} must be a mapping, with keys: {keys}")));
        };
        if let Some((key, entry)) = entries.iter().find(|(key, _)| !known.contains(&key.as_str())) {
            let hint = suggest(key, known.iter().copied());
            return Err(entry.key.error(format!("{what} has no key `{key}`; {hint}")));
        }
        Ok(Self(entries))
    }

    /// A key with nothing after it counts as absent.
    fn take(&mut self, key: &str) -> Option<Node> {
        self.0.swap_remove(key).map(|entry| entry.node).filter(|node| !node.is_null())
    }

    fn word(&mut self, key: &str) -> Result<Option<Word>> {
        self.take(key).map(|node| word(node, &format!("`{key}`"))).transpose()
    }

    fn list(&mut self, key: &str) -> Result<Option<Vec<Node>>> {
        let items = |node: Node| match node.shape {
            Shape::List(items) => Ok(items),
            _ => {
                Err(node.origin.error(format!("`{key}` must be a list; start each item with `-`")))
            }
        };
        self.take(key).map(items).transpose()
    }
}

fn word(node: Node, what: &str) -> Result<Word> {
    match (node.as_text(), &node.shape) {
        (Some(text), _) => Ok(Word { text: text.into(), origin: node.origin.clone() }),
        (_, Shape::Scalar(_)) => {
            Err(node.origin.error(format!("{what} must be text; put it in quotes")))
        }
        _ => Err(node.origin.error(format!("{what} must be one piece of text"))),
    }
}
