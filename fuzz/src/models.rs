//! What a model sends.

use std::collections::HashSet;

use dashr_sdk::llm::{Delta, Model, Preamble, WireTool};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;

use crate::api::Prompt;
use crate::draft::ThinkTags;
use crate::stream::Stream;
use crate::{facts, however_cut, sse, values, vendors};

#[path = "../../plugins/tools/src/mend.rs"]
mod mend;

/// A stream gives an error, or a reply that any provider can be sent next.
pub fn reply(vendor: &str, lines: &[u8]) {
    let api = |vendor| vendors::named(vendor).unwrap().api;
    let model = |vendor| Model::new(vendor, "test", 100_000, 8_000);
    let tool = WireTool::new("f", "", json!({"properties": {"cell": {"type": "string"}}}));
    let mut stream = Stream::new(api(vendor).reader());
    let mut events = lines.split(|byte| *byte == b'\n').map(|it| [b"data:", it, b"\n\n"].concat());
    let draft = events.try_for_each(|it| stream.push(&it).map(drop)).and_then(|()| stream.finish());
    let Ok(reply) = draft.and_then(|it| it.finish(&model(vendor), api(vendor), &[tool])) else {
        return;
    };
    let mut messages = vec![Message::user("user", "Go.").into(), reply.message.clone()];
    let mut ids = HashSet::new();
    for call in reply.message.calls() {
        assert!(!call.name.is_empty() && !call.id.is_empty() && ids.insert(&call.id));
        messages.push(Message::result(&call.id, "2").into());
    }
    for to in ["anthropic", "openai", "openrouter"] {
        let request = api(to).write(&Prompt {
            session: "session",
            model: &model(to),
            preamble: &Preamble::new(),
            messages: &messages,
            pictures: &Default::default(),
            max_output_tokens: 8_000,
            thinking: facts::Thinking::ByEffort,
            settings: &Default::default(),
            is_single: false,
            is_on_plan: false,
        });
        assert_eq!(values(&request.unwrap())[0]["model"], "test");
    }
}

pub fn events(bytes: &[u8]) {
    however_cut(bytes, |pieces| {
        let mut decoder = sse::Decoder::default();
        let events: Vec<_> = pieces.flat_map(|piece| decoder.push(piece).unwrap()).collect();
        events.into_iter().chain(decoder.finish()).collect::<Vec<_>>()
    });
}

/// Thinking and calls that a server has left in the text.
pub fn written(text: &str) {
    let event = json!({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]});
    reply("openrouter", event.to_string().as_bytes());
    let sorted = |pieces: Vec<String>| {
        let (mut tags, mut thought, mut answer) = <(ThinkTags, String, String)>::default();
        for delta in pieces.into_iter().flat_map(|piece| tags.sort(Delta::Text(piece))) {
            match delta {
                Delta::Reasoning(piece) => thought += &piece,
                Delta::Text(piece) => answer += &piece,
                _ => unreachable!(),
            }
        }
        (thought, answer.trim_start().to_owned())
    };
    assert_eq!(sorted(vec![text.into()]), sorted(text.chars().map(String::from).collect()));
    let arguments = json!({ "cell": text }).to_string();
    let cell = |end| dashr_transcript::written_cell("cell", &arguments[..end], usize::MAX);
    assert_eq!(cell(arguments.len()).as_deref(), Some(text));
    assert!(cell(arguments.floor_char_boundary(text.len())).is_none_or(|it| text.starts_with(&it)));
}

/// A schema, and then arguments. What has been mended needs no more mending.
pub fn arguments(lines: &[u8]) {
    let mut values = values(lines).into_iter();
    let schema = values.next().unwrap_or_default();
    for mut value in values {
        mend::mend(&schema, &mut value);
        let once = value.clone();
        mend::mend(&schema, &mut value);
        assert_eq!(once, value);
    }
}
