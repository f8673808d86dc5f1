use dashr_sdk::llm::Reply;
use dashr_sdk::message::Block;
use dashr_sdk::prelude::*;

use super::{api, model, tool};
use crate::stream::Stream;

pub fn read(vendor: &str, body: &str) -> Result<Reply> {
    read_bytes(vendor, body.as_bytes())
}

/// Reads a body whole and byte by byte, which must make no difference.
pub fn read_bytes(vendor: &str, body: &[u8]) -> Result<Reply> {
    let in_pieces = |size| {
        let mut stream = Stream::new(api(vendor).reader());
        for piece in body.chunks(size) {
            stream.push(piece)?;
        }
        stream.finish()?.finish(&model(vendor), api(vendor), &[tool()])
    };
    let whole = in_pieces(usize::MAX);
    assert_eq!(outline(&whole), outline(&in_pieces(1)), "{}", String::from_utf8_lossy(body));
    whole
}

pub fn events(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

pub fn chunks(deltas: &[Value], reason: &str) -> String {
    let deltas: Vec<_> = deltas.iter().map(|it| json!({"choices": [{"delta": it}]})).collect();
    events(&deltas) + &events(&[json!({"choices": [{"finish_reason": reason}]})])
}

pub fn anthropic_events(reason: &str) -> Vec<Value> {
    let start = |at, it| json!({"type": "content_block_start", "index": at, "content_block": it});
    let more = |at, it| json!({"type": "content_block_delta", "index": at, "delta": it});
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 70,
        "cache_creation_input_tokens": 20, "output_tokens": 1});
    vec![
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "ping"}),
        start(0, json!({"type": "thinking", "thinking": ""})),
        more(0, json!({"type": "thinking_delta", "thinking": "Hm."})),
        more(0, json!({"type": "signature_delta", "signature": "signed"})),
        start(1, json!({"type": "redacted_thinking", "data": "hidden"})),
        start(2, json!({"type": "text", "text": ""})),
        more(2, json!({"type": "text_delta", "text": "Look."})),
        start(3, json!({"type": "tool_use", "id": "a", "name": "f", "input": {}})),
        more(3, json!({"type": "input_json_delta", "partial_json": "{\"x\":1}"})),
        json!({"type": "message_delta", "delta": {"stop_reason": reason},
            "usage": {"input_tokens": null, "output_tokens": 9}}),
        json!({"type": "message_stop"}),
    ]
}

pub fn openai_events(end: &str) -> Vec<Value> {
    let done = |item| json!({"type": "response.output_item.done", "item": item});
    let usage = json!({"input_tokens": 95, "output_tokens": 9,
        "input_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 20}});
    vec![
        done(json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "sealed",
            "summary": [{"type": "summary_text", "text": "Hm."}]})),
        json!({"type": "response.output_text.delta", "delta": "Look."}),
        done(json!({"type": "message", "id": "msg_1", "phase": "commentary",
            "content": [{"type": "output_text", "text": "Look."}]})),
        done(json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "f",
            "arguments": "{\"x\":1}"})),
        json!({"type": format!("response.{end}"), "response": {"usage": usage}}),
    ]
}

pub fn outline(reply: &Result<Reply>) -> String {
    let reply = match reply {
        Ok(reply) => reply,
        Err(error) => return error.code.to_string(),
    };
    let block = |block: &Block| match block {
        Block::Text { text } => text.clone(),
        Block::Reasoning { text } => format!("({text})"),
        Block::ToolCall(call) => {
            let id = if call.id.starts_with("call_") { "new" } else { &call.id };
            format!("{id}:{}{}", call.name, call.arguments)
        }
        other => format!("{other:?}"),
    };
    let blocks = reply.message.content.iter().map(block);
    blocks.chain(reply.is_cut.then(|| "CUT".into())).collect::<Vec<_>>().join(" ")
}

#[test]
fn fragments_become_calls() {
    let part = |index: Option<u8>, id: &str, name: &str, arguments: &str| {
        let function = json!({"name": name, "arguments": arguments});
        json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
    };
    let (first, second) = (Some(7), Some(2));
    let cases = [
        (
            vec![part(first, "a", "f", "{"), part(second, "b", "g", ""), part(first, "", "", "}")],
            "a:f{} b:g{}",
        ),
        (vec![part(first, "a", "f", "{"), part(first, "a", "f", "}")], "a:f{}"),
        (
            vec![part(first, "a", "f", "1"), part(first, "b", "g", "2"), part(first, "", "", "3")],
            "a:f1 b:g23",
        ),
        (
            vec![part(None, "a", "f", "1"), part(None, "b", "g", "2"), part(None, "a", "", "3")],
            "a:f13 b:g2",
        ),
        (vec![part(None, "", "f", "1"), part(None, "", "", "2")], "new:f12"),
        (vec![part(None, "", "f", "{}"), part(None, "", "g", "{}")], "new:f{} new:g{}"),
        (vec![part(first, "a", "f", "1"), part(second, "a", "g", "2")], "a:f1 new:g2"),
        (vec![part(first, "a", "f", "1"), part(second, "", "", "")], "a:f1"),
        (vec![part(first, "a", "", "1")], "TRANSIENT"),
    ];
    for (deltas, expected) in cases {
        assert_eq!(outline(&read("compat", &chunks(&deltas, "stop"))), expected, "{deltas:?}");
    }
}

#[test]
fn only_a_whole_chat_stream_is_a_reply() {
    let text = || json!({"content": "灯塔"});
    let call = json!({"tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]});
    let unended = chunks(&[text()], "");
    let cases = [
        ("a reason", chunks(&[text()], "stop"), "灯塔"),
        ("[DONE]", format!("{unended}data: [DONE]"), "灯塔"),
        ("neither", unended.clone(), "TRANSIENT"),
        (
            "CRLF, BOM, no space",
            format!(
                "\u{feff}{}",
                chunks(&[text()], "stop").replace("data: ", "data:").replace('\n', "\r\n")
            ),
            "灯塔",
        ),
        (
            "comments, ids and split data",
            format!(
                ": hi\n\nid: 1\ndata:\n\n{}",
                chunks(&[text()], "stop").replace(":[", ":\ndata: [")
            ),
            "灯塔",
        ),
        (
            "both kinds of thinking",
            chunks(&[json!({"reasoning": "a", "reasoning_content": "a"}), text()], "stop"),
            "(a) 灯塔",
        ),
        ("the output limit", chunks(&[text(), call], "length"), "灯塔 CUT"),
        ("no room at all", chunks(&[], "length"), "OVERFLOW"),
        ("nothing said", chunks(&[json!({"content": "\n"})], "stop"), "TRANSIENT"),
        ("a filter", chunks(&[text()], "content_filter"), "FAILED"),
        ("a busy server", chunks(&[text()], "insufficient_system_resource"), "TRANSIENT"),
        ("broken JSON", format!("data: {{\"cho\n\n{}", chunks(&[text()], "stop")), "TRANSIENT"),
        (
            "an error event",
            format!("{unended}data: {{\"error\":{{\"code\":502}}}}\n\ndata: [DONE]\n\n"),
            "TRANSIENT",
        ),
        (
            "an error field",
            format!("{unended}error: {{\"message\":\"prompt too long\"}}\n\ndata: [DONE]\n\n"),
            "OVERFLOW",
        ),
        ("JSON under 200", "{\n \"error\": {\"message\": \"No such model\"}\n}".into(), "FAILED"),
        ("a web page", "<html>Sign in</html>".into(), "FAILED"),
        ("an empty body", String::new(), "TRANSIENT"),
    ];
    for (name, body, expected) in cases {
        assert_eq!(outline(&read("compat", &body)), expected, "{name}");
    }
}

#[test]
fn anthropic_and_openai_streams_must_reach_their_end() {
    let failure = json!({"type": "error", "error": {"type": "overloaded_error"}});
    let failed = json!({"type": "response.failed",
        "response": {"error": {"code": "context_length_exceeded"}}});
    let cases = [
        ("anthropic", anthropic_events("tool_use"), "(Hm.) () Look. a:f{\"x\":1}"),
        ("anthropic", anthropic_events("max_tokens"), "(Hm.) () Look. CUT"),
        ("anthropic", anthropic_events("refusal"), "FAILED"),
        ("anthropic", vec![failure], "TRANSIENT"),
        ("openai", openai_events("completed"), "(Hm.) Look. a:f{\"x\":1}"),
        ("openai", openai_events("incomplete"), "(Hm.) Look. CUT"),
        ("openai", vec![failed], "OVERFLOW"),
        ("openai", vec![json!({"type": "error", "code": "rate_limit_exceeded"})], "TRANSIENT"),
    ];
    for (vendor, all, expected) in cases {
        assert_eq!(outline(&read(vendor, &events(&all))), expected);
        for end in 0..all.len() {
            let cut = read(vendor, &(events(&all[..end]) + "data: [DONE]\n\n"));
            assert!(cut.is_err(), "{vendor} took {end} events for a reply");
        }
    }
}

#[test]
fn usage_is_four_counts_that_do_not_overlap() {
    let chat = |usage: Value| {
        let last = [json!({"choices": [], "usage": usage}), json!({"usage": {}})];
        chunks(&[json!({"content": "Hi"})], "stop") + &events(&last)
    };
    let detailed = |cached| {
        json!({"prompt_tokens": 95, "completion_tokens": 9,
        "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 20}})
    };
    let deepseek =
        json!({"prompt_tokens": 95, "completion_tokens": 9, "prompt_cache_hit_tokens": 70});
    let gemini = json!({"prompt_tokens": 95, "completion_tokens": 2, "total_tokens": 104});
    let cases = [
        ("anthropic", events(&anthropic_events("tool_use")), [5, 70, 20, 9]),
        ("openai", events(&openai_events("completed")), [5, 70, 20, 9]),
        ("compat", chat(detailed(70)), [5, 70, 20, 9]),
        ("openrouter", chat(detailed(90)), [5, 70, 20, 9]),
        ("deepseek", chat(deepseek), [25, 70, 0, 9]),
        ("gemini", chat(gemini), [95, 0, 0, 9]),
    ];
    for (vendor, body, expected) in cases {
        let usage = read(vendor, &body).unwrap().usage;
        assert_eq!(
            [usage.input, usage.cache_read, usage.cache_write, usage.output],
            expected,
            "{vendor}"
        );
    }
}
