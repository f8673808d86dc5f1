//! A tool's schema in a form that every provider accepts, whoever wrote it.
//!
//! One schema that a provider dislikes fails the whole request. What is sent may allow more than
//! the original does, since calls are still checked against that.

use dashr_sdk::prelude::*;
use serde_json::Map;

type Schema = Map<String, Value>;

const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// The keywords whose value is a schema or a list of them, and those with a map of them.
const NESTED: [&str; 7] =
    ["items", "prefixItems", "additionalProperties", "not", "anyOf", "oneOf", "allOf"];
const NAMED: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const KEPT_AT_ROOT: [&str; 4] = ["description", "additionalProperties", "$defs", "definitions"];
/// References can go round in a circle.
const MAX_BRANCHES: usize = 256;

/// A plain object with `properties`. Anthropic also limits what a property may be called.
pub fn fit(original: &Value, needs_plain_names: bool) -> Value {
    let mut root = Schema::from_iter([("type".into(), json!("object"))]);
    let (mut properties, required) = gather(original, original, &mut { MAX_BRANCHES });
    root.extend(
        KEPT_AT_ROOT.iter().filter_map(|key| Some((key.to_string(), original.get(key)?.clone()))),
    );
    if needs_plain_names {
        describe_odd_names(&mut root, &mut properties);
    }
    root.insert("properties".into(), properties.into());
    root.insert("required".into(), required.into());
    let mut root = Value::Object(root);
    mend(&mut root);
    root
}

/// The properties of a schema and of all its branches, and those that every call needs.
fn gather(schema: &Value, root: &Value, budget: &mut usize) -> (Schema, Vec<Value>) {
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut required = schema["required"].as_array().cloned().unwrap_or_default();
    let target = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
    let branches = UNIONS.iter().flat_map(|union| {
        schema[union].as_array().into_iter().flatten().map(|it| (it, *union == "allOf"))
    });
    for (branch, always_holds) in target.map(|it| (it, true)).into_iter().chain(branches) {
        let Some(left) = budget.checked_sub(1) else { break };
        *budget = left;
        let (more, needed) = gather(branch, root, budget);
        required.extend(needed.into_iter().filter(|_| always_holds));
        for (name, property) in more {
            let known = properties.entry(name).or_insert_with(|| property.clone());
            if *known != property {
                *known = json!({ "anyOf": [known.take(), property] });
            }
        }
    }
    (properties, required)
}

/// Such a property is still offered, in words.
fn describe_odd_names(root: &mut Schema, properties: &mut Schema) {
    let is_plain = |name: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
        (1..=64).contains(&name.len()) && name.bytes().all(is_allowed)
    };
    let odd: Schema;
    (*properties, odd) = std::mem::take(properties).into_iter().partition(|it| is_plain(&it.0));
    if !odd.is_empty() {
        let before = root.get("description").and_then(Value::as_str).unwrap_or_default();
        let text = format!("{before} It also takes these properties: {}", Value::from(odd));
        root.insert("description".into(), text.trim().into());
        root.shift_remove("additionalProperties");
    }
}

fn mend(schema: &mut Value) {
    if !schema.is_object() {
        *schema = json!({});
    }
    let Value::Object(fields) = schema else { return };
    // Older drafts had flags where the current one has a list or a number.
    let is_outdated = |key: &str, value: &Value| match key {
        "required" | "enum" => value.as_array().is_none_or(Vec::is_empty),
        "exclusiveMinimum" | "exclusiveMaximum" => !value.is_number(),
        "type" => value == "any",
        _ => matches!(key, "$schema" | "id"),
    };
    fields.retain(|key, value| !is_outdated(key, value));
    if let Some(tuple) = fields.get_mut("items").filter(|items| items.is_array()) {
        *tuple = json!({ "anyOf": tuple.take() });
    }
    let kind = fields.get("type").cloned().unwrap_or_default();
    if kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&json!("array"))) {
        fields.entry("items").or_insert_with(|| json!({}));
    }
    mend_properties(fields);
    for (key, value) in fields.iter_mut() {
        match value {
            Value::Object(named) if NAMED.contains(&key.as_str()) => {
                named.values_mut().for_each(mend)
            }
            Value::Array(list) if NESTED.contains(&key.as_str()) => list.iter_mut().for_each(mend),
            Value::Bool(_) if key == "additionalProperties" => {}
            one if NESTED.contains(&key.as_str()) => mend(one),
            _ => {}
        }
    }
}

/// Gemini refuses a list of types, and a required name that is no property.
fn mend_properties(fields: &mut Schema) {
    let listed = fields.shift_remove("required").unwrap_or_default();
    let mut required = Vec::new();
    for (name, property) in
        fields.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten()
    {
        match listed.as_array().is_some_and(|all| all.iter().any(|it| it == name)) {
            true => required.push(name.clone()),
            false => drop_null(property),
        }
        if let Some(kinds) = property.get("type").and_then(Value::as_array).cloned()
            && let Value::Object(property) = property
        {
            property.shift_remove("type");
            let items = property.shift_remove("items");
            let branch = |kind| match (&items, kind == "array") {
                (Some(items), true) => json!({ "type": kind, "items": items }),
                _ => json!({ "type": kind }),
            };
            property.entry("anyOf").or_insert_with(|| kinds.into_iter().map(branch).collect());
        }
    }
    if !required.is_empty() {
        fields.insert("required".into(), required.into());
    }
}

/// An argument that can be left out need not be null as well.
fn drop_null(property: &mut Value) {
    let Some(Value::Array(kinds)) = property.get("type") else { return };
    if let [kind] = kinds.iter().filter(|kind| *kind != "null").collect::<Vec<_>>()[..] {
        property["type"] = kind.clone();
        if let Some(Value::Array(choices)) = property.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
    }
}
