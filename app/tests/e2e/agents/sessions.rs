//! Stored sessions: resuming, damage, forks and listing.

use std::fs;

use dashr_testbed::{Bed, DONE, Gate, Signal, json, say, script};

use super::{FLAT, bash, flat};
use crate::{bed, has, lacks};

fn say_to(bed: &Bed, prompt: &str, flags: &[&str]) -> dashr_testbed::Run {
    bed.start_with(prompt, script([say(DONE)]), flags).wait().exits(0)
}

#[test]
fn a_crash_runs_nothing_again_and_says_what_may_have_run() {
    let bed = bed();
    let calls = bash("echo ran >> runs; sleep 600")
        .and(dashr_testbed::call("write", json!({ "file_path": "never", "content": "" })));
    let mut running = bed.start(script([calls]), FLAT);
    running.until("the command", |_| bed.exists("runs"));
    running.signal(Signal::SIGKILL);
    running.wait();
    let results = bed.run([], &["--continue"]).steps()[0].results();
    has(&results[0], &["may have partly run"]);
    has(&results[1], &["never started"]);
    assert_eq!((bed.read("runs").as_str(), bed.exists("never")), ("ran\n", false));
}

/// Wherever a log is cut, it resumes with a valid request, and keeps every whole line.
#[test]
fn a_log_cut_at_any_byte_resumes() {
    let bed = bed();
    let flags = ["--preset", "minimal"];
    let session =
        bed.run([bash("echo é").and(bash("false")), bash("true")], &flags).session().to_owned();
    let path = bed.session_dir(&session).join("session.jsonl");
    let whole = fs::read(&path).unwrap();
    let ends: Vec<_> = (0..whole.len()).filter(|at| whole[*at] == b'\n').collect();
    let mut rng = fastrand::Rng::with_seed(7);
    for lines in ends.windows(2) {
        let cut = [lines[0], lines[0] + 1, rng.usize(lines[0]..lines[1])][rng.usize(..3)];
        fs::write(&path, &whole[..cut]).unwrap();
        say_to(&bed, "Go on.", &["--resume", &session]);
        assert!(fs::read(&path).unwrap().starts_with(&whole[..=lines[0]]), "cut at {cut}");
        let seqs: Vec<_> =
            bed.log(&session).iter().map(|event| event["seq"].as_u64().unwrap()).collect();
        assert_eq!(seqs, Vec::from_iter(0..seqs.len() as u64), "cut at {cut}");
    }
}

#[test]
fn damage_is_reported_and_the_file_is_kept() {
    let bed = bed();
    let session = bed.run([], FLAT).session().to_owned();
    let path = bed.session_dir(&session).join("session.jsonl");
    let whole = bed.read(&path);
    let without_a_line: String =
        whole.split_inclusive('\n').enumerate().filter(|(at, _)| *at != 2).map(|it| it.1).collect();
    let cases = [
        (whole.replacen("{\"seq\":1,", "{\"seq\"", 1), "damaged at line 3"),
        (without_a_line, "event 2 where 1 belongs"),
        (whole.replacen("{\"version\":1", "{\"version\":99", 1), "upgrade dashr"),
        (String::new(), "damaged at line 1"),
    ];
    for (text, cause) in cases {
        fs::write(&path, &text).unwrap();
        has(&bed.start(script([]), &["--resume", &session]).wait().exits(1).stderr, &[cause]);
        assert_eq!(bed.read(&path), text);
    }
    bed.dashr(&["session", "rm", &session]).exits(0);
    assert!(!path.exists());
}

#[test]
fn an_editors_changes_and_unknown_events_are_carried_through() {
    let bed = bed();
    let session = say_to(&bed, "First words.", FLAT).session().to_owned();
    let path = bed.session_dir(&session).join("session.jsonl");
    let unknown =
        json!({ "seq": bed.log(&session).len(), "time": 1, "type": "later/kind", "novel": [1] })
            .to_string();
    fs::write(&path, format!("\u{feff}{}\r\n{unknown}", bed.read(&path).replace('\n', "\r\n")))
        .unwrap();
    let copy = bed.dashr(&["session", "fork", &session]).exits(0).stdout;
    for id in [&session, copy.trim()] {
        has(&say_to(&bed, "More.", &["--resume", id]).steps()[0].conversation(), &["First words."]);
        has(&bed.read(bed.session_dir(id).join("session.jsonl")), &[&unknown]);
    }
}

#[test]
fn a_session_in_use_can_be_read_and_forked_but_not_opened() {
    let (bed, gate) = (bed(), Gate::default());
    let mut running = bed.start(script([gate.before(say(DONE))]), FLAT);
    running.until("the request", |it| !it.requests().is_empty());
    let session = running.requests()[0].session().to_owned();
    has(
        &bed.spawn(&mut bed.run_command(&["--resume", &session, "Me too."])).wait().exits(1).stderr,
        &["in use"],
    );
    bed.dashr(&["session", "rm", &session]).exits(1);
    bed.dashr(&["session", "fork", &session]).exits(0);
    gate.open();
    running.wait().exits(0);
}

#[test]
fn a_fork_can_be_cut_after_a_turn() {
    let bed = bed();
    let session = say_to(&bed, "First words.", FLAT).session().to_owned();
    say_to(&bed, "Second words.", &["--continue"]);
    has(&bed.dashr(&["session", "fork", &session, "--at", "3"]).exits(2).stderr, &["has 2 turns"]);
    let copy = bed.dashr(&["session", "fork", &session[..6], "--at", "1"]).exits(0).stdout;
    let branch = say_to(&bed, "Third words.", &["--resume", copy.trim()]);
    has(&branch.steps()[0].conversation(), &["First words."]);
    lacks(&branch.steps()[0].conversation(), &["Second words."]);
    assert!(branch.steps()[0].tools().contains(&"grep".into()), "the fork keeps its preset");

    let listed = bed.dashr(&["session", "list", "--json"]).json();
    assert_eq!(
        [&listed[0]["id"], &listed[0]["forkedFrom"], &listed[1]["title"]],
        [copy.trim(), &session, "First words."]
    );
}

#[test]
fn a_full_disk_stops_the_run_and_the_session_opens_afterwards() {
    let bed = bed();
    bed.model.play(std::sync::Arc::new(|_| bash("seq 2000")));
    // A limit on the size of files fails a write as a full disk does, and needs no privilege.
    let mut limited = bed.program("bash");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$@\"", "bash"]).arg(&bed.binary);
    let run =
        bed.spawn(limited.arg("run").args(bed.model_flags()).args(flat(&["Go."]))).wait().exits(1);
    has(&run.stderr, &["free some disk space"]);
    say_to(&bed, "Go on.", &["--continue"]);
}
