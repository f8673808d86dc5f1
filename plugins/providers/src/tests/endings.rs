//! A reply is a success only if all of it was understood, and is billed either way.

use dashr_sdk::llm::{Advice, Problem, Setback, Usage};
use dashr_sdk::prelude::*;

use super::replies::{anthropic_events, chunks, events, openai_events, outline, read};

#[test]
fn only_a_known_good_ending_is_a_success() {
    let cases = [
        (vec!["stop", "STOP", "end_turn", "eos", "eos_token", "COMPLETE", "stop_sequence"], "Hi"),
        (vec!["length", "MAX_TOKENS", "model_context_window_exceeded"], "Hi CUT"),
        (vec!["SAFETY", "sensitive", "content_filter", "refusal", "tide_went_out"], "FAILED"),
        (
            vec!["function_call_filter: MALFORMED_FUNCTION_CALL", "schema_enforcement_failed"],
            "TRANSIENT",
        ),
        // The call that these promise never came.
        (vec!["tool_calls", "tool_use"], "TRANSIENT"),
    ];
    for (reasons, expected) in cases {
        for reason in reasons {
            let anthropic = [
                json!({"type": "content_block_start", "content_block": {"type": "text", "text": "Hi"}}),
                json!({"type": "message_delta", "delta": {"stop_reason": reason}}),
                json!({"type": "message_stop"}),
            ];
            let item = json!({"type": "message", "content": [{"text": "Hi"}]});
            let openai = json!({"type": "response.completed", "response": {"output": [item], "status": reason}});
            for (vendor, body) in [
                ("compat", chunks(&[json!({"content": "Hi"})], reason)),
                ("anthropic", events(&anthropic)),
                ("openai", events(&[openai])),
            ] {
                assert_eq!(outline(&read(vendor, &body)), expected, "{vendor} {reason}");
            }
        }
    }
}

#[test]
fn content_is_read_or_the_reply_fails() {
    let content = |content| chunks(&[json!({"content": "A"}), json!({"content": content})], "stop");
    let text = |text| json!({"type": "text", "text": text});
    let within = |mut all: Vec<Value>, event| {
        all.insert(all.len() - 1, event);
        events(&all)
    };
    let block = |it| {
        within(
            anthropic_events("tool_use"),
            json!({"type": "content_block_start", "index": 9, "content_block": it}),
        )
    };
    let piece = |at, it| {
        within(
            anthropic_events("tool_use"),
            json!({"type": "content_block_delta", "index": at, "delta": it}),
        )
    };
    let item = |it| {
        within(openai_events("completed"), json!({"type": "response.output_item.done", "item": it}))
    };
    let old_call = json!({"function_call": {"name": "f", "arguments": "{}"}});
    let cases = [
        (
            "mistral",
            content(json!([{"type": "thinking", "thinking": [text("Hm.")]}, text("B")])),
            "AB (Hm.)",
        ),
        ("compat", content(json!([{"type": "image_url", "image_url": "x"}])), "FAILED"),
        ("compat", content(json!({"parts": "B"})), "FAILED"),
        ("compat", content(json!(7)), "FAILED"),
        ("compat", chunks(&[json!({"content": "A", "audio": {"data": "x"}})], "stop"), "FAILED"),
        ("compat", chunks(&[json!({"content": "A", "tool_calls": {"id": "a"}})], "stop"), "FAILED"),
        ("compat", chunks(&[old_call], "function_call"), "new:f{}"),
        ("anthropic", block(json!({"type": "hologram"})), "FAILED"),
        ("anthropic", block(json!({"type": "server_tool_use"})), "(Hm.) () Look. a:f{\"x\":1}"),
        ("anthropic", piece(2, json!({"type": "smell_delta"})), "FAILED"),
        ("anthropic", piece(8, json!({"type": "text_delta", "text": "B"})), "FAILED"),
        ("openai", item(json!({"type": "custom_tool_call"})), "FAILED"),
        (
            "openai",
            item(json!({"type": "message", "content": [{"type": "output_audio"}]})),
            "FAILED",
        ),
    ];
    for (vendor, body, expected) in cases {
        assert_eq!(outline(&read(vendor, &body)), expected, "{body}");
    }
}

#[test]
fn a_refusal_is_explained_and_billed() {
    let mut all = anthropic_events("refusal");
    all[10]["delta"]["stop_details"] = json!({"explanation": "It is about locks."});
    let error = read("anthropic", &events(&all)).unwrap_err();
    let advice = Advice::of(&error).unwrap();
    assert_eq!(
        (advice.problem, Setback::of(&error).usage.unwrap().total()),
        (Problem::Declined, 104)
    );
    assert!(advice.cause.ends_with("about locks.") && advice.remedy.contains("/rewind"));
}

#[test]
fn a_gateways_figure_is_the_cost() {
    let upstream = json!({"upstream_inference_cost": 2.0});
    for (mut usage, expected) in [
        (json!({}), None),
        (json!({"cost": 0.25}), Some(0.25)),
        (json!({"cost": 0.25, "is_byok": true, "cost_details": upstream}), Some(2.25)),
        (json!({"cost": 0.25, "is_byok": false, "cost_details": upstream}), Some(0.25)),
    ] {
        usage["prompt_tokens"] = 5.into();
        let body =
            chunks(&[json!({"content": "Hi"})], "stop") + &events(&[json!({"usage": usage})]);
        assert_eq!(read("openrouter", &body).unwrap().usage.cost.map(f64::from), expected);
    }
}

#[test]
fn a_sum_of_costs_is_exact_in_any_order_and_unknown_if_any_part_is() {
    let paid = |dollars: f64| Usage::new().with_input(1).with_cost(Some(dollars.into()));
    let (unpriced, uncounted) = (Usage::new().with_input(1), Usage::new().with_is_partial(true));
    let mut random = fastrand::Rng::with_seed(5);
    for (last, expected) in [(Usage::new(), Some(0.6)), (unpriced, None), (uncounted, None)] {
        for _ in 0..50 {
            let (mut parts, mut sum) = ([paid(0.1), paid(0.2), paid(0.3), last], Usage::new());
            random.shuffle(&mut parts);
            parts.into_iter().for_each(|part| sum += part);
            assert_eq!(sum.cost.map(f64::from), expected);
        }
    }
}
