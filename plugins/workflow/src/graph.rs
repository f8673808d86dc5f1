//! `workflow`: each step runs as soon as those that it needs are done.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Tool, Tools};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Map;

const MAX_STEPS: usize = 1000;

const DESCRIPTION: &str = "Runs a graph of child agents. `{{id}}` in a prompt is that step's output.\n\n\
    A step waits for those in its `needs` and those that its prompt names; independent steps overlap. A failure \
    skips only the steps that depend on it. A step with `schema` gives its checked value.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    steps: Vec<Step>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Step {
    id: String,
    prompt: String,
    needs: Option<Vec<String>>,
    #[schemars(with = "Option<Map<String, Value>>")]
    schema: Option<Value>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Outcome {
    results: Map<String, Value>,
    failed: Map<String, Value>,
}

/// A step that has not started, and the steps that it waits for.
struct Waiting<'a> {
    step: &'a Step,
    needs: BTreeSet<&'a str>,
}

pub fn tool(tools: Handle<dyn Tools>) -> Tool {
    Tool::typed("workflow", DESCRIPTION, tools, run)
}

async fn run(tools: Handle<dyn Tools>, Args { steps }: Args, call: Call) -> Result<Outcome> {
    let (tools, call) = (&*tools, &call);
    let mut waiting = plan(&steps)?;
    let mut outcome = Outcome::default();
    let mut running = FuturesUnordered::new();
    loop {
        // Each comes after those that it needs, so one pass carries a failure all the way down.
        waiting.retain(|Waiting { step, needs }| {
            if let Some(failed) = needs.iter().find(|id| outcome.failed.contains_key(**id)) {
                outcome
                    .failed
                    .insert(step.id.clone(), json!(format!("skipped, because `{failed}` failed")));
            } else if needs.iter().all(|id| outcome.results.contains_key(*id)) {
                let (step, prompt) = (*step, fill(&step.prompt, &outcome.results));
                running.push(async move {
                    (
                        step,
                        crate::ask_child(tools, call, &step.id, prompt, step.schema.as_ref()).await,
                    )
                });
            } else {
                return true;
            }
            false
        });
        match running.next().await {
            Some((step, Ok(answer))) => outcome.results.insert(step.id.clone(), answer),
            Some((step, Err(error))) => {
                outcome.failed.insert(step.id.clone(), json!(error.message))
            }
            None if call.cancel.is_cancelled() => return Err(Error::cancelled()),
            None => return Ok(outcome),
        };
    }
}

/// Checks the whole graph before any step starts, and sorts it.
fn plan(steps: &[Step]) -> Result<Vec<Waiting<'_>>> {
    let invalid = |message: String| Code::InvalidArgs.error(message + "; no step was started");
    if steps.len() > MAX_STEPS {
        return Err(Code::Limit.error(format!("a workflow has at most {MAX_STEPS} steps")));
    }
    let mut by_id = HashMap::new();
    for step in steps {
        if by_id.insert(step.id.as_str(), step).is_some() {
            return Err(invalid(format!("two steps have the id `{}`", step.id)));
        } else if step.prompt.trim().is_empty() {
            return Err(invalid(format!("the step `{}` has an empty prompt", step.id)));
        } else if let Some(Err(error)) = step.schema.as_ref().map(jsonschema::validator_for) {
            return Err(invalid(format!(
                "the schema of `{}` is not a JSON Schema ({error})",
                step.id
            )));
        }
    }
    let mut unsorted = Vec::new();
    for step in steps {
        let mut needs: BTreeSet<&str> = step.needs.iter().flatten().map(String::as_str).collect();
        if let Some(unknown) = needs.iter().find(|id| !by_id.contains_key(**id)) {
            return Err(invalid(format!(
                "the step `{}` needs `{unknown}`, which is no step's id",
                step.id
            )));
        }
        needs.extend(
            pieces(&step.prompt).filter_map(|(_, id)| id).filter(|id| by_id.contains_key(id)),
        );
        unsorted.push(Waiting { step, needs });
    }
    let (mut sorted, mut placed) = (Vec::new(), BTreeSet::new());
    while !unsorted.is_empty() {
        let ready: Vec<_> = unsorted.extract_if(.., |it| it.needs.is_subset(&placed)).collect();
        if ready.is_empty() {
            let stuck: Vec<_> = unsorted.iter().map(|it| it.step.id.as_str()).collect();
            return Err(invalid(format!(
                "a cycle keeps these steps waiting for ever: {}",
                stuck.join(", ")
            )));
        }
        placed.extend(ready.iter().map(|it| it.step.id.as_str()));
        sorted.extend(ready);
    }
    Ok(sorted)
}

/// Puts outputs in a prompt. Braces around anything else stay, as they may be the prompt's own.
fn fill(prompt: &str, results: &Map<String, Value>) -> String {
    let filled = pieces(prompt).map(|(text, id)| {
        id.and_then(|id| results.get(id)).map_or(text.to_owned(), crate::text_of)
    });
    filled.collect()
}

/// A prompt in pieces, each with the name inside it if it is `{{name}}`.
fn pieces(prompt: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    static PIECE: LazyLock<Option<regex::Regex>> =
        LazyLock::new(|| regex::Regex::new(r"\{\{([^{}]+)\}\}|\{|[^{]+").ok());
    let found = PIECE.iter().flat_map(move |piece| piece.captures_iter(prompt));
    found.map(|piece| (piece.get_match().as_str(), piece.get(1).map(|name| name.as_str().trim())))
}
