//! Calls that a model wrote in its template's syntax, and that its server left in the text.
//!
//! They run only if they end the reply and can be read whole. Other attempts are asked for again.
//! A tag in backticks, or one that a sentence only mentions, is part of the answer.

use dashr_sdk::llm::WireTool;
use dashr_sdk::message::{Block, ToolCall};
use dashr_sdk::prelude::*;
use serde_json::Map;

/// What begins a call in the templates of Qwen, Hermes, GLM, Mistral and Llama.
const READABLE: [&str; 4] = ["<tool_call>", "<function=", "[TOOL_CALLS]", "<|python_tag|>"];
/// The same for DeepSeek, Kimi, MiniMax, Gemma, Granite and gpt-oss, whose calls are not read.
const OTHERS: [&str; 9] = [
    "<｜tool▁call",
    "<｜DSML｜",
    "<|tool_call",
    "<minimax:tool_call>",
    "<function_calls>",
    "<start_function_call>",
    "<tool_calls>",
    "<|channel|>commentary to=",
    "<|start|>assistant",
];

/// Moves the calls out of a reply's last text, into blocks after it.
pub fn separate(parts: &mut Vec<(Block, Value)>, tools: &[WireTool]) -> Result<()> {
    let Some((Block::Text { text }, _)) = parts.last_mut() else { return Ok(()) };
    let Some((start, calls)) = find(text, tools)? else { return Ok(()) };
    text.truncate(text[..start].trim_end().len());
    parts.extend(calls.into_iter().map(|call| (Block::ToolCall(call), Value::Null)));
    Ok(())
}

/// Whether what follows this text is in a code block or a code span.
pub fn is_quoted(before: &str) -> bool {
    let is_fence = |line: &&str| ["```", "~~~"].iter().any(|it| line.trim_start().starts_with(it));
    let line = before.rsplit('\n').next().unwrap_or_default();
    before.lines().filter(is_fence).count() % 2 == 1 || line.matches('`').count() % 2 == 1
}

fn find(text: &str, tools: &[WireTool]) -> Result<Option<(usize, Vec<ToolCall>)>> {
    let is_offered = |call: &ToolCall| tools.iter().any(|tool| tool.name == call.name);
    if let Some(calls) = bare(text).filter(|calls| calls.iter().all(is_offered)) {
        return Ok(Some((0, calls)));
    }
    let places = READABLE.iter().chain(&OTHERS).flat_map(|mark| text.match_indices(mark).take(64));
    let mut places: Vec<_> = places.filter(|(at, _)| !is_quoted(&text[..*at])).collect();
    places.sort_unstable();
    for (start, mark) in places {
        let (before, written) = text.split_at(start);
        let begins_line = before.rsplit('\n').next().is_some_and(|it| it.trim().is_empty());
        let (calls, rest) = read_all(written, tools);
        let is_meant = match calls.is_empty() {
            true => {
                (begins_line || before.ends_with(['.', ':'])) && !is_prose(&written[mark.len()..])
            }
            false if rest.is_empty() => begins_line || calls.iter().all(is_offered),
            false => begins_line && calls.iter().any(is_offered),
        };
        match is_meant {
            true if rest.is_empty() => return Ok(Some((start, calls))),
            true => {
                return Err(Code::Transient.error(
                    "the model wrote a call as text that cannot be run; if it keeps on, turn on \
                     the server's parser of tool calls",
                ));
            }
            false => {}
        }
    }
    Ok(None)
}

fn is_prose(after_tag: &str) -> bool {
    after_tag.starts_with([' ', ',', '.']) && !after_tag.trim_start().starts_with(['{', '[', '<'])
}

/// A reply that is nothing but a call in JSON, as Llama's and Qwen Coder's can be.
fn bare(text: &str) -> Option<Vec<ToolCall>> {
    let text = text.trim();
    let fenced = || text.strip_prefix("```")?.trim_start_matches("json").strip_suffix("```");
    let (calls, rest) = in_json(fenced().unwrap_or(text))?;
    rest.trim().is_empty().then_some(calls)
}

/// The calls at the start of a text, and what follows them.
fn read_all<'a>(mut text: &'a str, tools: &[WireTool]) -> (Vec<ToolCall>, &'a str) {
    let mut all = Vec::new();
    while let Some((calls, rest)) = read_one(text, tools) {
        all.extend(calls);
        text = rest.trim_start();
        // A server may have taken the closing tag for a stop sequence.
        text = text.strip_prefix("</tool_call>").unwrap_or(text).trim_start();
    }
    (all, text)
}

fn read_one<'a>(text: &'a str, tools: &[WireTool]) -> Option<(Vec<ToolCall>, &'a str)> {
    let mark = READABLE.iter().find(|mark| text.starts_with(**mark))?;
    let body = text[mark.len()..].trim_start();
    if let Some(function) =
        body.strip_prefix("<function=").or((*mark == "<function=").then_some(body))
    {
        let (name, body) = function.split_once('>')?;
        let (arguments, rest) = value(body).unwrap_or_else(|| {
            in_tags(name, body, ["<parameter=", ">", "", "</parameter>"], tools)
        });
        return Some((
            vec![call(name, &arguments)?],
            rest.trim_start().strip_prefix("</function>")?,
        ));
    }
    in_json(body).or_else(|| {
        let (name, body) = body.split_at(body.find(['<', '[', '{', '\n'])?);
        let (arguments, rest) = value(body.trim_start_matches("[ARGS]")).or_else(|| {
            let tags = ["<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"];
            Some(in_tags(name, body, tags, tools)).filter(|it| it.1.starts_with("</tool_call>"))
        })?;
        Some((vec![call(name, &arguments)?], rest))
    })
}

/// `{"name": …, "arguments": …}`, or a list of those.
fn in_json(text: &str) -> Option<(Vec<ToolCall>, &str)> {
    let (found, rest) = value(text)?;
    let all = found.as_array().map_or(std::slice::from_ref(&found), Vec::as_slice);
    let calls = all
        .iter()
        .map(|it| call(it["name"].as_str()?, it.get("arguments").or(it.get("parameters"))?));
    Some((calls.collect::<Option<Vec<_>>>().filter(|calls| !calls.is_empty())?, rest))
}

/// Arguments that are each a key and a bare value in tags. Only the schema tells `1` from `"1"`.
fn in_tags<'a>(name: &str, body: &'a str, tags: [&str; 4], tools: &[WireTool]) -> (Value, &'a str) {
    let [before_key, after_key, before_value, after_value] = tags;
    let next = |text: &'a str| {
        let (key, rest) = text.strip_prefix(before_key)?.split_once(after_key)?;
        let rest = if before_value.is_empty() {
            rest
        } else {
            rest.trim_start().strip_prefix(before_value)?
        };
        rest.split_once(after_value).map(|(written, rest)| (key.trim(), written, rest))
    };
    let schema = tools.iter().find(|tool| tool.name == name.trim()).map(|tool| &tool.parameters);
    let (mut arguments, mut rest) = (Map::new(), body.trim_start());
    while let Some((key, written, after)) = next(rest) {
        let written = written.strip_prefix('\n').unwrap_or(written);
        let written = written.strip_suffix('\n').unwrap_or(written);
        let is_text = schema.is_some_and(|it| it["properties"][key]["type"] == "string");
        let typed = match written.trim() {
            _ if is_text => None,
            python @ ("True" | "False") => Some((python == "True").into()),
            json => json.parse().ok(),
        };
        arguments.insert(key.into(), typed.unwrap_or(written.into()));
        rest = after.trim_start();
    }
    (arguments.into(), rest)
}

/// The JSON value at the start of a text, and what follows it.
fn value(text: &str) -> Option<(Value, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    Some((values.next()?.ok()?, &text[values.byte_offset()..]))
}

fn call(name: &str, arguments: &Value) -> Option<ToolCall> {
    let name = name.trim();
    let is_name = !name.is_empty() && !name.contains(char::is_whitespace);
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    is_name.then(|| ToolCall::new("", name, arguments))
}
