//! Shortens a large tool result to its head and its tail.

use dashr_sdk::message::{Block, Message, Role};

const MAX_CHARACTERS: usize = 8_192;
const HEAD: usize = 4_096;
const TAIL: usize = 1_024;

/// The shorter copy of a message, if it is a large result.
pub fn pruned(message: &Message, way_back: Option<&str>) -> Option<Message> {
    let text = (message.role == Role::Tool).then(|| message.text())?;
    let length = text.chars().count();
    if length <= MAX_CHARACTERS {
        return None;
    }
    let head: String = text.chars().take(HEAD).collect();
    let tail: String = text.chars().skip(length - TAIL).collect();
    let way_back = way_back.map(|words| format!("; {words}")).unwrap_or_default();
    let text =
        format!("{head}\n[... {} characters pruned{way_back} ...]\n{tail}", length - HEAD - TAIL);
    let mut copy = message.clone();
    copy.content.retain(|block| !matches!(block, Block::Text { .. }));
    copy.content.insert(0, Block::Text { text });
    Some(copy)
}
