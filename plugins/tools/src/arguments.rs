//! Checks a call's arguments against its tool's schema, in words that a model can act on.

use std::sync::OnceLock;

use dashr_sdk::prelude::*;
use dashr_sdk::text;
use dashr_sdk::tools::Spec;
use jsonschema::Validator;

use crate::mend;

/// The most faults that one message lists.
const MAX_FAULTS: usize = 3;
/// Other agents' tools take this, so models add it to any call.
const REMARK: &str = "description";

/// One tool's validator, which is compiled at its first call so that starting stays quick. A tool
/// whose schema does not compile has none, and judges its arguments itself.
#[derive(Default)]
pub struct Checker(OnceLock<Option<Validator>>);

impl Checker {
    /// Renames aliases, drops what stands for nothing, mends what is nearly right, and validates.
    pub fn prepare(&self, spec: &Spec, arguments: &mut Value) -> Result<()> {
        let Value::Object(given) = arguments else {
            return Err(invalid(spec, "the arguments must be a JSON object"));
        };
        for (alias, name) in &spec.aliases {
            if given.get(name).is_none_or(Value::is_null)
                && let Some(value) = given.remove(alias)
            {
                given.insert(name.clone(), value);
            }
        }
        given.retain(|name, value| is_meant(spec, name, value));
        mend::mend(&spec.parameters, arguments);
        let validator = self.0.get_or_init(|| compile(spec)).as_ref();
        let Some(validator) = validator.filter(|it| !it.is_valid(arguments)) else { return Ok(()) };
        let faults = validator.iter_errors(arguments).take(MAX_FAULTS).map(|fault| {
            let path = fault.instance_path().to_string();
            let value = text::clip(&fault.instance().to_string(), 60);
            match path.strip_prefix('/') {
                Some(path) => format!("`{path}`: {}", fault.masked_with(value)),
                None => fault.masked_with(value).to_string(),
            }
        });
        Err(invalid(spec, &faults.collect::<Vec<_>>().join("; ")))
    }
}

/// A null that the schema does not allow stands for an absent argument.
fn is_meant(spec: &Spec, name: &str, value: &Value) -> bool {
    let root = &spec.parameters;
    match root["properties"].get(name).or(root.get("additionalProperties")) {
        _ if is_required(spec, name) => true,
        Some(Value::Bool(false)) => !value.is_null() && name != REMARK,
        Some(schema) => !value.is_null() || mend::admits(root, schema, value),
        None => !value.is_null(),
    }
}

fn is_required(spec: &Spec, name: &str) -> bool {
    let required = spec.parameters["required"].as_array();
    required.is_some_and(|names| names.iter().any(|it| it == name))
        && !spec.tolerates_missing.iter().any(|it| it == name)
}

fn compile(spec: &Spec) -> Option<Validator> {
    let mut schema = spec.parameters.clone();
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| name.as_str().is_some_and(|name| is_required(spec, name)));
    }
    jsonschema::validator_for(&schema).ok()
}

fn invalid(spec: &Spec, fault: &str) -> Error {
    let names = spec.parameters["properties"].as_object().into_iter().flat_map(|it| it.keys());
    let signature: Vec<_> = names
        .map(|name| if is_required(spec, name) { name.clone() } else { format!("{name}?") })
        .collect();
    Code::InvalidArgs.error(format!(
        "{}. Call it as {}({})",
        text::clip(fault, 600),
        spec.name,
        signature.join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_mended_passed_on_or_refused() {
        let properties = json!({
            "n": {"type": "integer"},
            "on": {"type": "boolean"},
            "text": {"type": ["string", "null"]},
            "rows": {"type": "array", "items": {"$ref": "#/$defs/row"}},
            "either": {"anyOf": [{"type": "string"}, {"type": "array"}]},
        });
        let row = json!({"type": "object", "properties": {"depth": {"type": "number"}}});
        let schema =
            json!({"properties": properties, "additionalProperties": false, "$defs": {"row": row}});
        let cases = [
            // The columns are the name, the arguments, and what the tool gets if it is called.
            ("a number as text", json!({"n": " 30"}), Some(json!({"n": 30}))),
            ("a whole float", json!({"n": 30.0}), Some(json!({"n": 30}))),
            ("a fraction", json!({"n": "30.5"}), None),
            ("Python's word", json!({"on": "True"}), Some(json!({"on": true}))),
            (
                "a list as text",
                json!({"rows": r#"[{"depth": "1.5"}]"#}),
                Some(json!({"rows": [{"depth": 1.5}]})),
            ),
            (
                "text stays text",
                json!({"text": "30", "either": "[1]"}),
                Some(json!({"text": "30", "either": "[1]"})),
            ),
            (
                "only an allowed null stays",
                json!({"n": null, "text": null, "x": null}),
                Some(json!({"text": null})),
            ),
            ("a stray description", json!({"description": "Count"}), Some(json!({}))),
            ("a mistyped option", json!({"no": true}), None),
        ];
        let (spec, checker) = (Spec::new("f", "", schema), Checker::default());
        for (name, mut arguments, expected) in cases {
            let prepared = checker.prepare(&spec, &mut arguments);
            assert_eq!(prepared.ok().map(|()| arguments), expected, "{name}");
        }
    }

    #[test]
    fn a_schema_that_does_not_compile_refuses_nothing() {
        for property in [json!({"type": "integer", "required": true}), json!({"$ref": "#/nowhere"})]
        {
            let spec = Spec::new("f", "", json!({"properties": {"n": property}}));
            assert_eq!(Checker::default().prepare(&spec, &mut json!({"n": "many"})), Ok(()));
        }
    }
}
