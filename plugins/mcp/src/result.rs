//! A server's result as a tool's output.

use dashr_sdk::prelude::*;
use dashr_sdk::text::clip;
use dashr_sdk::tools::{Call, Output};
use rmcp::model::CallToolResult;

/// The schema of the value, given the server's schema of its structured part.
pub fn schema(structured: Option<Value>) -> Value {
    json!({
        "type": "object",
        "properties": {
            "content": { "type": "array" },
            "structuredContent": structured.unwrap_or_else(|| json!({})),
        },
        "required": ["content"],
    })
}

pub fn output(call: &Call, result: CallToolResult) -> Result<Output> {
    let mut value = json!({ "content": result.content });
    let blocks = value["content"].as_array().into_iter().flatten();
    let mut text = blocks.map(describe).collect::<Vec<_>>().join("\n");
    if let Some(structured) = result.structured_content {
        if text.is_empty() {
            text = structured.to_string();
        }
        value["structuredContent"] = structured;
    }
    if result.is_error == Some(true) {
        let reason = if text.is_empty() { "the server gave no reason" } else { &text };
        return Err(Code::Failed.error(clip(reason, 8_000)));
    }
    let text = if text.is_empty() { "It succeeded, with no output.".into() } else { text };
    Ok(Output::new(value).with_text(call.is_direct.then_some(text)))
}

/// A block for a model that called directly, and can do nothing with base64.
fn describe(block: &Value) -> String {
    let inner = block.get("resource").unwrap_or(block);
    if let Some(text) = inner["text"].as_str() {
        return text.to_owned();
    }
    let facts = [&block["type"], &inner["mimeType"], &inner["name"], &inner["uri"]];
    format!("[{}]", facts.iter().filter_map(|fact| fact.as_str()).collect::<Vec<_>>().join(" "))
}
