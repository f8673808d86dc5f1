//! A fork or a moved home is whole, and a log that cannot be read is named.

use dashr_testbed::{Bed, DONE, call, json, say, script, team};

use super::{STANDARD, flat};
use crate::{bed, has, lacks};

const SEEING: [&str; 2] = ["--set", "llm.vision=true"];
const DOT: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

/// A session with a picture, saved output and a child, and then a turn with a second child.
fn rich_session(bed: &Bed) -> String {
    bed.write("dot.gif", DOT);
    let child = || call("subagent", json!({ "prompt": "ROLE=scout", "run_in_background": false }));
    let first = vec![
        call("read_image", json!({ "file_path": "dot.gif" })),
        call("bash", json!({ "command": "seq 3000" })),
        child(),
        say(DONE),
    ];
    let roles = |root, answer| team([("root", root), ("scout", vec![say(answer)])]);
    let run =
        bed.start(roles(first, "Seen a heron."), &[STANDARD, SEEING].concat()).wait().exits(0);
    bed.start(roles(vec![child(), say(DONE)], "Seen an egret."), &["--continue"]).wait().exits(0);
    run.session().to_owned()
}

#[track_caller]
fn assert_whole(bed: &Bed, session: &str) -> String {
    let flags = [["--resume", session], SEEING].concat();
    let run = bed.run([call("list_agents", json!({}))], &flags);
    has(&run.steps()[0].raw, &["data:image/png"]);
    has(&run.results()[0], &[&format!("{session}.1")]);
    let told = run.steps()[0].conversation();
    let saved = told.split("the whole output is in ").nth(1).unwrap().split(' ').next().unwrap();
    assert_eq!(bed.read(saved).lines().count(), 3_000);
    let page = bed.dashr(&["session", "export", session, "--format", "html"]).exits(0).stdout;
    has(&page, &["data:image/png", &format!("{session}.1")]);
    page
}

#[test]
fn a_fork_outlives_its_original_and_a_home_can_be_moved() {
    let mut bed = bed();
    let original = rich_session(&bed);
    let fork = |flags: &[&str]| {
        bed.dashr(&[&["session", "fork", &original], flags].concat())
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    };
    let (whole, cut) = (fork(&[]), fork(&["--at", "1"]));
    bed.dashr(&["session", "rm", &original]).exits(0);
    lacks(&assert_whole(&bed, &cut), &["egret"]);

    let moved = bed.root.join("moved");
    std::fs::rename(&bed.home, &moved).unwrap();
    bed.env.insert("DASHR_HOME".into(), moved.display().to_string());
    has(&assert_whole(&bed, &whole), &[&format!("{whole}.2")]);
}

#[test]
fn a_log_that_is_damaged_at_its_start_is_named_and_not_passed_over() {
    let bed = bed();
    flat(&bed, [], &[]);
    let session = flat(&bed, [], &[]).session().to_owned();
    let path = bed.session_dir(&session).join("session.jsonl");
    bed.write(&path, "\0".repeat(40) + &bed.read(&path)[40..]);
    let named = [&*session, "damaged at line 1"];
    has(&bed.dashr(&["session", "list"]).exits(0).stdout, &named);
    has(bed.dashr(&["session", "list", "--json"]).json()[0]["damage"].as_str().unwrap(), &named);
    has(&bed.dashr(&["session", "search", "task"]).exits(1).stderr, &named);
    has(&bed.start(script([]), &["--continue"]).wait().exits(1).stderr, &named);
}

#[test]
fn an_event_that_is_nested_too_deeply_hides_no_other() {
    let bed = bed();
    let session = flat(&bed, [], &[]).session().to_owned();
    let path = bed.session_dir(&session).join("session.jsonl");
    let (seq, deep) = (bed.log(&session).len(), "[".repeat(5_000) + &"]".repeat(5_000));
    let event =
        format!(r#"{{"seq":{seq},"time":1,"type":"tool/nested","data":{{"arguments":{deep}}}}}"#);
    bed.write(&path, bed.read(&path) + &event + "\n");
    for command in [["export", &session], ["search", "task"]] {
        has(&bed.dashr(&[&["session"], &command[..]].concat()).exits(0).stdout, &["do the task"]);
    }
}
