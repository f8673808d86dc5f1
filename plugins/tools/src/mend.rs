//! Mends arguments that are nearly right, wherever the schema leaves one thing that they can mean.

use dashr_sdk::prelude::*;

/// A schema may refer to itself.
const MAX_DEPTH: usize = 16;

/// Changes only what the schema's types refuse, such as `"30"` for a number.
pub fn mend(root: &Value, value: &mut Value) {
    mend_within(root, root, value, MAX_DEPTH);
}

/// Whether a part of a schema takes values of this one's type.
pub fn admits(root: &Value, schema: &Value, value: &Value) -> bool {
    alternatives(root, schema, MAX_DEPTH).iter().any(|schema| has_type_of(schema, value))
}

fn mend_within(root: &Value, schema: &Value, value: &mut Value, depth: usize) {
    if !admits(root, schema, value)
        && let Some(meant) = readings(value).find(|it| admits(root, schema, it))
    {
        *value = meant;
    }
    let mut fitting = alternatives(root, schema, depth);
    fitting.retain(|schema| has_type_of(schema, value));
    let ([schema], Some(depth)) = (&fitting[..], depth.checked_sub(1)) else { return };
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(|item| mend_within(root, &schema["items"], item, depth));
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                mend_within(root, &schema["properties"][name], field, depth);
            }
        }
        _ => {}
    }
}

/// What else a value may stand for: the JSON in a string, or a whole number.
fn readings(value: &Value) -> impl Iterator<Item = Value> + use<> {
    let parsed = value.as_str().and_then(|text| match text.trim() {
        "True" => Some(true.into()),
        "False" => Some(false.into()),
        text => text.parse::<Value>().ok().filter(|it| !it.is_string() && !it.is_null()),
    });
    let number = parsed.as_ref().unwrap_or(value).as_f64();
    let whole = number.filter(|it| *it == (*it as i64) as f64).map(|it| Value::from(it as i64));
    parsed.into_iter().chain(whole)
}

fn alternatives<'a>(root: &'a Value, schema: &'a Value, depth: usize) -> Vec<&'a Value> {
    let referred = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
    let options = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
    let inner: Vec<_> = referred.into_iter().chain(options.into_iter().flatten()).collect();
    if inner.is_empty() || depth == 0 || schema.get("type").is_some() {
        return vec![schema];
    }
    // Halving keeps a schema that branches into itself from taking for ever.
    inner.into_iter().flat_map(|schema| alternatives(root, schema, depth / 2)).collect()
}

fn has_type_of(schema: &Value, value: &Value) -> bool {
    let is_of = |kind: &Value| match (kind.as_str(), value) {
        (Some("integer"), Value::Number(number)) => !number.is_f64(),
        (Some("number"), Value::Number(_))
        | (Some("string"), Value::String(_))
        | (Some("boolean"), Value::Bool(_))
        | (Some("array"), Value::Array(_))
        | (Some("object"), Value::Object(_))
        | (Some("null"), Value::Null) => true,
        _ => false,
    };
    match (schema.get("const"), schema["enum"].as_array(), &schema["type"]) {
        (Some(only), ..) => only == value,
        (_, Some(choices), _) => choices.contains(value),
        (.., Value::Null) => true,
        (.., Value::Array(kinds)) => kinds.iter().any(is_of),
        (.., kind) => is_of(kind),
    }
}
