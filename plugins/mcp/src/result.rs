//! A server's result as a tool's output.

use base64::prelude::*;
use dashr_sdk::message::Image;
use dashr_sdk::prelude::*;
use dashr_sdk::text::clip;
use dashr_sdk::tools::{Call, Output, Tools};
use rmcp::model::CallToolResult;
use sha2::{Digest, Sha256};

const MAX_IMAGES: usize = 8;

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

pub async fn output(ctx: &Context, call: &Call, result: CallToolResult) -> Result<Output> {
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
    let mut images = Vec::new();
    let blocks = value["content"].as_array().into_iter().flatten();
    for block in blocks.filter(|block| block["type"] == "image").take(MAX_IMAGES) {
        // The block is in the value and in the text even if no model can be shown it.
        images.extend(attach(ctx, call, block).await.unwrap_or_default());
    }
    Ok(Output::new(value).with_text(call.is_direct.then_some(text)).with_images(images))
}

/// Saves an image block, and has `read_image` make it fit for a model.
async fn attach(ctx: &Context, call: &Call, block: &Value) -> Result<Vec<Image>> {
    let bytes = BASE64_STANDARD.decode(block["data"].as_str().unwrap_or_default());
    let bytes = bytes.map_err(|error| Code::Failed.error(error.to_string()))?;
    let folder = call.agent.folder.join("mcp");
    let path = folder.join(&hex::encode(Sha256::digest(&bytes))[..16]);
    tokio::fs::create_dir_all(&folder).await?;
    tokio::fs::write(&path, bytes).await?;
    let read = call.nested("read_image", json!({ "file_path": path }));
    Ok(ctx.service::<dyn Tools>().await?.call(read).await?.images)
}

/// A block for a model that called directly, and can do nothing with base64.
pub fn describe(block: &Value) -> String {
    let inner = block.get("resource").unwrap_or(block);
    if let Some(text) = inner["text"].as_str() {
        return text.to_owned();
    }
    let facts = [&block["type"], &inner["mimeType"], &inner["name"], &inner["uri"]];
    format!("[{}]", facts.iter().filter_map(|fact| fact.as_str()).collect::<Vec<_>>().join(" "))
}
