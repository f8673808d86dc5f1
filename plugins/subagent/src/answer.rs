//! Answers that must be JSON of a given shape.

use dashr_sdk::prelude::*;
use dashr_sdk::text::clip;
use jsonschema::Validator;

/// How many more tries a model gets after its first answer.
pub const RETRIES: u32 = 2;

/// A compiled JSON Schema.
pub struct Shape {
    schema: Value,
    validator: Validator,
}

impl Shape {
    pub fn compile(schema: Option<Value>) -> Result<Option<Arc<Self>>> {
        let compile = |schema| {
            match jsonschema::validator_for(&schema) {
            Ok(validator) => Ok(Arc::new(Self { schema, validator })),
            Err(error) => Err(Code::InvalidArgs.error(format!(
                "`schema` is not a JSON Schema ({}, at #{}); one looks like {{\"type\": \"object\", \"properties\": {{\"n\": {{\"type\": \"integer\"}}}}}}",
                clip(&error.to_string(), 200),
                clip(error.instance_path().as_str(), 200)
            ))),
        }
        };
        schema.map(compile).transpose()
    }

    /// What the model is told at first.
    pub fn instruction(&self) -> String {
        format!("Your final answer must be only JSON that fits this schema: {}", self.schema)
    }

    /// What it is told after an answer that does not fit.
    pub fn correction(&self, fault: &str) -> String {
        format!("That answer cannot be used: {fault}. {}", self.instruction())
    }

    /// The value of an answer, or why it does not fit.
    pub fn check(&self, answer: &str) -> Result<Value, String> {
        let value: Value =
            unfenced(answer).parse().map_err(|error| format!("it is not JSON ({error})"))?;
        if let Err(fault) = self.validator.validate(&value) {
            let place = Some(fault.instance_path().to_string()).filter(|path| !path.is_empty());
            let place = place.map(|path| format!(" at {path}")).unwrap_or_default();
            return Err(format!("{}{place}", clip(&fault.to_string(), 300)));
        }
        Ok(value)
    }
}

/// The error of a call whose model has had all of its tries.
pub fn never_fitted(fault: &str, answer: &str) -> Error {
    Code::Failed.error(format!(
        "after {} tries the answer still does not fit the schema: {fault}. It was: {}",
        RETRIES + 1,
        clip(answer, 500)
    ))
}

/// Models put JSON in a code fence however they are asked not to.
fn unfenced(answer: &str) -> &str {
    let answer = answer.trim();
    let fenced = || answer.strip_suffix("```")?.split_once("```")?.1.split_once('\n');
    fenced().map_or(answer, |(_language, json)| json)
}
