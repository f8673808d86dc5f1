//! `${NAME}` and `${NAME:-default}`. `$${` is a literal `${`.

use std::collections::BTreeMap;

use dashr_sdk::Result;
use dashr_sdk::text::nearest;
use serde_json::Value;

use crate::node::{Node, Shape};
use crate::schema;

/// What `${NAME}` stands for.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// The environment of this process.
    pub fn from_environment() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        std::env::vars_os().filter_map(text).collect()
    }

    /// A node's value. A text that is one variable is read as the type that the schema asks for.
    pub(crate) fn expand(&self, node: &Node, schema: &Value) -> Result<Value> {
        match &node.shape {
            Shape::Scalar(Value::String(text)) => {
                let expanded = self.substitute(text).map_err(|it| node.origin.error(it))?;
                let is_one_variable =
                    text.starts_with("${") && text.find('}') == Some(text.len() - 1);
                Ok(if is_one_variable { typed(expanded, schema) } else { expanded.into() })
            }
            Shape::Scalar(value) => Ok(value.clone()),
            Shape::List(items) => {
                items.iter().map(|item| self.expand(item, schema::of_items(schema))).collect()
            }
            Shape::Map(entries) => entries
                .iter()
                .filter(|(key, it)| {
                    !(it.node.is_null() && null_unsets(schema::of_key(schema, key)))
                })
                .map(|(key, it)| Ok((key, self.expand(&it.node, schema::of_key(schema, key))?)))
                .collect(),
        }
    }

    fn substitute(&self, text: &str) -> Result<String, String> {
        let (mut done, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                done.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (inside, after) = after
                .split_once('}')
                .ok_or("`${` is never closed; add `}`, or write `$${` for the text itself")?;
            done.extend([before, self.look_up(inside)?]);
            rest = after;
        }
        Ok(done + rest)
    }

    fn look_up<'a>(&'a self, inside: &'a str) -> Result<&'a str, String> {
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |it| (it.0, Some(it.1)));
        let is_name = !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || it == '_');
        if !is_name || inside.contains("${") {
            return Err(format!(
                "`${{{inside}}}` is neither `${{NAME}}` nor `${{NAME:-default}}`; write `$${{` for \
                 the text itself"
            ));
        }
        match (self.0.get(name), default) {
            (Some(value), Some(default)) if value.is_empty() => Ok(default),
            (Some(value), _) => Ok(value),
            (None, Some(default)) => Ok(default),
            (None, None) => {
                let similar = nearest(name, self.0.keys().map(String::as_str));
                let similar = similar.map(|it| format!(" (the nearest that is set is `{it}`)"));
                Err(format!(
                    "the variable `{name}` is not set{}; set it, or give a default, as in \
                     `${{{name}:-value}}`",
                    similar.unwrap_or_default()
                ))
            }
        }
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// The value whose expansion is `value`.
pub(crate) fn escape(value: Value) -> Value {
    match value {
        Value::String(text) => text.replace("${", "$${").into(),
        Value::Array(items) => items.into_iter().map(escape).collect(),
        Value::Object(entries) => entries.into_iter().map(|(key, it)| (key, escape(it))).collect(),
        other => other,
    }
}

/// A null takes back an inherited value, unless it is a value of that key or the key is unknown.
fn null_unsets(schema: &Value) -> bool {
    schema.is_object() && !schema::types(schema).contains(&"null")
}

/// Text that does not read as another type stays text, and validation then says what was expected.
fn typed(text: String, schema: &Value) -> Value {
    let types = schema::types(schema);
    if types.is_empty() || types.contains(&"string") {
        return text.into();
    }
    Node::parse("", &text).map_or_else(|_| text.into(), |node| node.to_value())
}
