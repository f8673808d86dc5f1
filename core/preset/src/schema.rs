//! Questions about a config's schema, and the schema of a whole preset.

use dashr_sdk::Manifest;
use serde_json::{Value, json};

use crate::Catalog;

impl Catalog {
    /// JSON Schema for editors: the keys of a preset, and the config of each plugin.
    pub fn schema(&self) -> Value {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let rows = json!({ "type": "array", "items": { "$ref": "#/definitions/row" } });
        let names: Vec<_> = self.names().collect();
        let name = json!({ "anyOf": [{ "enum": names }, { "type": "string" }] });
        let configs: Vec<_> = self.manifests().map(config_rule).collect();
        json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "DASHR preset",
            "type": "object",
            "additionalProperties": false,
            "anyOf": [{ "required": ["extends"] }, { "required": ["plugins"] }],
            "properties": {
                "name": text("What the preset is called."),
                "description": text("One line for `dashr preset list`."),
                "extends": text("A preset's name, or a path relative to this file."),
                "plugins": rows,
            },
            "definitions": {
                "variable": { "type": "string", "pattern": "^\\$\\{[^}]+\\}$" },
                "row": {
                    "type": "object",
                    "additionalProperties": false,
                    "required": ["id"],
                    "properties": {
                        "id": name,
                        "plugin": name,
                        "config": { "type": "object", "description": "Merged key by key." },
                        "disabled": or_variable(json!({ "type": "boolean" })),
                        "isolate": {
                            "type": "array",
                            "items": { "type": "string" },
                            "description": "The services that are private inside this group.",
                        },
                        "plugins": rows,
                    },
                    "allOf": configs,
                },
            },
        })
    }
}

/// A schema and each of its alternatives.
pub(crate) fn branches(schema: &Value) -> Vec<&Value> {
    let nested = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|it| schema[it].as_array());
    std::iter::once(schema).chain(nested.flatten().flat_map(branches)).collect()
}

/// The types that a schema admits, or none if it does not say.
pub(crate) fn types(schema: &Value) -> Vec<&str> {
    let named = branches(schema).into_iter().flat_map(|branch| match &branch["type"] {
        Value::Array(types) => types.as_slice(),
        one => std::slice::from_ref(one),
    });
    named.filter_map(Value::as_str).collect()
}

/// The only values that a schema admits, or none if it does not list them.
pub(crate) fn choices(schema: &Value) -> Vec<&str> {
    let listed = branches(schema).into_iter().flat_map(|branch| {
        branch["enum"].as_array().into_iter().flatten().chain(branch.get("const"))
    });
    listed.filter_map(Value::as_str).collect()
}

pub(crate) fn keys(schema: &Value) -> Vec<&str> {
    let properties = branches(schema).into_iter().filter_map(|it| it["properties"].as_object());
    properties.flat_map(|it| it.keys().map(String::as_str)).collect()
}

pub(crate) fn of_key<'a>(schema: &'a Value, key: &str) -> &'a Value {
    let branches = branches(schema);
    let named = branches.iter().find_map(|branch| branch["properties"].get(key));
    let other = || branches.iter().find_map(|branch| branch.get("additionalProperties"));
    named.or_else(other).unwrap_or(&Value::Null)
}

pub(crate) fn of_items(schema: &Value) -> &Value {
    branches(schema).into_iter().find_map(|branch| branch.get("items")).unwrap_or(&Value::Null)
}

fn config_rule(manifest: &Manifest) -> Value {
    let names =
        |key: &str| json!({ "required": [key], "properties": { key: { "const": manifest.name } } });
    let by_id = json!({ "allOf": [names("id"), { "not": { "required": ["plugin"] } }] });
    json!({
        "if": { "anyOf": [names("plugin"), by_id] },
        "then": {
            "description": manifest.description,
            "properties": { "config": in_one_layer(manifest.config_schema.clone()) },
        },
    })
}

/// In one file a required key may be left to another layer, and any value may be a variable.
fn in_one_layer(schema: Value) -> Value {
    let Value::Object(mut schema) = schema else { return json!({}) };
    schema.shift_remove("required");
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(|it| it.values_mut()) {
        *property = or_variable(in_one_layer(property.take()));
    }
    schema.into()
}

fn or_variable(schema: Value) -> Value {
    let mut either = json!({ "anyOf": [schema, { "$ref": "#/definitions/variable" }] });
    if let Some(description) = schema.get("description") {
        either["description"] = description.clone();
    }
    either
}
