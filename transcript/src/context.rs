//! What fills a model's window.

use std::collections::BTreeMap;

use dashr_sdk::llm::Preamble;
use dashr_sdk::message::{Block, Message, Role, source};
use dashr_sdk::sessions::Node;

const BYTES_PER_TOKEN: u64 = 4;
const PIXELS_PER_BYTE: usize = 190;

/// The tokens of a request, and an estimate of each kind's share of them, the largest first.
/// `counted` is what the provider has counted, if that is known.
pub fn shares(
    preamble: &Preamble,
    surface: &[Node],
    counted: Option<u64>,
) -> (u64, Vec<(&'static str, u64)>) {
    let tools = serde_json::json!(preamble.tools).to_string().len();
    let mut bytes = BTreeMap::from([("system prompt", preamble.system.len()), ("tools", tools)]);
    for node in surface {
        for block in &node.message.content {
            let (kind, size) = measure(&node.message, block);
            *bytes.entry(kind).or_default() += size;
        }
    }
    let all = bytes.values().sum::<usize>().max(1) as u64;
    let used = counted.unwrap_or(all / BYTES_PER_TOKEN);
    let present = bytes.into_iter().filter(|(_, size)| *size > 0);
    let mut shares: Vec<_> = present.map(|(kind, size)| (kind, used * size as u64 / all)).collect();
    shares.sort_by_key(|(_, tokens)| std::cmp::Reverse(*tokens));
    (used, shares)
}

/// The kind that a block belongs to, and its size as if it were text.
fn measure(message: &Message, block: &Block) -> (&'static str, usize) {
    let speaker = match message.role {
        Role::Assistant => "answers",
        Role::Tool => "results",
        _ if message.is_request() => "your messages",
        _ if message.source.starts_with(source::FACT_PREFIX) => "instructions and facts",
        _ => "summaries and notes",
    };
    match block {
        Block::Text { text } => (speaker, text.len()),
        Block::Reasoning { text } => ("thinking", text.len()),
        Block::ToolCall(call) => ("calls", call.arguments.len()),
        Block::Image(image) => {
            ("pictures", image.width as usize * image.height as usize / PIXELS_PER_BYTE)
        }
        _ => (speaker, 0),
    }
}
