//! Why a model stopped. Only the good reasons are a success, so a new one is never taken for it.

use dashr_sdk::llm::{Advice, Problem};
use dashr_sdk::prelude::*;

use crate::api::text;

const STOP: &[&str] =
    &["stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"];
const CALLS: &[&str] = &["tool_calls", "tool_call", "tool_use", "function_call"];
const CUT: &[&str] = &[
    "incomplete",
    "length",
    "max_output_tokens",
    "max_tokens",
    "model_context_window_exceeded",
    "model_length",
];
/// These two are parts of a reason, as Gemini's is `function_call_filter: MALFORMED_FUNCTION_CALL`.
const PASSING: &[&str] = &[
    "abort",
    "error",
    "insufficient_system_resource",
    "malformed",
    "pause_turn",
    "schema_enforcement_failed",
    "unexpected_tool_call",
];
const DECLINED: &[&str] = &[
    "blocklist",
    "content_filter",
    "guardrail",
    "prohibited",
    "recitation",
    "refusal",
    "safety",
    "sensitive",
    "spii",
    "toxic",
];

#[derive(Default)]
pub enum Ending {
    #[default]
    Stop,
    /// For its calls to be run.
    Calls,
    /// At the limit of its output.
    Cut,
    Failed(Error),
}

impl Ending {
    /// From the finish reason of any API, and the provider's own words on it.
    pub fn of(reason: &Value, explanation: &str) -> Self {
        let known = text(reason).trim().to_lowercase();
        let mentions = |parts: &[&str]| parts.iter().any(|part| known.contains(part));
        let ended = format!("the reply ended with {reason}");
        match known.as_str() {
            known if STOP.contains(&known) => Self::Stop,
            known if CALLS.contains(&known) => Self::Calls,
            known if CUT.contains(&known) => Self::Cut,
            _ if mentions(DECLINED) => Self::Failed(declined(reason, explanation)),
            _ if mentions(PASSING) => Self::Failed(Code::Transient.error(ended)),
            _ => Self::Failed(Code::Failed.error(format!(
                "{ended}, which DASHR does not know as a good end, so it may be only a part"
            ))),
        }
    }
}

/// A refusal goes on for as long as the message that caused it is in the conversation.
fn declined(reason: &Value, explanation: &str) -> Error {
    let cause = format!("the model or its filter declined ({}) {explanation}", text(reason));
    let remedy = "take the message back with /rewind, or go on with another model";
    Advice::new(Problem::Declined, cause.trim(), remedy).attach(Code::Failed.error(cause.trim()))
}
