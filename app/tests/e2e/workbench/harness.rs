//! The harness's stores, its tools and `dashr harness`.

use std::path::PathBuf;

use dashr_testbed::{Bed, DONE, Reply, Value, call, json, say, script, team};

use super::{STANDARD, first_conversation, flat, value};
use crate::{bed, has, lacks};

pub fn create(kind: &str, scope: &str, title: &str, content: &str) -> Reply {
    let entry = json!({ "action": "create", "kind": kind, "scope": scope, "title": title, "content": content });
    call("harness", entry)
}

fn remember(content: &str) -> Reply {
    call("memory_add", json!({ "content": content, "scope": "global" }))
}

fn global_store(bed: &Bed) -> PathBuf {
    bed.home.join("harness/global.jsonl")
}

/// One field of each item that `dashr harness` prints.
pub fn listed(bed: &Bed, command: &str, field: &str) -> Vec<String> {
    let items = bed.dashr(&["harness", command, "--json"]).exits(0).json();
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().into()).collect()
}

#[test]
fn a_note_reaches_as_far_as_its_scope() {
    let mut bed = bed();
    bed.write(".git/HEAD", "");
    let scopes = ["session", "project", "global"];
    let notes = scopes.map(|scope| create("prompt_note", scope, "Note", &format!("For {scope}!")));
    let seen = |text: &str| scopes.map(|scope| text.contains(&format!("\nFor {scope}!")));
    let ask = call("subagent", json!({ "prompt": "ROLE=child", "run_in_background": false }));
    let root = notes.into_iter().chain([ask, say(DONE)]).collect();
    let run = bed.start(team([("root", root), ("child", vec![say("Yes.")])]), &STANDARD);
    let run = run.wait().exits(0);
    let child = run.requests.iter().find(|it| it.session() != run.session()).unwrap();
    assert_eq!(seen(&child.conversation()), [true; 3], "in a child");
    assert_eq!(run.steps()[0].system(), run.steps()[4].system());
    has(&run.stderr, &["created a global prompt_note \"Note\": For global!"]);

    let fork = bed.dashr(&["session", "fork", run.session()]).exits(0).stdout;
    let list = call("harness", json!({ "action": "list", "scope": "session" }));
    has(&flat(&bed, [list], &["--resume", fork.trim()]).results()[0], &["For session!"]);
    bed.work = bed.write("deep/file", "").with_file_name("");
    assert_eq!(seen(&first_conversation(&bed)), [false, true, true], "in the repository");
    bed.work = bed.root.join("tmp");
    assert_eq!(seen(&first_conversation(&bed)), [false, false, true], "elsewhere");
}

#[test]
fn changes_roll_back_in_order_and_a_rollback_rolls_back() {
    let bed = bed();
    let made = flat(&bed, [create("memory", "project", "Deploy day", "Tuesday.")], &[]).results();
    let id = value(&made[0])["entry"]["id"].clone();
    let update = call("harness", json!({ "action": "update", "id": id, "content": "Thursday." }));
    flat(&bed, [update, call("memory_flush", json!({}))], &[]);
    let history = bed.dashr(&["harness", "history"]).exits(0).stdout;
    has(&history, &["- Tuesday.\n    + Thursday.", "memory_flush\n  deleted project memory"]);

    let changes = listed(&bed, "history", "id");
    let rollback = |change: &str| bed.dashr(&["harness", "rollback", change]);
    has(&rollback(&changes[1]).exits(1).stderr, &["roll back the later change first"]);
    for (change, left) in [(2, vec!["Thursday."]), (1, vec!["Tuesday."]), (0, vec![])] {
        rollback(&changes[change]).exits(0);
        assert_eq!(listed(&bed, "list", "content"), left);
    }
    rollback(listed(&bed, "history", "id").last().unwrap()).exits(0);
    has(&bed.dashr(&["harness", "list"]).exits(0).stdout, &["project  memory       Deploy day"]);
    has(&rollback("c0").exits(2).stderr, &["dashr harness history"]);
}

#[test]
fn bad_edits_are_refused_and_leave_no_trace() {
    let bed = bed();
    let harness = |arguments: Value| call("harness", arguments);
    let cases = [
        (harness(json!({ "action": "create", "content": "x" })), "needs `kind`"),
        (harness(json!({ "action": "create", "kind": "skill", "content": "x" })), "needs a title"),
        (harness(json!({ "action": "delete" })), "needs `id`"),
        (harness(json!({ "action": "get", "id": "p0" })), "NOT_FOUND"),
        (harness(json!({ "action": "update", "id": "", "content": "x" })), "NOT_FOUND"),
        (create("rumour", "project", "t", "x"), "INVALID_ARGS"),
        (create("memory", "galaxy", "t", "x"), "INVALID_ARGS"),
        (create("memory", "project", "t", " \n"), "blank"),
        (create("prompt_note", "project", "t", &"x".repeat(9_000)), "TOO_LARGE"),
        (create("subagent", "project", "Critic", "Find faults."), "\"version\":1"),
        (create("subagent", "project", "Critic", "Find faults."), "\"version\":1"),
        (create("subagent", "project", "critic", "Praise."), "already has"),
    ];
    let (replies, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for (result, expected) in flat(&bed, replies, &[]).results().iter().zip(expected) {
        has(result, &[expected]);
    }
    assert_eq!(listed(&bed, "history", "cause"), ["harness"]);
}

#[test]
fn a_spec_gives_a_child_its_instructions() {
    let bed = bed();
    let ask = |spec| {
        call(
            "subagent",
            json!({ "prompt": "ROLE=child", "spec": spec, "run_in_background": false }),
        )
    };
    let instructions = format!("{} Be merciless.", "Find faults. ".repeat(20));
    let root = vec![
        create("subagent", "session", "critic", &instructions),
        ask("fan"),
        ask("critic"),
        say(DONE),
    ];
    let run = bed.start(team([("root", root), ("child", vec![say("Bad.")])]), &STANDARD);
    let run = run.wait().exits(0);
    has(&run.results()[1], &["NOT_FOUND", "it has critic"]);
    let child = run.requests.iter().find(|it| it.session() != run.session()).unwrap();
    has(&child.raw, &["Be merciless."]);
}

#[test]
fn ten_thousand_memories_cost_under_four_kilobytes_and_the_right_ones_follow_a_request() {
    let bed = bed();
    let ask = |prompt, flags: &[&str]| {
        let run = bed.start_with(prompt, script([say(DONE)]), &[&STANDARD, flags].concat());
        run.wait().exits(0).requests.remove(0)
    };
    let prompt = "Which ports does the staging server of team 77 use?";
    let empty = ask(prompt, &[]).raw.len();
    flat(&bed, [remember("The staging port is 8443."), remember("数据库每周五晚上备份")], &[]);
    let mut store = bed.read(global_store(&bed));
    let mut line = value(store.lines().next().unwrap());
    for number in 0..10_000 {
        let entry = &mut line["change"]["edits"][0]["after"];
        let content =
            format!("The server of team {number} {}", "is very slow. ".repeat(number % 40));
        (entry["id"], entry["content"]) = (json!(format!("g{number}")), json!(content));
        entry["title"] = json!(format!("Team {number}"));
        store += &format!("{line}\n");
    }
    bed.write(global_store(&bed), store);

    let request = ask(prompt, &[]);
    assert!(request.raw.len() - empty <= 4096, "{}", request.conversation());
    has(&request.last(), &["Memories that may bear", "port is 8443", "team 77 "]);
    has(&ask("什么时候备份数据库？", &["--continue"]).last(), &["每周五晚上"]);
    assert_eq!(ask("And the staging port?", &["--continue"]).last(), "And the staging port?");
    assert_eq!(ask("What is the time?", &[]).last(), "What is the time?");
}

#[test]
fn sessions_that_write_at_once_lose_nothing() {
    const EACH: usize = 40;
    let beds = [bed(), bed(), bed()];
    let all_ready = std::sync::Arc::new(std::sync::Barrier::new(beds.len()));
    let running = beds.iter().enumerate().map(|(writer, bed)| {
        let facts = (0..EACH).map(|number| remember(&format!("Fact {number} of {writer}.")));
        let (facts, all_ready) = (facts.reduce(Reply::and).unwrap(), all_ready.clone());
        let together = Reply::from_fn(move |_| {
            all_ready.wait();
            facts.clone()
        });
        bed.model.play(script([together, say(DONE)]));
        bed.spawn(bed.run_command(&STANDARD).env("DASHR_HOME", &beds[0].home).arg("Go."))
    });
    for running in running.collect::<Vec<_>>() {
        lacks(&running.wait().exits(0).stderr, &["warning: line"]);
    }
    assert_eq!(listed(&beds[0], "list", "id").len(), beds.len() * EACH);
}

#[test]
fn a_damaged_store_is_reported_and_kept() {
    type Damage = fn(&str) -> String;
    let cases: [(Damage, &str, &[&str]); 4] = [
        // The columns are the damage, what the person is told, and the memories that survive it.
        (|_| "not JSON at all".into(), "line 1 of", &[]),
        (|store| store[..store.len() - 20].into(), "line 2 of", &["One."]),
        (|store| store.replacen('{', "<", 1), "is damaged", &["Two."]),
        (|store| store.replacen(":1,", ":2,", 1), "newer DASHR", &["Two."]),
    ];
    for (damage, warning, survivors) in cases {
        let bed = bed();
        flat(&bed, [remember("One."), remember("Two.")], &[]);
        let damaged = damage(&bed.read(global_store(&bed)));
        bed.write(global_store(&bed), &damaged);
        let run = flat(&bed, [remember("Three.")], &[]);
        assert_eq!(run.stderr.matches(warning).count(), 1, "{}", run.stderr);
        assert!(bed.read(global_store(&bed)).starts_with(&damaged));
        assert_eq!(listed(&bed, "list", "content"), [&["Three."], survivors].concat());
        has(&bed.dashr(&["harness", "list"]).stderr, &[warning, "global.jsonl"]);
    }
}

#[test]
fn an_edit_by_hand_is_picked_up_in_a_running_session() {
    let bed = bed();
    let store = global_store(&bed);
    let list = Reply::from_fn(move |_| {
        let text = std::fs::read_to_string(&store).unwrap().replace("8443", "84430");
        std::fs::write(&store, format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"))).unwrap();
        call("memory_list", json!({}))
    });
    let run = flat(&bed, [remember("The port is 8443."), list], &[]);
    assert_eq!(value(&run.results()[1])["entries"][0]["content"], "The port is 84430.");
    lacks(&run.stderr, &["damaged"]);
}

#[test]
fn a_store_that_cannot_be_opened_stops_no_session() {
    let bed = bed();
    std::fs::create_dir_all(global_store(&bed)).unwrap();
    let run = flat(&bed, [remember("One."), call("memory_add", json!({ "content": "Two." }))], &[]);
    has(&run.results()[0], &["FAILED: cannot write the harness store"]);
    has(&run.results()[1], &["\"scope\":\"project\""]);
    assert_eq!(run.stderr.matches("cannot be read").count(), 1, "{}", run.stderr);
}

#[test]
fn a_search_finds_words_in_any_form_and_parts_of_words() {
    let bed = bed();
    let facts = ["Releases are tagged by hand.", "The kubeconfig is in ops/.", "他喜欢喝绿茶"];
    let queries = ["release", "KUBE", "茶", "喜欢什么茶", "walrus"];
    let searches = queries.map(|query| call("memory_search", json!({ "query": query })));
    let results = flat(&bed, facts.map(remember).into_iter().chain(searches), &[]).results();
    let best: Vec<_> =
        results[3..].iter().map(|it| value(it)["entries"][0]["content"].clone()).collect();
    assert_eq!(json!(best), json!([facts[0], facts[1], facts[2], facts[2], null]));
}
