use std::borrow::Cow;

use dashr_sdk::llm::WireTool;
use dashr_sdk::prelude::*;
use serde_json::Map;

use crate::api::Prompt;
use crate::facts::Thinking;
use crate::history::{Part, Said, Turn};
use crate::images::Piece;

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Item<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    tool: &'a WireTool,
    /// Strict is the default, and would make every argument required.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Content<'a>,
        /// The id, status and phase of the model's own message.
        #[serde(flatten)]
        identity: Option<&'a Map<String, Value>>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Content<'a>,
    },
    AdditionalTools {
        role: &'static str,
        tools: Vec<Tool<'a>>,
    },
    #[serde(untagged)]
    Verbatim(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<ContentPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentPart<'a> {
    InputText { text: Cow<'a, str> },
    InputImage { image_url: &'a str, detail: &'static str },
    OutputText { text: &'a str, annotations: [(); 0] },
}

pub fn write(prompt: &Prompt, turns: &[Turn]) -> serde_json::Result<Vec<u8>> {
    let mut input = Vec::with_capacity(prompt.messages.len());
    let mut tools: Vec<_> =
        prompt.preamble.tools.iter().map(|tool| Tool { tool, strict: false }).collect();
    if prompt.is_on_plan && !tools.is_empty() {
        input.push(Item::AdditionalTools { role: "developer", tools: std::mem::take(&mut tools) });
    }
    for turn in turns {
        match turn {
            Turn::User(message) => {
                let content = Content::of(prompt.pictures.pieces(message).collect());
                input.push(Item::Message { role: "user", content, identity: None });
            }
            Turn::Assistant(said) => {
                reply(said, &mut input);
                input.extend(said.calls().map(|(exchange, _)| Item::FunctionCallOutput {
                    call_id: &exchange.id,
                    output: Content::of(prompt.pictures.result(exchange)),
                }));
            }
        }
    }
    serde_json::to_vec(&Body {
        options: prompt.options(options(prompt)),
        tools,
        instructions: &prompt.preamble.system,
        input,
    })
}

fn options(prompt: &Prompt) -> Value {
    let mut options = json!({
        "model": prompt.model.name,
        "stream": true,
        "store": false,
        "max_output_tokens": (!prompt.is_on_plan).then_some(prompt.max_output_tokens),
        "prompt_cache_key": prompt.session,
    });
    if prompt.thinking != Thinking::Never {
        options["include"] = json!(["reasoning.encrypted_content"]);
        options["reasoning"] = match prompt.model.effort.as_deref() {
            None => Value::Null,
            Some("none") => json!({"effort": "none"}),
            Some(effort) => json!({"effort": effort, "summary": "auto"}),
        };
    }
    options
}

/// The API refuses reasoning without the item that it led to, and that item's id without it.
fn reply<'a>(said: &'a Said, input: &mut Vec<Item<'a>>) {
    let is_reasoning = |part: &Part| matches!(part, Part::Reasoning(_));
    let end = said.parts.iter().rposition(|(part, _)| !is_reasoning(part)).map_or(0, |it| it + 1);
    let parts = &said.parts[..end];
    let is_replayable = parts.iter().all(|(part, state)| {
        state["id"].is_string() && (!is_reasoning(part) || state["encrypted_content"].is_string())
    });
    for (part, state) in parts {
        let own = state.as_object().filter(|_| is_replayable);
        input.push(match (part, own) {
            (Part::Reasoning(_), None) => continue,
            (Part::Reasoning(_), Some(_)) => Item::Verbatim(state),
            (Part::Text(text), identity) => {
                let content = match identity {
                    Some(_) => {
                        Content::Parts(vec![ContentPart::OutputText { text, annotations: [] }])
                    }
                    None => Content::Text((*text).into()),
                };
                Item::Message { role: "assistant", content, identity }
            }
            (Part::Call(exchange), _) => Item::FunctionCall {
                id: own.and(state["id"].as_str()),
                call_id: &exchange.id,
                name: &exchange.name,
                arguments: exchange.arguments,
            },
        });
    }
}

impl<'a> Content<'a> {
    fn of(mut pieces: Vec<Piece<'a>>) -> Self {
        if let [Piece::Text(text)] = &mut pieces[..] {
            return Self::Text(std::mem::take(text));
        }
        let parts = pieces.into_iter().map(|piece| match piece {
            Piece::Text(text) => ContentPart::InputText { text },
            Piece::Picture(it) => ContentPart::InputImage { image_url: &it.url, detail: "auto" },
        });
        Self::Parts(parts.collect())
    }
}
