//! What an editor can set and be asked through ACP.

use dashr_testbed::{Value, json, say, script};

use super::editor::Editor;
use super::tmux::FLAT;
use super::{ask_port, bash};
use crate::{bed, has, lacks};

fn current(response: &Value, option: &str) -> Value {
    let options = response["result"]["configOptions"].as_array();
    let found = options.and_then(|all| all.iter().find(|it| it["id"] == option));
    found.unwrap_or_else(|| panic!("no {option} in {response}"))["currentValue"].clone()
}

#[test]
fn the_model_the_effort_and_the_mode_are_options() {
    let bed = bed();
    bed.model.play(script([bash("touch planned"), say("One.")]));
    let mut editor = Editor::start(&bed, &FLAT);
    let session = editor.open(&bed, json!([]));
    let mut set = |option: &str, value: &str| {
        let params = json!({ "sessionId": session, "configId": option, "value": value });
        editor.ask("session/set_config_option", params)
    };
    for (option, value) in [("model", "compat/other"), ("effort", "high"), ("mode", "plan")] {
        assert_eq!(current(&set(option, value), option), value);
    }
    has(&set("mode", "sail")["error"].to_string(), &["cannot be `sail`"]);
    editor.turn(&session, "Touch it");
    let body = bed.model.requests()[0].body().clone();
    assert_eq!((&body["model"], &body["reasoning_effort"]), (&json!("other"), &json!("high")));
    assert!(!bed.exists("planned"));
    assert!(editor.updates("usage_update")[0]["used"].as_u64() > Some(0));
    assert!(editor.updates("agent_message_chunk").last().unwrap()["messageId"].is_string());
}

#[test]
fn an_open_question_is_a_form_if_the_editor_has_forms() {
    let bed = bed();
    let ask = || ask_port(&[]);
    bed.model.play(script([ask(), say("One."), ask(), say("Two.")]));
    let mut editor = Editor::able_to(&bed, &FLAT, json!({ "elicitation": { "form": {} } }));
    let session = editor.open(&bed, json!([]));
    let turn = editor.prompt(&session, "Sail");
    let form = editor.wait(0, |it| it["method"] == "elicitation/create");
    has(&form["params"]["message"].to_string(), &["Which port?"]);
    let result = json!({ "action": "accept", "content": { "answer": "Bergen" } });
    editor.send(json!({ "id": form["id"], "result": result }));
    editor.response(turn);
    has(&bed.model.requests()[1].last(), &["Bergen"]);

    let mut editor = Editor::start(&bed, &FLAT);
    let session = editor.open(&bed, json!([]));
    editor.turn(&session, "Sail");
    has(&bed.model.requests()[3].last(), &["can only offer a choice"]);
}

#[test]
fn an_editor_can_rewind_and_fork() {
    let bed = bed();
    let replies = [bash("echo low > tide"), say("One."), bash("echo high > tide"), say("Two.")];
    bed.model.play(script(replies.into_iter().chain([say("Three."), say("Four.")])));
    let mut editor = Editor::start(&bed, &FLAT);
    let session = editor.open(&bed, json!([]));
    for text in ["Make it low", "Make it high", "/rewind 2", "Go on", "/fork", "In the fork"] {
        let answers: &[_] = if text == "/rewind 2" { &["Take it back"] } else { &[] };
        has(&editor.command(&session, text, answers), &["end_turn"]);
    }
    assert_eq!(bed.read("tide"), "low\n");
    let requests = bed.model.requests();
    has(&requests[5].conversation(), &["Make it low", "Go on", "In the fork"]);
    lacks(&requests[5].conversation(), &["Make it high"]);
    assert_ne!(requests[5].session(), requests[4].session());
    editor.close();
}
