//! A row's config: expanded, and checked against its plugin's schema.

use dashr_sdk::{Error, Manifest, Result};
use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::{Value, json};

use crate::layer::Draft;
use crate::node::Node;
use crate::origin::suggest;
use crate::plain::is_plainly_valid;
use crate::{Variables, schema};

pub(crate) fn resolve(row: &Draft, manifest: &Manifest, variables: &Variables) -> Result<Value> {
    let schema = &manifest.config_schema;
    let empty = Node::from_value(&json!({}), &row.id.origin);
    let written = row.config.as_ref().unwrap_or(&empty);
    let config = variables.expand(written, schema)?;
    if schema.is_null() || is_plainly_valid(schema, &config) {
        return Ok(config);
    }
    let validator = jsonschema::validator_for(schema).map_err(|error| {
        let name = &manifest.name;
        row.id
            .origin
            .error(format!("`{name}` has a broken config schema ({error}); tell its author"))
    })?;
    // A mistyped key also leaves a required one missing, and the first is the better thing to say.
    let is_unknown_key =
        |it: &ValidationError| matches!(it.kind(), Kind::AdditionalProperties { .. });
    let first = validator.iter_errors(&config).min_by_key(|error| !is_unknown_key(error));
    let mistake = first.map(|error| explain(&error, &row.id.text, written, schema));
    mistake.map_or(Ok(config), Err)
}

/// The value itself is never quoted, since a variable may have put a secret in it.
fn explain(error: &ValidationError<'_>, id: &str, config: &Node, root: &Value) -> Error {
    if let Some(inner) = within_alternative(error) {
        return explain(inner, id, config, root);
    }
    let (mut path, mut node, mut rules) = (id.to_owned(), config, root);
    for step in error.instance_path().segments().map(|step| step.to_string()) {
        let is_key = node.entry(&step).is_some();
        rules = if is_key { schema::of_key(rules, &step) } else { schema::of_items(rules) };
        node = node.child(&step).unwrap_or(node);
        path = format!("{path}.{step}");
    }
    let unknown_key = |key: &str| {
        let origin = node.entry(key).map_or(&node.origin, |entry| &entry.key);
        origin.error(format!(
            "`{path}` has no config key `{key}`; {}",
            suggest(key, schema::keys(rules))
        ))
    };
    let choices = schema::choices(rules);
    let problem = match (error.kind(), error.instance().as_ref()) {
        (
            Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected },
            _,
        ) => {
            return unknown_key(unexpected.first().map_or("", String::as_str));
        }
        (Kind::Required { property }, _) => format!("needs the config key {property}"),
        (_, value) if !choices.is_empty() => {
            format!("cannot have this value; {}", suggest(value.as_str().unwrap_or(""), choices))
        }
        (Kind::Type { .. } | Kind::AnyOf { .. }, value) => wrong_type(rules, value),
        (Kind::Minimum { limit }, _) => format!("must be at least {limit}"),
        (Kind::Maximum { limit }, _) => format!("must be at most {limit}"),
        _ => format!("is not valid: {}", error.masked_with("it")),
    };
    node.origin.error(format!("`{path}` {problem}"))
}

/// The error of the one alternative that has the value's type, as the inside of an `Option` has.
fn within_alternative<'a>(error: &'a ValidationError<'_>) -> Option<&'a ValidationError<'static>> {
    let (Kind::AnyOf { context } | Kind::OneOfNotValid { context }) = error.kind() else {
        return None;
    };
    let is_other_type = |inner: &ValidationError| {
        matches!(inner.kind(), Kind::Type { .. }) && inner.instance_path() == error.instance_path()
    };
    let fitting = context.iter().filter(|errors| !errors.iter().any(is_other_type));
    fitting.min_by_key(|errors| errors.len())?.first()
}

fn wrong_type(rules: &Value, value: &Value) -> String {
    let types = schema::types(rules);
    let mut names: Vec<_> = types.iter().filter_map(|name| describe(name)).collect();
    names.dedup();
    let hint = match value {
        Value::Null => ", and it is empty",
        Value::Bool(_) | Value::Number(_) if types.contains(&"string") => "; put it in quotes",
        _ if types.contains(&"array") => "; write it as [first, second]",
        _ => "",
    };
    if names.is_empty() {
        return "has the wrong type".into();
    }
    format!("must be {}{hint}", names.join(" or "))
}

fn describe(json_type: &str) -> Option<&'static str> {
    match json_type {
        "boolean" => Some("`true` or `false`"),
        "integer" => Some("a whole number"),
        "number" => Some("a number"),
        "string" => Some("text"),
        "array" => Some("a list"),
        "object" => Some("a mapping"),
        _ => None,
    }
}
