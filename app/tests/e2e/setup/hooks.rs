//! Hooks: what they are given, and what their answers do.

use dashr_testbed::{
    Bed, DONE, Signal, Value, call, eventually, is_alive, json, say, script, team,
};

use super::{FLAT, bash, flat, on, taken, user_settings};
use crate::{bed, has, lacks};

const LOG: &str = "cat >> inputs";

fn inputs(bed: &Bed) -> Vec<Value> {
    taken(bed, "inputs").iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn answering(fields: Value) -> String {
    format!("echo '{}'", json!({ "hookSpecificOutput": fields }))
}

#[test]
fn every_event_comes_with_the_usual_fields() {
    let bed = bed();
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        "SubagentStop",
        "Stop",
        "SessionEnd",
    ];
    user_settings(&bed, json!({ "hooks": Value::from_iter(events.map(|it| (it, on("*", LOG)))) }));
    let root = vec![
        call("bash", json!({ "command": "echo hi", "timeout": 5 })),
        call("read", json!({ "path": "missing.txt" })),
        call("subagent", json!({ "prompt": "ROLE=kid", "run_in_background": false })),
        say(DONE),
    ];
    let run =
        bed.start(team([("root", root), ("kid", vec![say("Moored.")])]), &FLAT).wait().exits(0);
    let mut inputs = inputs(&bed);
    // These two run side by side.
    inputs[..2].sort_by_key(|input| input["hook_event_name"].to_string());
    let seen = inputs
        .iter()
        .map(|it| format!("{} {}", it["hook_event_name"], it["tool_name"]).replace('"', ""));
    let expected = "SessionStart null, UserPromptSubmit null, PreToolUse Bash, PostToolUse Bash, PreToolUse Read, \
        PostToolUseFailure Read, PreToolUse Agent, SubagentStop null, PostToolUse Agent, Stop null, SessionEnd null";
    assert_eq!(Vec::from_iter(seen).join(", "), expected);
    assert!(inputs.iter().all(|it| it["session_id"] == run.session()
        && bed.exists(it["transcript_path"].as_str().unwrap())));
    assert_eq!(
        (inputs[2]["tool_input"]["timeout"].as_f64(), &inputs[3]["tool_response"]["stdout"]),
        (Some(5000.0), &json!("hi\n"))
    );
    assert_eq!(inputs[4]["tool_input"]["file_path"], json!(bed.work.join("missing.txt")));
    assert_eq!(inputs[7]["last_assistant_message"], "Moored.");
}

#[test]
fn a_hook_blocks_changes_and_allows_but_never_beats_a_rule() {
    let bed = bed();
    let rule = |condition: &str, command: String| json!({ "command": command, "if": condition });
    let changing =
        |to| answering(json!({ "permissionDecision": "allow", "updatedInput": { "command": to } }));
    let before = [
        rule("Bash(touch blocked)", "echo Not on a Friday. >&2; exit 2".into()),
        rule("Bash(touch asked)", answering(json!({ "permissionDecision": "ask" }))),
        rule("Bash(touch old)", changing("touch new")),
        rule("Bash(touch sly)", changing("touch denied")),
    ];
    let hooks = json!({
        "SessionStart": on("startup", "echo The branch is tide."),
        "PreToolUse": [{ "matcher": "^Ba", "hooks": before }],
        "PostToolUse": on("Edit|Bash", "echo The linter objects. >&2; exit 2"),
    });
    user_settings(
        &bed,
        json!({ "hooks": hooks, "permissions": { "deny": ["Bash(touch denied)"] } }),
    );
    let cells = [
        "await bash('touch blocked')",
        "!touch blocked",
        "await bash('touch asked')",
        "await bash('touch old')",
        "await bash('touch sly')",
    ];
    let run = bed.run(cells.map(dashr_testbed::cell), &["--ask"]);
    let made =
        ["blocked", "asked", "old", "new", "sly", "denied"].into_iter().filter(|it| bed.exists(it));
    assert_eq!(Vec::from_iter(made), ["new"]);
    run.results()[..2].iter().for_each(|result| has(result, &["Not on a Friday."]));
    has(&run.requests[0].conversation(), &["The branch is tide."]);
    has(&run.requests[4].conversation(), &["The linter objects."]);
}

#[test]
fn a_refusal_with_no_reason_gives_the_model_its_message_for_the_person() {
    let (bed, deny) = (bed(), json!({ "permissionDecision": "deny" }));
    let cases = [
        (json!({ "hookSpecificOutput": deny, "systemMessage": "Use trash." }), "Use trash."),
        (json!({ "decision": "block", "reason": "", "systemMessage": "Use trash." }), "Use trash."),
        (
            json!({ "decision": "block", "reason": "Not now.", "systemMessage": "Psst." }),
            "Not now.",
        ),
    ];
    for (said, reason) in cases {
        user_settings(
            &bed,
            json!({ "hooks": { "PreToolUse": on("", &format!("echo '{said}'")) } }),
        );
        let expected = format!("DENIED: the user's hook stopped this: {reason}");
        assert_eq!(flat(&bed, [bash("true")], &[]).results(), [expected]);
    }
}

#[test]
fn a_hook_drops_a_request_sends_the_agent_on_and_stops_it() {
    let bed = bed();
    let hooks = json!({
        "UserPromptSubmit": on("", "if grep -q password; then echo It has a secret. >&2; exit 2; fi"),
        "Stop": on("", "echo Run the tests. >&2; exit 2"),
        "PreToolUse": on("Bash", r#"echo '{"continue": false, "stopReason": "Enough."}'"#),
    });
    user_settings(&bed, json!({ "hooks": hooks }));
    has(
        &bed.start_with("My password", script([]), &FLAT).wait().exits(1).stderr,
        &["It has a secret."],
    );
    let run = bed.start(script(vec![say("Done."); 9]), &FLAT).wait().exits(0);
    assert_eq!(run.requests[8].conversation().matches("Run the tests.").count(), 8);
    has(
        &bed.start(script([bash("touch made")]), &FLAT).wait().stderr,
        &["stopped the agent: Enough."],
    );
    assert!(!bed.exists("made"));
}

#[test]
fn a_hook_that_fails_is_reported_and_one_that_hangs_blocks_no_interrupt() {
    let bed = bed();
    let broken = [
        json!({ "command": "echo Broken. >&2; exit 1" }),
        json!({ "command": "sleep 500", "timeout": 0.1 }),
        json!({ "command": "sleep 500 &" }),
    ];
    user_settings(&bed, json!({ "hooks": { "PreToolUse": [{ "hooks": broken }] } }));
    let run = flat(&bed, [bash("echo ran")], &[]);
    has(&run.stderr, &["exited with 1: Broken.", "over 0.1 s"]);
    lacks(&run.stderr, &["sleep 500 &"]);
    assert_eq!(run.results(), ["ran"]);

    for event in ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse"] {
        user_settings(
            &bed,
            json!({ "hooks": { event: on("", "echo $$ > pid.new; mv pid.new pid; exec sleep 500") } }),
        );
        let mut running = bed.start(script([bash("true")]), &FLAT);
        running.until("the hook to start", |_| bed.exists("pid"));
        running.signal(Signal::SIGINT);
        running.wait().exits(130);
        let pid = taken(&bed, "pid")[0].parse().unwrap();
        eventually("the hook to end", || !is_alive(pid));
    }
}
