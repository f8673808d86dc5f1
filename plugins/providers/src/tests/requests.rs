use dashr_sdk::llm::{Model, Preamble, WireTool};
use dashr_sdk::message::{Block, Message, ToolCall};
use dashr_sdk::prelude::*;

use super::replies::{anthropic_events, chunks, events, openai_events, read};
use super::{api, model};
use crate::api::Prompt;
use crate::config::Settings;
use crate::facts::Thinking;
use crate::images::Pictures;

pub fn write_with(model: &Model, messages: &[Arc<Message>], pictures: &Pictures) -> Value {
    write_for(model, messages, pictures, false)
}

fn write_for(
    model: &Model,
    messages: &[Arc<Message>],
    pictures: &Pictures,
    is_single: bool,
) -> Value {
    let tool = WireTool::new("f", "Does it.", json!({"type": "object"}));
    let body = api(&model.provider).write(&Prompt {
        session: "session",
        model,
        preamble: &Preamble::new().with_system("Be brief.").with_tools(vec![tool]),
        messages,
        pictures,
        max_output_tokens: 8_000,
        thinking: Thinking::ByEffort,
        settings: &Settings::default(),
        is_single,
        is_on_plan: false,
    });
    serde_json::from_slice(&body.unwrap()).unwrap()
}

/// The request to `to` that follows a reply of `from`, with its call `a` answered.
fn next_request(from: &str, stream: &str, to: &Model) -> Value {
    let reply = read(from, stream).unwrap().message;
    let messages = [Message::user("user", "Go.").into(), reply, Message::result("a", "2").into()];
    write_with(to, &messages, &Pictures::default())
}

#[test]
fn anthropic_gets_its_signed_thinking_back_and_four_cache_marks() {
    let to = model("anthropic").with_effort("high".to_owned());
    let mark = json!({"type": "ephemeral"});
    let expected = json!({
        "model": "test", "stream": true, "max_tokens": 8000,
        "thinking": {"type": "adaptive", "display": "summarized"},
        "output_config": {"effort": "high"},
        "tools": [{"name": "f", "description": "Does it.", "input_schema": {"type": "object"},
            "eager_input_streaming": true, "cache_control": mark}],
        "system": [{"type": "text", "text": "Be brief.", "cache_control": mark}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Go.", "cache_control": mark}]},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "signed"},
                {"type": "redacted_thinking", "data": "hidden"},
                {"type": "text", "text": "Look."},
                {"type": "tool_use", "id": "a", "name": "f", "input": {"x": 1}},
            ]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a",
                "content": [{"type": "text", "text": "2"}], "is_error": false, "cache_control": mark}]},
        ],
    });
    assert_eq!(next_request("anthropic", &events(&anthropic_events("tool_use")), &to), expected);
}

#[test]
fn openai_gets_its_encrypted_reasoning_back() {
    let expected = json!({
        "model": "test", "stream": true, "store": false, "max_output_tokens": 8000,
        "prompt_cache_key": "session", "include": ["reasoning.encrypted_content"],
        "tools": [{"type": "function", "name": "f", "description": "Does it.",
            "parameters": {"type": "object"}, "strict": false}],
        "instructions": "Be brief.",
        "input": [
            {"type": "message", "role": "user", "content": "Go."},
            {"type": "reasoning", "id": "rs_1", "encrypted_content": "sealed",
                "summary": [{"type": "summary_text", "text": "Hm."}]},
            {"type": "message", "role": "assistant", "id": "msg_1", "status": "completed",
                "phase": "commentary",
                "content": [{"type": "output_text", "text": "Look.", "annotations": []}]},
            {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "f", "arguments": "{\"x\":1}"},
            {"type": "function_call_output", "call_id": "a", "output": "2"},
        ],
    });
    let stream = events(&openai_events("completed"));
    assert_eq!(next_request("openai", &stream, &model("openai")), expected);
}

#[test]
fn a_models_state_reaches_no_other_model() {
    let streams =
        [("anthropic", anthropic_events("tool_use")), ("openai", openai_events("completed"))];
    for (from, stream) in streams {
        for to in ["anthropic", "openai", "deepseek", "gemini", "compat"] {
            let other = Model::new(to, "another", 100_000, 8_000);
            let request = next_request(from, &events(&stream), &other).to_string();
            assert!(request.contains("Look."), "{request}");
            for state in ["signed", "hidden", "sealed", "Hm.", "fc_1", "msg_1"] {
                assert!(!request.contains(state), "{state} went from {from} to {to}");
            }
        }
    }
}

#[test]
fn each_chat_dialect_gets_back_what_it_needs() {
    let call = |extra: Value| {
        json!({"tool_calls": [{"id": "a", "extra_content": extra,
        "function": {"name": "f", "arguments": "{}"}}]})
    };
    let detail = |text, signature: Value| {
        json!({"reasoning": text, "reasoning_details":
        [{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]})
    };
    let signed = |signature| json!({"google": {"thought_signature": signature}});
    let (plain, extra) = (|| call(Value::Null), "/tool_calls/0/extra_content");
    let whole = json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}]);
    let cases = [
        (
            "deepseek",
            vec![json!({"reasoning_content": "Hm."}), plain()],
            "/reasoning_content",
            json!("Hm."),
        ),
        ("deepseek", vec![plain()], "/reasoning_content", json!("")),
        ("compat", vec![plain()], "/reasoning_content", Value::Null),
        ("ollama", vec![json!({"reasoning": "Hm."}), plain()], "/reasoning", json!("Hm.")),
        ("groq", vec![json!({"reasoning": "Hm."}), plain()], "/reasoning", Value::Null),
        (
            "compat",
            vec![json!({"content": "<think>Hm.</think>"}), plain()],
            "/reasoning_content",
            Value::Null,
        ),
        ("gemini", vec![call(signed("s"))], extra, signed("s")),
        ("gemini", vec![plain()], extra, signed("skip_thought_signature_validator")),
        (
            "openrouter",
            vec![detail("a", Value::Null), detail("b", json!("s")), plain()],
            "/reasoning_details",
            whole,
        ),
    ];
    for (vendor, deltas, field, expected) in cases {
        let request = next_request(vendor, &chunks(&deltas, "stop"), &model(vendor));
        let reply = &request["messages"][2];
        assert_eq!(reply.pointer(field).unwrap_or(&Value::Null), &expected, "{vendor} {field}");
        assert_eq!(reply["content"], "", "{vendor}");
    }
}

#[test]
fn mistral_gets_only_what_it_takes() {
    let reply = read("anthropic", &events(&anthropic_events("tool_use"))).unwrap().message;
    let [task, more] = ["Go.", "And?"].map(|text| Message::user("user", text).into());
    let messages = [task, reply, Message::result("a", "2").into(), more];
    let request = write_with(&model("mistral"), &messages, &Pictures::default());
    let sent = request["messages"].as_array().unwrap();
    let roles: Vec<_> = sent.iter().map(|it| it["role"].as_str().unwrap()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
    assert_eq!([&sent[2]["tool_calls"][0]["id"], &sent[3]["tool_call_id"]], ["c00000001"; 2]);
    assert_eq!(request.get("stream_options"), None);
}

#[test]
fn a_query_pays_for_no_cache_of_its_message() {
    let messages = [Message::user("user", "A long text.").into()];
    for model in [model("anthropic"), Model::new("openrouter", "anthropic/x", 100_000, 8_000)] {
        let is_marked = |is_single| {
            let request = write_for(&model, &messages, &Pictures::default(), is_single);
            request["messages"]
                .as_array()
                .unwrap()
                .last()
                .unwrap()
                .to_string()
                .contains("cache_control")
        };
        assert_eq!([is_marked(false), is_marked(true)], [true, false]);
    }
}

fn random_message(random: &mut fastrand::Rng) -> Arc<Message> {
    let mut pick = |options: &[&'static str]| options[random.usize(..options.len())];
    let ids = ["a", "b", "", "functions.f:0", "call_renamed_2"];
    let arguments = ["{}", "", "{\"x\": \"imp", "[1]", "{\"x\": \"\\ud800\"}", " {\"x\": 1} "];
    let (kind, text) =
        (pick(&["user", "result", "result", "calls", "calls", "text"]), pick(&["", " ", "Hi."]));
    Arc::new(match kind {
        "user" => Message::user("user", text),
        "result" => Message::result(pick(&ids), text),
        "text" => Message::assistant(vec![Block::Text { text: text.into() }]),
        _ => {
            let call = |_| {
                Block::ToolCall(ToolCall::new(pick(&ids), pick(&["f", "a.b"]), pick(&arguments)))
            };
            Message::assistant((0..2).map(call).collect())
        }
    })
}

#[test]
fn any_history_becomes_a_valid_request_that_later_ones_extend() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut history: Vec<_> =
            (0..random.usize(..12)).map(|_| random_message(&mut random)).collect();
        let write = |vendor, history: &[_]| {
            let request = write_with(&model(vendor), history, &Pictures::default());
            request["messages"].as_array().unwrap().clone()
        };
        let earlier = write("compat", &history);
        history.push(Message::assistant(vec![Block::Text { text: "Well.".into() }]).into());
        history.extend((0..6).map(|_| random_message(&mut random)));
        let later = write("compat", &history);
        assert!(later.starts_with(&earlier), "seed {seed}");

        let (mut owed, mut used) = (Vec::new(), std::collections::HashSet::new());
        for message in &later {
            if message["role"] == "tool" {
                assert_eq!(owed.remove(0), &message["tool_call_id"], "seed {seed}");
            } else {
                assert!(owed.is_empty(), "seed {seed}");
            }
            for call in message["tool_calls"].as_array().into_iter().flatten() {
                let arguments: Value =
                    call["function"]["arguments"].as_str().unwrap().parse().unwrap();
                assert!(
                    arguments.is_object() && used.insert(call["id"].to_string()),
                    "seed {seed}"
                );
                owed.push(&call["id"]);
            }
            assert!(message["content"] != "" || !owed.is_empty(), "seed {seed}");
        }
        assert!(owed.is_empty(), "seed {seed}");

        let messages = write("anthropic", &history);
        assert!(messages.windows(2).all(|pair| pair[0]["role"] != pair[1]["role"]), "seed {seed}");
        let json = json!(messages).to_string();
        assert!(!json.contains("functions.f:0") && !json.contains("\"text\":\" \""), "seed {seed}");
    }
}
