//! A session as plain text for a model to review.

use dashr_sdk::agents::records::{AssistantMessage, CallResult, UserMessage};
use dashr_sdk::message::{Message, Role, source};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Query, Record, Session};

/// More events than this never fit.
const MAX_EVENTS: usize = 2_000;
/// One long output must not crowd out the rest of the session.
const MAX_PASSAGE_BYTES: usize = 4_000;

/// The end of the log in at most `budget` bytes. It has the originals of what was compacted.
pub async fn read(session: &Handle<dyn Session>, budget: usize) -> Result<String> {
    let types = [UserMessage::TYPE, AssistantMessage::TYPE, CallResult::TYPE].map(String::from);
    let query = Query::new().with_types(types.into()).with_limit(MAX_EVENTS).with_newest(true);
    let events = session.read(query).await?;
    let originals = events.iter().rev().filter(|event| event.entry.replaces.is_none());
    let (mut passages, mut used) = (Vec::new(), 0);
    for passage in originals.filter_map(|event| passage(event.entry.message.as_ref()?)) {
        used += passage.len() + 2;
        if used > budget && !passages.is_empty() {
            break;
        }
        passages.push(passage);
    }
    passages.reverse();
    Ok(passages.join("\n\n"))
}

/// Whether a quotation is in the transcript, whatever its spacing.
pub fn has(transcript: &str, quotation: &str) -> bool {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    squeeze(transcript).contains(&squeeze(quotation))
}

fn passage(message: &Message) -> Option<String> {
    let speaker = match message.role {
        Role::Assistant => "agent",
        Role::Tool if message.is_error => "tool failure",
        Role::Tool => "tool result",
        // The harness must not serve as evidence for itself.
        _ if message.source.starts_with(source::FACT_PREFIX) => return None,
        _ if message.source == crate::context::SOURCE => return None,
        _ => &message.source,
    };
    let mut text = message.text();
    for call in message.calls() {
        text += &format!("\ncalls {}", call.name);
        // Code is easier to read and to quote without JSON's escapes.
        let arguments = serde_json::from_str::<serde_json::Map<_, _>>(&call.arguments);
        for (name, value) in arguments.unwrap_or_default() {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            text += &format!("\n{name}: {value}");
        }
    }
    if text.len() > MAX_PASSAGE_BYTES {
        let start = text.floor_char_boundary(MAX_PASSAGE_BYTES / 2);
        let end = text.ceil_char_boundary(text.len() - MAX_PASSAGE_BYTES / 2);
        text.replace_range(start..end, "\n[...]\n");
    }
    Some(format!("[{speaker}]\n{}", text.trim()))
}
