use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_testbed::fuzz;

use super::model;
use super::replies::{anthropic_events, events, openai_events, read_bytes};
use super::requests::write_with;
use crate::images::Pictures;

const VENDORS: [&str; 5] = ["anthropic", "deepseek", "gemini", "openai", "openrouter"];

fn chat_events() -> Vec<Value> {
    let delta = |delta| json!({"choices": [{"delta": delta}]});
    let call = |index, id, name, arguments| {
        let function = json!({"name": name, "arguments": arguments});
        let extra = json!({"google": {"thought_signature": "signed"}});
        delta(json!({"tool_calls": [{"index": index, "id": id, "function": function,
            "extra_content": extra}]}))
    };
    let detail = |text| json!([{"type": "reasoning.text", "index": 0, "text": text}]);
    let usage = json!({"prompt_tokens": 95, "completion_tokens": 9, "total_tokens": 104,
        "prompt_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 20}});
    vec![
        delta(json!({"reasoning": "H", "reasoning_details": detail("H")})),
        delta(json!({"reasoning_content": "m.", "reasoning_details": detail("m.")})),
        delta(json!({"content": "Look."})),
        call(0, "a", "f", "{\"x\""),
        call(1, "b", "g", "{}"),
        call(0, "", "", ":1}"),
        json!({"choices": [{"finish_reason": "tool_calls"}], "usage": usage}),
    ]
}

/// Whatever a server sends, we get an error, or a reply that any provider can be sent next.
#[test]
fn a_damaged_stream_gives_an_error_or_a_usable_reply() {
    let (mut replies, mut errors) = (0, 0);
    for (seed, mut random) in fuzz::seeds(1500) {
        let from = random.choice(VENDORS).unwrap();
        let mut all = match from {
            "anthropic" => anthropic_events("tool_use"),
            "openai" => openai_events("completed"),
            _ => chat_events(),
        };
        fuzz::values(&mut all, &mut random);
        let mut body = events(&all).into_bytes();
        if random.u8(..5) == 0 {
            fuzz::bytes(&mut body, &mut random);
        }
        let Ok(reply) = read_bytes(from, &body) else {
            errors += 1;
            continue;
        };
        replies += 1;
        let mut messages = vec![Message::user("user", "Go.").into(), reply.message.clone()];
        let mut ids = std::collections::HashSet::new();
        for call in reply.message.calls() {
            assert!(!call.name.is_empty() && !call.id.is_empty() && ids.insert(&call.id), "{seed}");
            messages.push(Message::result(&call.id, "2").into());
        }
        for to in [from, random.choice(VENDORS).unwrap()] {
            let request = write_with(&model(to), &messages, &Pictures::default());
            assert_eq!(request["model"], "test", "seed {seed}");
        }
    }
    assert!(replies > errors / 2 && errors > replies / 20, "{replies} replies, {errors} errors");
}
