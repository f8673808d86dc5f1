//! A YAML value in which each part knows its origin.

use std::fmt;
use std::sync::Arc;

use dashr_sdk::Result;
use indexmap::IndexMap;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::origin::{Origin, Source};
use crate::yaml;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub origin: Origin,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Scalar(Value),
    List(Vec<Node>),
    Map(IndexMap<String, Entry>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// Where its key is.
    pub key: Origin,
    pub node: Node,
}

impl Node {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let source = yaml::source(name, text);
        Ok(Self::located(&source, yaml::parse_source(&source)?))
    }

    /// A value whose parts all have one origin.
    pub fn from_value(value: &Value, origin: &Origin) -> Self {
        let part = |value| Self::from_value(value, origin);
        let entry = |(key, value): (&String, _)| {
            (key.clone(), Entry { key: origin.clone(), node: part(value) })
        };
        let shape = match value {
            Value::Array(items) => Shape::List(items.iter().map(part).collect()),
            Value::Object(entries) => Shape::Map(entries.iter().map(entry).collect()),
            scalar => Shape::Scalar(scalar.clone()),
        };
        Self { origin: origin.clone(), shape }
    }

    pub fn to_value(&self) -> Value {
        match &self.shape {
            Shape::Scalar(value) => value.clone(),
            Shape::List(items) => items.iter().map(Self::to_value).collect(),
            Shape::Map(entries) => {
                entries.iter().map(|(key, entry)| (key.clone(), entry.node.to_value())).collect()
            }
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar(Value::Null))
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        match &self.shape {
            Shape::Map(entries) => entries.get(key),
            _ => None,
        }
    }

    /// The entry with this key, or the item with this index.
    pub fn child(&self, step: &str) -> Option<&Self> {
        match &self.shape {
            Shape::List(items) => items.get(step.parse::<usize>().ok()?),
            _ => self.entry(step).map(|entry| &entry.node),
        }
    }

    /// Maps merge key by key, at every depth. Anything else is replaced whole.
    pub fn merge(&mut self, later: Self) {
        match (&mut self.shape, later.shape) {
            (Shape::Map(entries), Shape::Map(changes)) => {
                for (key, change) in changes {
                    match entries.get_mut(&key) {
                        Some(entry) => {
                            entry.key = change.key;
                            entry.node.merge(change.node);
                        }
                        None => drop(entries.insert(key, change)),
                    }
                }
            }
            (_, shape) => self.shape = shape,
        }
        self.origin = later.origin;
    }

    fn located(source: &Arc<Source>, raw: Spanned<Raw>) -> Self {
        let part = |raw| Self::located(source, raw);
        let entry = |(key, raw): (Spanned<String>, _)| {
            (key.value, Entry { key: yaml::origin(source, key.defined), node: part(raw) })
        };
        let shape = match raw.value {
            Raw::Scalar(value) => Shape::Scalar(value),
            Raw::List(items) => Shape::List(items.into_iter().map(part).collect()),
            Raw::Map(entries) => Shape::Map(entries.into_iter().map(entry).collect()),
        };
        Self { origin: yaml::origin(source, raw.defined), shape }
    }
}

enum Raw {
    Scalar(Value),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("text, a number, a boolean, a list or a mapping")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(Value::Null))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Raw, E> {
        Ok(Raw::Scalar(value.into()))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Raw, E> {
        Ok(Raw::Scalar(value.into()))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Raw, E> {
        Ok(Raw::Scalar(value.into()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Raw, E> {
        Ok(Raw::Scalar(value.into()))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Raw, E> {
        Ok(Raw::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Raw, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Raw::Map)
    }
}
