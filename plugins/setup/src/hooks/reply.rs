//! What hooks answer, by their exit code and their output.

use dashr_sdk::prelude::*;
use dashr_sdk::text::clip;
use serde_json::Map;

use super::process::Ended;

const MAX_CHARACTERS: usize = 10_000;

#[derive(Default)]
pub struct Reply {
    /// Why what is about to happen must not. After it has, this is feedback.
    pub block: Option<String>,
    /// Why the agent must stop.
    pub stop: Option<String>,
    /// Why the person must be asked.
    pub ask: Option<String>,
    /// Whether ask mode need not ask.
    pub allows: bool,
    pub input: Option<Map<String, Value>>,
    pub for_model: Vec<String>,
    pub for_person: Vec<String>,
}

impl Reply {
    pub fn read(event: &str, Ended { code, stdout, stderr }: Ended) -> Result<Self> {
        let clipped = |text: &str| clip(text, MAX_CHARACTERS);
        let reason = |text: Option<&str>| {
            clipped(text.filter(|it| !it.is_empty()).unwrap_or("it gave no reason"))
        };
        match code {
            Some(0) => {}
            Some(2) => return Ok(Self { block: Some(reason(Some(&stderr))), ..Self::default() }),
            code => {
                let ending =
                    code.map_or("a signal ended it".into(), |it| format!("it exited with {it}"));
                let last = stdout
                    .lines()
                    .chain(stderr.lines())
                    .last()
                    .map(|it| format!(": {}", clip(it, 300)));
                return Err(Code::Failed.error(ending + &last.unwrap_or_default()));
            }
        }
        let Ok(said @ Value::Object(_)) = serde_json::from_str(&stdout) else {
            let is_context =
                matches!(event, "SessionStart" | "UserPromptSubmit") && !stdout.is_empty();
            return Ok(Self {
                for_model: Vec::from_iter(is_context.then(|| clipped(&stdout))),
                ..Self::default()
            });
        };
        let own = &said["hookSpecificOutput"];
        let decision = own["permissionDecision"].as_str().or(said["decision"].as_str());
        // Many hooks explain a refusal only to the person, and the model would then try again.
        let reasons = [&own["permissionDecisionReason"], &said["reason"], &said["systemMessage"]];
        let why = || reason(reasons.iter().filter_map(|it| it.as_str()).find(|it| !it.is_empty()));
        let text =
            |value: &Value| Vec::from_iter(value.as_str().filter(|it| !it.is_empty()).map(clipped));
        Ok(Self {
            block: matches!(decision, Some("deny" | "block")).then(why),
            stop: (said["continue"] == false).then(|| reason(said["stopReason"].as_str())),
            ask: (decision == Some("ask")).then(why),
            allows: matches!(decision, Some("allow" | "approve")),
            input: own["updatedInput"].as_object().cloned(),
            for_model: text(&own["additionalContext"]),
            for_person: text(&said["systemMessage"]),
        })
    }

    pub fn join(mut self, other: Self) -> Self {
        self.for_model.extend(other.for_model);
        self.for_person.extend(other.for_person);
        Self {
            block: self.block.into_iter().chain(other.block).reduce(|a, b| format!("{a}\n{b}")),
            stop: self.stop.or(other.stop),
            ask: self.ask.or(other.ask),
            allows: self.allows || other.allows,
            input: other.input.or(self.input),
            ..self
        }
    }
}
