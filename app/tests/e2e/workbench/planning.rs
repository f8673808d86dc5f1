//! Todos, goals, heartbeats, questions and plan mode.

use std::sync::Arc;

use dashr_testbed::{DONE, Reply, Request, call, cell, error, eventually, json, say, script, team};

use super::desk::Desk;
use super::{STANDARD, flat, value};
use crate::{bed, has, lacks};

fn create_goal(rounds: u32) -> Reply {
    call("create_goal", json!({ "objective": "Paint the fence", "max_rounds": rounds }))
}

fn update_goal(action: &str) -> Reply {
    call("update_goal", json!({ "action": action }))
}

fn write(path: &str) -> Reply {
    call("write", json!({ "file_path": path, "content": "x" }))
}

#[test]
fn a_goal_stops_at_its_round_limit_however_the_model_tries_to_extend_it() {
    let bed = bed();
    let replies = [
        create_goal(9_999),
        create_goal(2),
        say("Begun."),
        create_goal(50),
        update_goal("pause"),
        update_goal("resume"),
        say("Half."),
    ];
    let run = flat(&bed, replies, &[]);
    has(&run.results()[0], &["LIMIT"]);
    has(&run.results()[2], &["still active"]);
    has(&run.steps()[7].last(), &["Round 2 of 2 of your goal: Paint the fence"]);
    has(&run.stderr, &["not met after its 2 rounds"]);
    let resumed = flat(&bed, [call("get_goal", json!({}))], &["--continue"]);
    assert_eq!(value(&resumed.results()[0])["goal"]["status"], "limit");
}

#[test]
fn a_goal_does_not_outrun_a_failure_and_goes_on_after_a_resume() {
    let bed = bed();
    bed.start(script([create_goal(5), say("Begun."), error(400, "no")]), &STANDARD).wait().exits(1);
    let run = flat(&bed, [say("Back."), update_goal("blocked")], &["--continue"]);
    has(&run.steps()[1].last(), &["Round 2 of 5"]);
}

#[test]
fn a_goal_waits_for_children_who_can_have_none() {
    let bed = bed();
    let start = call("subagent", json!({ "prompt": "ROLE=child", "run_in_background": true }));
    let root = vec![create_goal(3), start, say("Waiting."), update_goal("complete"), say(DONE)];
    let sessions = bed.home.join("sessions");
    let late = Reply::from_fn(move |request| {
        let log = sessions.join(request.session().trim_end_matches(".1")).join("session.jsonl");
        let rests = || std::fs::read_to_string(&log).unwrap().contains("turn/end");
        eventually("the end of the root's turn", rests);
        create_goal(1)
    });
    let child = vec![late, say("The paint is bought.")];
    let run = bed.start(team([("root", root), ("child", child)]), &STANDARD).wait().exits(0);
    has(&run.steps()[3].last(), &["The paint is bought."]);
    lacks(&run.steps()[4].raw, &["Round 1"]);
    assert!(run.requests.iter().any(|request| request.last().contains("UNAUTHORIZED")));
}

#[test]
fn a_person_sets_resumes_and_clears_a_goal() {
    let bed = bed();
    let desk = Desk::open(&bed, "standard");
    has(&desk.command("goal", "").unwrap(), &["There is no goal"]);
    assert!(desk.command("goal", "pause").is_err());
    bed.model.play(script([say("Begun."), update_goal("blocked"), say("No brush.")]));
    desk.command("goal", "Paint the Fence").unwrap();
    let desk = desk.resume();
    assert_eq!(
        desk.command("goal", "").unwrap(),
        "Goal (blocked, 1 of 20 rounds): Paint the Fence"
    );
    bed.model.play(script([update_goal("complete"), say(DONE)]));
    desk.command("goal", "resume").unwrap();
    has(&desk.command("goal", "").unwrap(), &["complete, 2 of 20"]);
    desk.command("goal", "clear").unwrap();
    assert_eq!(desk.resume().turn([call("get_goal", json!({}))]), [r#"{"goal":null}"#]);
}

#[test]
fn todos_are_logged_and_repeated_only_once_compaction_has_hidden_them() {
    let bed = bed();
    let todos = json!([
        { "content": "Buy paint", "status": "completed" },
        { "content": "Sand the fence", "status": "in_progress" },
    ]);
    let run = flat(&bed, [call("todo_write", json!({ "todos": todos }))], &[]);
    assert_eq!(value(&run.results()[0]), json!({ "remaining": 1 }));
    lacks(&run.steps()[1].conversation(), &["Your todo list"]);
    let log = bed.log(run.session());
    assert_eq!(log.iter().find(|it| it["type"] == "todo/write").unwrap()["data"]["todos"], todos);

    bed.write("long.txt", "A line of filler.\n".repeat(300));
    let scenario = Arc::new(|request: &Request| match request.purpose() {
        "compaction" => say("Summary 31."),
        _ if request.raw.contains("Summary 31.") => say(DONE),
        _ => call("read", json!({ "file_path": "long.txt" })),
    });
    let flags =
        ["--continue", "--max-steps", "40", "--set", "compaction.recency_window_tokens=20000"];
    let resumed = bed.start(scenario, &flags).wait().exits(0);
    has(&resumed.steps().last().unwrap().conversation(), &["- [in_progress] Sand the fence"]);
}

#[test]
fn what_needs_a_person_is_unavailable_without_one() {
    let replies = [
        call("ask_user_question", json!({ "questions": [{ "id": "a", "question": "Why?" }] })),
        call("exit_plan_mode", json!({ "plan": "Paint." })),
        call("rlm_heartbeat", json!({ "action": "create", "instruction": "Look." })),
    ];
    for result in flat(&bed(), replies, &[]).results() {
        has(&result, &["UNAVAILABLE: no person is here"]);
    }
}

#[test]
fn questions_are_asked_in_order() {
    let bed = bed();
    let desk = Desk::open(&bed, "standard");
    desk.person.answers.lock().extend(["green", "by Friday"]);
    let questions = json!([
        { "id": "colour", "question": "Which colour?", "options": ["red", "green"] },
        { "id": "when", "question": "When?" },
    ]);
    let results = desk.turn([call("ask_user_question", json!({ "questions": questions }))]);
    let answers =
        json!([{ "id": "colour", "answer": "green" }, { "id": "when", "answer": "by Friday" }]);
    assert_eq!(value(&results[0])["answers"], answers);
    assert_eq!(desk.person.asked.lock()[0].options, ["red", "green"]);
}

#[test]
fn plan_mode_stops_writes_through_a_resume_until_a_plan_is_approved() {
    let bed = bed();
    let touch = |path: &str| call("bash", json!({ "command": format!("touch {path}") }));
    let propose = || call("exit_plan_mode", json!({ "plan": "1. Sand it." }));
    let desk = Desk::open(&bed, "standard");
    bed.model.play(script([write("early"), say(DONE)]));
    desk.command("plan", "Paint the fence").unwrap();
    has(&desk.last_request().conversation(), &["Plan mode is on", "Paint the fence", "DENIED"]);

    let desk = desk.resume();
    desk.person.answers.lock().extend(["Use green.", "Approve and start"]);
    let results = desk.turn([propose(), touch("refused"), propose(), touch("approved"), propose()]);
    assert_eq!(value(&results[0]), json!({ "approved": false, "feedback": "Use green." }));
    assert_eq!(desk.person.asked.lock()[0].detail, "1. Sand it.");
    has(&results[4], &["plan mode is off"]);
    desk.resume().turn([write("later")]);
    let written = ["early", "refused", "approved", "later"].map(|path| bed.exists(path));
    assert_eq!(written, [false, false, true, true]);
}

#[test]
fn a_kernel_keeps_its_variables_into_plan_mode_and_out_of_it() {
    let bed = bed();
    let desk = Desk::open(&bed, "rlm");
    desk.turn([cell("colour = 'green'")]);
    desk.command("plan", "").unwrap();
    desk.person.answers.lock().push_back("Approve and start");
    let paint = || cell("with open('fence', 'w') as fence: fence.write(colour * coats)");
    let propose = cell("coats = 2\nawait exit_plan_mode('Paint it ' + colour)");
    let results = desk.turn([paint(), propose, paint()]);
    has(&results[0], &["PermissionError"]);
    assert_eq!(bed.read("fence"), "greengreen", "{results:#?}");
}

#[test]
fn plan_mode_confines_a_cell_even_with_full_access() {
    let bed = bed();
    let flags = ["--sandbox", "danger-full-access", "--set", "planning.plan_mode=true"];
    let run = bed.run([cell("open('a.txt', 'w')")], &flags);
    has(&run.results()[0], &["PermissionError"]);
    assert!(!bed.exists("a.txt"));
}

#[test]
fn heartbeats_merge_survive_a_resume_and_stop_when_deleted() {
    let bed = bed();
    let heartbeat = |arguments| call("rlm_heartbeat", arguments);
    let delete = heartbeat(json!({ "action": "delete", "id": "beat-1" }));
    let beats = |request: &Request| request.conversation().matches("beat-1: Stir the pot.").count();
    let desk = Desk::open(&bed, "standard");
    desk.turn([heartbeat(json!({ "action": "create", "instruction": "Stir the pot." }))]);

    let desk = desk.resume();
    let long_turn = [
        heartbeat(json!({ "action": "update", "id": "beat-1", "interval": 1 })),
        call("bash", json!({ "command": "sleep 2.5" })),
        say("Waiting."),
    ];
    bed.model.play(script(long_turn.into_iter().chain([delete, say("Stirred.")])));
    desk.send();
    eventually("a beat", || desk.last_request().last() == r#"{"heartbeats":[]}"#);
    desk.settle();
    // By the first beat of a slower one, the deleted one would have come again.
    let slower = json!({ "action": "create", "instruction": "Taste.", "interval": 2 });
    let delete = heartbeat(json!({ "action": "delete", "id": "beat-2" }));
    bed.model.play(script([heartbeat(slower), say("Set."), delete, say("Tasted.")]));
    desk.send();
    eventually("its beat", || desk.last_request().conversation().contains("beat-2: Taste."));
    desk.settle();
    assert_eq!(beats(&desk.last_request()), 1);
}
