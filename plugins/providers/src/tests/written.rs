//! Thinking and calls that arrive as text.

use dashr_sdk::llm::Delta;
use dashr_sdk::prelude::*;

use super::replies::{chunks, outline, read};
use crate::draft::ThinkTags;

fn reading(text: &str) -> String {
    outline(&read("compat", &chunks(&[json!({ "content": text })], "stop")))
}

#[test]
fn a_tag_that_opens_the_reply_is_thinking() {
    for (text, expected) in [
        ("<think>\nHm.\n</think>\n\nYes.", "(Hm.) Yes."),
        ("\n<think></think>Yes.", "Yes."),
        ("[THINK]Hm.[/THINK]Yes.", "(Hm.) Yes."),
        ("Hm.\n</think>\n\nYes.", "(Hm.) Yes."),
        ("<think>Hm.</think>Write <think>so</think>.", "(Hm.) Write <think>so</think>."),
        ("<think>It never ends", "TRANSIENT"),
    ] {
        assert_eq!(reading(text), expected, "{text}");
    }
}

#[test]
fn where_a_tag_is_cut_makes_no_difference_to_what_is_shown() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let text: Vec<_> = " ◁think▷a</b ◁/thi c◁/think▷d<think>".chars().collect();
        let (mut tags, mut thought, mut said) =
            (ThinkTags::default(), String::new(), String::new());
        for piece in text.chunks(random.usize(1..9)) {
            for delta in tags.sort(Delta::Text(piece.iter().collect())) {
                match delta {
                    Delta::Reasoning(more) => thought += &more,
                    Delta::Text(more) => said += &more,
                    other => panic!("{other:?}"),
                }
            }
        }
        assert_eq!((&*thought, &*said), ("a</b ◁/thi c", "d<think>"));
    }
}

#[test]
fn a_call_in_a_templates_syntax_is_run() {
    let call = r#"{"name": "f", "arguments": {"cell": "1", "x": 2}}"#;
    let run = r#"new:f{"cell":"1","x":2}"#;
    let qwen = "<function=f>\n<parameter=cell>\n1\n</parameter>\n<parameter=x>\n2\n</parameter>\n</function>";
    let glm = "f\n<arg_key>cell</arg_key>\n<arg_value>1</arg_value><arg_key>x</arg_key><arg_value>2</arg_value>\n";
    let tagged = format!("<tool_call>\n{call}\n</tool_call>");
    for (text, expected) in [
        (format!("I will look.\n{tagged}"), format!("I will look. {run}")),
        (format!("I will look. {tagged}\n"), format!("I will look. {run}")),
        (format!("<think>Hm.</think>{tagged}\n{tagged}"), format!("(Hm.) {run} {run}")),
        (format!("<tool_call>{call}"), run.into()),
        (format!("<tool_call>\n{qwen}\n</tool_call>"), run.into()),
        (qwen.into(), run.into()),
        (format!("<tool_call>{glm}</tool_call>"), run.into()),
        (format!("[TOOL_CALLS][{call}]"), run.into()),
        (r#"[TOOL_CALLS]f[ARGS]{"cell": "1", "x": 2}"#.into(), run.into()),
        (format!("<|python_tag|>{}", call.replace("arguments", "parameters")), run.into()),
        (format!("```json\n{call}\n```"), run.into()),
        (tagged.replace("\"1\"", "\"</tool_call>\""), run.replace("\"1\"", "\"</tool_call>\"")),
    ] {
        assert_eq!(reading(&text), expected, "{text}");
    }
}

#[test]
fn a_call_that_cannot_be_run_is_asked_for_again() {
    for text in [
        "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"cell\": \"print(\n</tool_call>",
        "Now.\n<tool_call>\n<function=f>\n<parameter=cell>\nhalf a cell",
        "<tool_call>{\"name\": \"f\", \"arguments\": {}}</tool_call>\nThat gave 7.",
        "Let me see.<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f",
        "<minimax:tool_call>\n<invoke name=\"f\">",
    ] {
        assert_eq!(reading(text), "TRANSIENT", "{text}");
    }
}

#[test]
fn an_answer_that_mentions_a_tag_stays_whole() {
    for text in [
        "Qwen thinks in <think> and </think> tags.",
        "It looks so:\n```\n<think>\nHm.\n</think>\n```\nThat is all.",
        "It ends so:\n```\n</think>\n```",
        "<tool_call> is the tag that Qwen uses.",
        "Use `<tool_call>{\"name\": \"f\", \"arguments\": {}}</tool_call>`",
        "It writes <tool_call>{\"name\": \"f\", \"arguments\": {}}</tool_call> for a call.",
        "Like this:\n```xml\n<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n</tool_call>\n```",
        "The parser looks for <function=NAME> and <tool_call>",
        "The tags are: <tool_call> and </tool_call>.",
        "{\"name\": \"Ada\", \"arguments\": [\"pro\", \"con\"]}",
    ] {
        assert_eq!(reading(text), text);
    }
}
