//! `refine` and `/refine`.

use dashr_testbed::{DONE, Reply, Value, call, json, say, script};

use super::desk::Desk;
use super::harness::{create, listed};
use super::{STANDARD, flat, value};
use crate::{bed, has, lacks};

fn refine() -> Reply {
    call("refine", json!({ "instructions": "Look at the tooling." }))
}

fn review(edits: Value) -> Reply {
    say(format!("Here {{they}} are:\n```json\n{}\n```", json!({ "edits": edits })))
}

#[test]
fn only_edits_with_real_evidence_are_made_and_they_roll_back_together() {
    let bed = bed();
    let made = flat(&bed, [create("memory", "project", "Installer", "We install with npm.")], &[]);
    let id = value(&made.results()[0])["entry"]["id"].clone();
    let edits = json!([
        { "action": "update", "id": id, "content": "Use pnpm.", "evidence": "never npm,\n only pnpm" },
        { "action": "create", "kind": "prompt_note", "scope": "global", "content": "Be terse.", "evidence": "Keep it short" },
        { "action": "create", "kind": "memory", "content": "Skip tests.", "evidence": "tests do not matter" },
        { "action": "create", "kind": "memory", "content": "Circular.", "evidence": "We install with npm" },
        { "action": "create", "kind": "memory", "content": "Bare." },
        { "action": "delete", "id": "p0", "evidence": "Keep it short" },
        { "action": "rewrite" },
    ]);
    let prompt = "Install it: never npm, only pnpm. Keep it short.";
    let run = bed.start_with(prompt, script([refine(), review(edits), say(DONE)]), &STANDARD);
    let run = run.wait().exits(0);
    let asked = &run.requests[1];
    assert_eq!((asked.purpose(), asked.tools().len()), ("refine", 0));
    has(&asked.conversation(), &[prompt, "We install with npm.", "Look at the tooling."]);

    let refined = value(&run.results()[0]);
    let count = |key: &str| refined[key].as_array().unwrap().len();
    assert_eq!((count("edits"), count("rejected")), (2, 5), "{refined:#}");
    has(&run.steps()[1].conversation(), &["Your harness notes", "Be terse."]);
    has(&run.stderr, &["because: Keep it short"]);
    has(&bed.dashr(&["harness", "history"]).stdout, &["refine\n", "evidence: Keep it short"]);
    bed.dashr(&["harness", "rollback", refined["id"].as_str().unwrap()]).exits(0);
    assert_eq!(listed(&bed, "list", "content"), ["We install with npm."]);
}

#[test]
fn a_cut_or_garbled_review_changes_nothing() {
    let bed = bed();
    let edit =
        json!({ "action": "create", "kind": "memory", "content": "x", "evidence": "do the task" });
    let replies = [refine(), review(json!([edit])).cut(), refine(), say("All is well.")];
    let results = flat(&bed, replies, &[]).results();
    has(&results[0], &["FAILED", "cut off"]);
    has(&results[1], &["FAILED", "not the JSON"]);
    assert!(listed(&bed, "history", "id").is_empty());
}

#[test]
fn an_entry_that_changes_during_the_review_is_left_alone() {
    let bed = bed();
    let made = flat(&bed, [create("memory", "global", "Day", "Tuesday.")], &[]);
    let id = value(&made.results()[0])["entry"]["id"].clone();
    let store = bed.home.join("harness/global.jsonl");
    let slow_review = Reply::from_fn(move |_| {
        let text = std::fs::read_to_string(&store).unwrap();
        std::fs::write(&store, format!("{text}{}", text.replace("Tuesday", "Friday"))).unwrap();
        review(json!([{ "action": "delete", "id": id, "evidence": "do the task" }]))
    });
    has(&flat(&bed, [refine(), slow_review], &[]).results()[0], &["changed during the review"]);
    assert_eq!(listed(&bed, "list", "content"), ["Friday."]);
}

#[test]
fn the_command_reviews_what_tools_said() {
    let bed = bed();
    let desk = Desk::open(&bed, "standard");
    assert_eq!(desk.command("refine", "").unwrap(), "Nothing was changed.");
    desk.turn([call("bash", json!({ "command": "echo \"the port is $((8400 + 43))\"" }))]);
    let edit = json!({ "action": "create", "kind": "memory", "content": "Port 8443.", "evidence": "the port is 8443" });
    bed.model.play(script([review(json!([edit]))]));
    has(&desk.command("refine", "ports").unwrap(), &["dashr harness rollback c"]);
    has(&desk.last_request().conversation(), &["command: echo \"the port"]);
    lacks(&desk.last_request().conversation(), &["Workspace:"]);
    assert_eq!(listed(&bed, "list", "scope"), ["session"]);
}
