use std::borrow::Cow;

use dashr_sdk::prelude::*;
use serde_json::Map;
use serde_json::value::RawValue;

use crate::api::{Prompt, text};
use crate::facts::Thinking;
use crate::history::{Exchange, Part, Said, Turn};
use crate::images::Piece;

const MIN_THINKING_BUDGET: u64 = 1024;

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Marked<Tool<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Marked<Block<'a>>>,
    messages: Vec<Entry<'a>>,
}

/// Something at which a cached prefix may end.
#[derive(Serialize)]
struct Marked<T> {
    #[serde(flatten)]
    inner: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
    /// Without it a long cell arrives all at once, after a long silence.
    eager_input_streaming: bool,
}

#[derive(Serialize)]
struct Entry<'a> {
    role: &'static str,
    content: Vec<Marked<Block<'a>>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text { text: Cow<'a, str> },
    Image { source: Source<'a> },
    Thinking { thinking: &'a str, signature: &'a str },
    RedactedThinking { data: &'a str },
    ToolUse { id: &'a str, name: &'a str, input: &'a RawValue },
    ToolResult { tool_use_id: &'a str, content: Vec<Block<'a>>, is_error: bool },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

pub fn write(prompt: &Prompt, turns: &[Turn]) -> serde_json::Result<Vec<u8>> {
    let mut messages = Vec::with_capacity(prompt.messages.len());
    for turn in turns {
        match turn {
            Turn::User(message) => {
                add(&mut messages, "user", prompt.pictures.pieces(message).map(Block::from));
            }
            Turn::Assistant(said) => {
                add(&mut messages, "assistant", reply(said)?);
                add(&mut messages, "user", said.calls().map(|(it, _)| result(prompt, it)));
            }
        }
    }
    let tools = prompt.preamble.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: &tool.description,
        input_schema: &tool.parameters,
        eager_input_streaming: true,
    });
    let mut tools: Vec<_> = tools.map(Marked::new).collect();
    let system = Some(&prompt.preamble.system).filter(|system| !system.trim().is_empty());
    let mut system: Vec<_> =
        system.map(|text| Marked::new(Block::Text { text: text.into() })).into_iter().collect();
    // Four marks are allowed. The one before the last is where the previous request ended.
    mark_last(&mut tools);
    mark_last(&mut system);
    let marks = if prompt.is_single { 0 } else { 2 };
    for entry in messages.iter_mut().rev().filter(|entry| entry.role == "user").take(marks) {
        mark_last(&mut entry.content);
    }
    serde_json::to_vec(&Body { options: prompt.options(options(prompt)), tools, system, messages })
}

fn options(prompt: &Prompt) -> Value {
    let most = prompt.max_output_tokens;
    let mut options = json!({"model": prompt.model.name, "stream": true, "max_tokens": most});
    match (prompt.thinking, prompt.model.effort.as_deref()) {
        (Thinking::Bound, effort) => {
            // Otherwise, once a compaction or a new tool has changed what came before a thought,
            // every request is refused.
            let binding = json!({"prefix_mismatch_behavior": "drop_block"});
            options["thinking"] =
                json!({"type": "adaptive", "display": "summarized", "block_binding": binding});
            options["output_config"] = match effort {
                None => Value::Null,
                Some("none" | "minimal") => json!({"effort": "low"}),
                Some(effort) => json!({"effort": effort}),
            };
        }
        (_, None) | (Thinking::Never, _) => {}
        (_, Some("none")) => options["thinking"] = json!({"type": "disabled"}),
        (Thinking::ByEffort, Some(effort)) => {
            let effort = if effort == "minimal" { "low" } else { effort };
            options["thinking"] = json!({"type": "adaptive", "display": "summarized"});
            options["output_config"] = json!({"effort": effort});
        }
        (Thinking::ByBudget, Some(effort)) => {
            let wanted = match effort {
                "minimal" => MIN_THINKING_BUDGET,
                "low" => 2048,
                "medium" => 4096,
                "high" => 16_000,
                _ => u64::MAX,
            };
            let budget = wanted.min(most / 2);
            if budget >= MIN_THINKING_BUDGET {
                options["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
            }
        }
    }
    options
}

/// Thinking goes back only with its signature.
fn reply<'a>(said: &'a Said) -> serde_json::Result<Vec<Block<'a>>> {
    let mut blocks = Vec::with_capacity(said.parts.len());
    for (part, state) in &said.parts {
        blocks.push(match part {
            Part::Text(text) => Block::Text { text: (*text).into() },
            Part::Call(exchange) => Block::ToolUse {
                id: &exchange.id,
                name: &exchange.name,
                input: serde_json::from_str(exchange.arguments)?,
            },
            Part::Reasoning(thinking) => match (text(&state["signature"]), text(&state["data"])) {
                ("", "") => continue,
                ("", data) => Block::RedactedThinking { data },
                (signature, _) => Block::Thinking { thinking, signature },
            },
        });
    }
    // A reply that lost its cut call can end in thinking, which is refused.
    while let Some(Block::Thinking { .. } | Block::RedactedThinking { .. }) = blocks.last() {
        blocks.pop();
    }
    Ok(blocks)
}

/// A result that is flagged as an error may hold only text, so one with a picture is not flagged.
fn result<'a>(prompt: &'a Prompt, exchange: &'a Exchange) -> Block<'a> {
    let content: Vec<_> = prompt.pictures.result(exchange).into_iter().map(Block::from).collect();
    let is_text = content.iter().all(|block| matches!(block, Block::Text { .. }));
    Block::ToolResult {
        tool_use_id: &exchange.id,
        content,
        is_error: exchange.is_error() && is_text,
    }
}

/// Adds blocks to the conversation, in which the roles must alternate.
fn add<'a>(
    messages: &mut Vec<Entry<'a>>,
    role: &'static str,
    blocks: impl IntoIterator<Item = Block<'a>>,
) {
    let content: Vec<_> = blocks.into_iter().map(Marked::new).collect();
    match messages.last_mut() {
        Some(last) if last.role == role => last.content.extend(content),
        _ if content.is_empty() => {}
        _ => messages.push(Entry { role, content }),
    }
}

fn mark_last<T>(items: &mut [Marked<T>]) {
    if let Some(last) = items.last_mut() {
        last.cache_control = Some(json!({"type": "ephemeral"}));
    }
}

impl<T> Marked<T> {
    fn new(inner: T) -> Self {
        Self { inner, cache_control: None }
    }
}

impl<'a> From<Piece<'a>> for Block<'a> {
    fn from(piece: Piece<'a>) -> Self {
        match piece {
            Piece::Text(text) => Self::Text { text },
            Piece::Picture(it) => {
                Self::Image { source: Source { media_type: it.media_type, data: it.base64() } }
            }
        }
    }
}
