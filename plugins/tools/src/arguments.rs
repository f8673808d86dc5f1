//! Checks a call's arguments against its tool's schema, in words that a model can act on.

use std::sync::OnceLock;

use dashr_sdk::prelude::*;
use dashr_sdk::text;
use dashr_sdk::tools::Spec;
use jsonschema::Validator;

/// The most faults that one message lists.
const MAX_FAULTS: usize = 3;

/// One tool's validator, which is compiled at its first call so that starting stays quick.
#[derive(Default)]
pub struct Checker(OnceLock<Result<Validator>>);

impl Checker {
    /// Renames aliases, drops the nulls that stand for absent arguments, and validates the rest.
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
        given.retain(|name, value| !value.is_null() || is_required(spec, name));
        let validator = self.0.get_or_init(|| compile(spec)).as_ref().map_err(Error::clone)?;
        if validator.is_valid(arguments) {
            return Ok(());
        }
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

fn is_required(spec: &Spec, name: &str) -> bool {
    let required = spec.parameters["required"].as_array();
    required.is_some_and(|names| names.iter().any(|it| it == name))
        && !spec.tolerates_missing.iter().any(|it| it == name)
}

fn compile(spec: &Spec) -> Result<Validator> {
    let mut schema = spec.parameters.clone();
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| name.as_str().is_some_and(|name| is_required(spec, name)));
    }
    jsonschema::validator_for(&schema).map_err(|error| {
        Code::Failed
            .error(format!("the schema of `{}` is broken ({error}); tell its author", spec.name))
    })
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
