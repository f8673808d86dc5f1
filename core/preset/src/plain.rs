//! A shortcut past jsonschema, whose first use compiles the meta-schema and so costs more than all
//! the rest of a start. It only ever accepts: whatever it is unsure of goes to the real validator.

use serde_json::Value;

/// Whether the schema uses only the commonest keywords, and the value satisfies them.
pub(crate) fn is_plainly_valid(schema: &Value, value: &Value) -> bool {
    let Value::Object(keywords) = schema else { return *schema == Value::Bool(true) };
    keywords.iter().all(|(keyword, rule)| match keyword.as_str() {
        "description" | "default" | "title" | "examples" | "deprecated" => true,
        "type" => has_type(rule, value) || list(rule).any(|name| has_type(name, value)),
        "const" => rule == value,
        "enum" => list(rule).any(|choice| choice == value),
        "anyOf" => list(rule).any(|branch| is_plainly_valid(branch, value)),
        "oneOf" => is_one_choice(rule, value),
        "minimum" => {
            value.is_null() || small(value).zip(small(rule)).is_some_and(|it| it.0 >= it.1)
        }
        "maximum" => {
            value.is_null() || small(value).zip(small(rule)).is_some_and(|it| it.0 <= it.1)
        }
        "items" => list(value).all(|item| is_plainly_valid(rule, item)),
        "required" => list(rule).all(|key| key.as_str().and_then(|it| value.get(it)).is_some()),
        "properties" => entries(value)
            .all(|(key, value)| rule.get(key).is_none_or(|it| is_plainly_valid(it, value))),
        "additionalProperties" => entries(value).all(|(key, value)| {
            schema["properties"].get(key).is_some() || is_plainly_valid(rule, value)
        }),
        _ => false,
    })
}

fn has_type(name: &Value, value: &Value) -> bool {
    match name.as_str() {
        Some("null") => value.is_null(),
        Some("boolean") => value.is_boolean(),
        Some("integer") => value.is_i64() || value.is_u64(),
        Some("number") => value.is_number(),
        Some("string") => value.is_string(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        _ => false,
    }
}

/// An enum with documented variants is a `oneOf` of constants.
fn is_one_choice(branches: &Value, value: &Value) -> bool {
    let is_ruled_out = |branch: &&Value| {
        branch.get("const").is_some_and(|constant| constant.is_string() && constant != value)
    };
    let mut possible = list(branches).filter(|branch| !is_ruled_out(branch));
    possible.next().is_some_and(|only| is_plainly_valid(only, value)) && possible.next().is_none()
}

/// A number, if it is small enough for `f64` to compare exactly.
fn small(value: &Value) -> Option<f64> {
    value.as_f64().filter(|number| number.abs() < 1e15)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::json;

    use super::*;

    fn value(random: &mut Rng, depth: u8) -> Value {
        match random.u8(..if depth == 0 { 5 } else { 7 }) {
            0 => Value::Null,
            1 => json!(random.bool()),
            2 => json!(random.i8(-2..3)),
            3 => json!(f64::from(random.i8(-2..3)) / 2.0),
            4 => json!(random.choice(["a", "b"])),
            5 => json!([value(random, depth - 1)]),
            _ => json!({ ["a", "b"][random.usize(..2)]: value(random, depth - 1) }),
        }
    }

    fn schema(random: &mut Rng, depth: u8) -> Value {
        let types = ["null", "boolean", "integer", "number", "string", "array", "object"];
        let keyword = |random: &mut Rng| match random.u8(..if depth == 0 { 7 } else { 12 }) {
            0 => ("type", json!(random.choice(types))),
            1 => ("const", value(random, 0)),
            2 => ("enum", json!(["a", null])),
            3 => ("minimum", json!(random.i8(-1..2))),
            4 => ("maximum", json!(random.i8(-1..2))),
            5 => ("required", json!(["a"])),
            6 => ("minLength", json!(2)),
            7 => ("items", schema(random, depth - 1)),
            8 => ("properties", json!({ "a": schema(random, depth - 1) })),
            9 => ("additionalProperties", json!(random.bool())),
            10 => ("anyOf", json!([schema(random, depth - 1), schema(random, depth - 1)])),
            _ => ("oneOf", json!([schema(random, depth - 1), schema(random, depth - 1)])),
        };
        (0..random.u8(1..3)).map(|_| keyword(random)).collect()
    }

    #[test]
    fn it_accepts_nothing_that_the_real_validator_refuses() {
        let (mut random, mut accepted) = (Rng::with_seed(1), 0);
        for _ in 0..1000 {
            let schema = schema(&mut random, 2);
            let validator = jsonschema::validator_for(&schema).unwrap();
            for value in (0..20).map(|_| value(&mut random, 2)) {
                if is_plainly_valid(&schema, &value) {
                    assert!(validator.is_valid(&value), "{value} against {schema}");
                    accepted += 1;
                }
            }
        }
        assert!(accepted > 2000, "only {accepted} were accepted");
    }
}
