use dashr_sdk::prelude::*;
use dashr_testbed::fuzz;

use crate::schema::fit;

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn needing(name: &str, kind: &str) -> Value {
    json!({"type": "object", "properties": {name: {"type": kind}}, "required": [name]})
}

fn cases() -> Vec<(&'static str, Value, Value)> {
    let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
    vec![
        ("no properties", json!({"type": "object", "$schema": "x"}), object(json!({}))),
        ("no schema", json!(true), object(json!({}))),
        (
            "a union",
            json!({"oneOf": [needing("id", "number"), needing("id", "string"), needing("a", "string")], "not": {}}),
            object(json!({"id": {"anyOf": [number, text]}, "a": text})),
        ),
        ("an intersection", json!({"allOf": [needing("a", "string")]}), needing("a", "string")),
        (
            "a reference in a circle",
            json!({"$ref": "#/x", "x": {"properties": {"a": text}, "anyOf": [{"$ref": "#/x"}, {"$ref": "#"}]}}),
            object(json!({"a": text})),
        ),
        (
            "lists of types",
            json!({"properties": {"a": {"type": ["string", "null"], "enum": ["x", null]}, "b": {"type": ["string", "number"]}}}),
            object(json!({"a": {"type": "string", "enum": ["x"]}, "b": {"anyOf": [text, number]}})),
        ),
        (
            "old drafts",
            json!({"required": ["gone"], "properties": {"required": {"type": "number", "required": true, "exclusiveMinimum": true}}}),
            object(json!({"required": number})),
        ),
        (
            "arrays",
            object(
                json!({"a": {"type": "array"}, "b": {"type": "array", "items": [text, number]}, "c": true}),
            ),
            object(
                json!({"a": {"type": "array", "items": {}}, "b": {"type": "array", "items": {"anyOf": [text, number]}}, "c": {}}),
            ),
        ),
    ]
}

#[test]
fn a_schema_becomes_a_plain_object() {
    for (name, original, expected) in cases() {
        assert_eq!(fit(&original, false), expected, "{name}");
    }
}

#[test]
fn a_property_that_anthropic_cannot_name_is_described() {
    let fitted = fit(&needing("$filter", "string"), true);
    assert_eq!((&fitted["properties"], fitted.get("required")), (&json!({}), None));
    assert!(fitted["description"].as_str().unwrap().contains("$filter"));
}

#[test]
fn a_damaged_schema_still_gives_a_plain_object() {
    for (seed, mut random) in fuzz::seeds(300) {
        let mut schemas: Vec<_> = cases().into_iter().map(|case| case.1).collect();
        fuzz::values(&mut schemas, &mut random);
        for fitted in schemas.iter().map(|schema| fit(schema, random.bool())) {
            let is_union = ["anyOf", "oneOf", "allOf", "enum", "not"]
                .iter()
                .any(|it| fitted.get(it).is_some());
            assert!(
                fitted["type"] == "object" && fitted["properties"].is_object() && !is_union,
                "{seed}"
            );
        }
    }
}
