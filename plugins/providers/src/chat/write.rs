use std::borrow::Cow;

use dashr_sdk::llm::WireTool;
use dashr_sdk::prelude::*;
use serde_json::Map;

use super::{Dialect, Effort, PastThinking};
use crate::api::{Prompt, text};
use crate::draft::IN_TAGS;
use crate::history::{Part, Said, Turn};
use crate::images::Piece;

/// What Gemini takes in place of the signature of a call that it did not make.
const FOREIGN_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<&'a WireTool>>,
    messages: Vec<Entry<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Function<T> {
    function: T,
}

#[derive(Serialize)]
struct Entry<'a> {
    role: &'static str,
    /// Never null, which DeepSeek refuses.
    content: Content<'a>,
    #[serde(flatten)]
    reasoning: std::collections::BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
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
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Value>,
    },
    ImageUrl {
        image_url: Link<'a>,
    },
}

#[derive(Serialize)]
struct Link<'a> {
    url: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Invocation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub fn write(dialect: Dialect, prompt: &Prompt, turns: &[Turn]) -> serde_json::Result<Vec<u8>> {
    let system = &prompt.preamble.system;
    let mut messages = Vec::with_capacity(prompt.messages.len() + 1);
    if !system.is_empty() {
        messages.push(Entry::new("system", [Piece::Text(system.into())]));
    }
    for turn in turns {
        match turn {
            Turn::User(message) => {
                let may_merge = prompt.settings.merge_user_messages;
                let last = messages.pop_if(|last| may_merge && last.role == "user");
                let mut entry = last.unwrap_or_else(|| Entry::new("user", []));
                entry.content = prompt.pictures.pieces(message).fold(entry.content, Content::and);
                messages.push(entry);
            }
            Turn::Assistant(said) => {
                messages.push(reply(dialect, said));
                results(prompt, said, &mut messages);
            }
        }
    }
    if dialect.needs_reply_after_results {
        messages = with_replies_after_results(messages);
    }
    if dialect.marks_cache_for.is_some_and(|start| prompt.model.name.starts_with(start)) {
        messages.first_mut().filter(|it| it.role == "system").map(Entry::mark_cache);
        messages.last_mut().filter(|_| !prompt.is_single).map(Entry::mark_cache);
    }
    let tools = prompt.preamble.tools.iter().map(|function| Function { function }).collect();
    serde_json::to_vec(&Body { options: prompt.options(options(dialect, prompt)), tools, messages })
}

fn options(dialect: Dialect, prompt: &Prompt) -> Value {
    let output_field = prompt.settings.output_field.as_deref().unwrap_or(dialect.output_field);
    let mut options = json!({
        "model": prompt.model.name,
        "stream": true,
        "stream_options": dialect.asks_for_usage.then(|| json!({"include_usage": true})),
        output_field: prompt.max_output_tokens,
    });
    match (dialect.effort, prompt.model.effort.as_deref()) {
        (_, None) => {}
        (Effort::Flat, Some(effort)) => options["reasoning_effort"] = effort.into(),
        (Effort::Nested, Some(effort)) => options["reasoning"] = json!({"effort": effort}),
        (Effort::Switched, Some("none")) => options["thinking"] = json!({"type": "disabled"}),
        (Effort::Switched, Some(effort)) => {
            options["thinking"] = json!({"type": "enabled"});
            options["reasoning_effort"] = json!(match effort {
                "minimal" | "low" => "low",
                "xhigh" | "max" => "max",
                _ => "high",
            });
        }
    }
    options
}

fn reply<'a>(dialect: Dialect, said: &'a Said) -> Entry<'a> {
    let past = dialect.past_thinking;
    let texts = said.parts.iter().filter_map(|(part, state)| match part {
        Part::Text(text) => Some(Piece::Text((*text).into())),
        Part::Reasoning(text) if past == PastThinking::InTags && **state == IN_TAGS => {
            Some(Piece::Text(format!("<think>\n{text}\n</think>").into()))
        }
        _ => None,
    });
    let mut entry = Entry::new("assistant", texts);
    for (part, state) in said.parts.iter().filter(|_| past != PastThinking::Never) {
        let Part::Reasoning(reasoning) = part else { continue };
        entry.reasoning_details = state.get("details");
        if let (None, Some(field)) = (entry.reasoning_details, state.get("field")) {
            entry.reasoning.insert(text(field), reasoning);
        }
    }
    for (exchange, state) in said.calls() {
        let mut extra_content = (!state.is_null()).then_some(Cow::Borrowed(state));
        if dialect.needs_signature && entry.tool_calls.is_empty() && state.is_null() {
            let foreign = json!({"google": {"thought_signature": FOREIGN_SIGNATURE}});
            extra_content = Some(Cow::Owned(foreign));
        }
        let function = Invocation { name: &exchange.name, arguments: exchange.arguments };
        entry.tool_calls.push(Call { id: &exchange.id, function, extra_content });
    }
    if past == PastThinking::Always {
        entry.reasoning.entry("reasoning_content").or_default();
    }
    entry
}

/// A `tool` message takes only text, so the pictures follow them all in a user's message.
fn results<'a>(prompt: &'a Prompt, said: &'a Said, messages: &mut Vec<Entry<'a>>) {
    let mut pictures = Vec::new();
    for (exchange, _) in said.calls() {
        let pieces = prompt.pictures.result(exchange).into_iter().map(|piece| match piece {
            Piece::Picture(_) => {
                pictures.push(piece);
                Piece::Text("[An image follows the results.]".into())
            }
            text => text,
        });
        messages.push(Entry { tool_call_id: Some(&exchange.id), ..Entry::new("tool", pieces) });
    }
    if !pictures.is_empty() {
        pictures.insert(0, Piece::Text("The images of the results above:".into()));
        messages.push(Entry::new("user", pictures));
    }
}

fn with_replies_after_results(messages: Vec<Entry>) -> Vec<Entry> {
    let mut all: Vec<Entry> = Vec::with_capacity(messages.len());
    for entry in messages {
        if entry.role == "user" && all.last().is_some_and(|last| last.role == "tool") {
            all.push(Entry::new("assistant", [Piece::Text("I have the results.".into())]));
        }
        all.push(entry);
    }
    all
}

impl<'a> Entry<'a> {
    fn new(role: &'static str, pieces: impl IntoIterator<Item = Piece<'a>>) -> Self {
        Self {
            role,
            content: pieces.into_iter().fold(Content::Text("".into()), Content::and),
            reasoning: Default::default(),
            reasoning_details: None,
            tool_calls: Vec::new(),
            tool_call_id: None,
        }
    }

    fn mark_cache(&mut self) {
        let mut parts = std::mem::replace(&mut self.content, Content::Parts(Vec::new())).parts();
        if let Some(ContentPart::Text { cache_control, .. }) =
            parts.iter_mut().rfind(|part| matches!(part, ContentPart::Text { .. }))
        {
            *cache_control = Some(json!({"type": "ephemeral"}));
        }
        self.content = Content::Parts(parts);
    }
}

impl<'a> Content<'a> {
    /// Content stays one string while it can, as many servers take nothing else.
    fn and(self, piece: Piece<'a>) -> Self {
        match (self, piece) {
            (Self::Text(before), Piece::Text(text)) if before.is_empty() => Self::Text(text),
            (Self::Text(before), Piece::Text(text)) => Self::Text(before + "\n" + text),
            (content, piece) => {
                let mut parts = content.parts();
                parts.push(match piece {
                    Piece::Text(text) => ContentPart::Text { text, cache_control: None },
                    Piece::Picture(it) => {
                        ContentPart::ImageUrl { image_url: Link { url: &it.url } }
                    }
                });
                Self::Parts(parts)
            }
        }
    }

    fn parts(self) -> Vec<ContentPart<'a>> {
        match self {
            Self::Text(text) if text.is_empty() => Vec::new(),
            Self::Text(text) => vec![ContentPart::Text { text, cache_control: None }],
            Self::Parts(parts) => parts,
        }
    }
}
