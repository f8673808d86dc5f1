//! What sessions share, and what removing them frees.

use std::fs;

use dashr_testbed::{Bed, DONE, Value, say, script};

use super::{FLAT, Person, bash, fork, stored};
use crate::sandbox::prepare;
use crate::{bed, has, lacks};

const MB: u64 = 1_000_000;

fn noise(seed: u64, length: u64) -> Vec<u8> {
    let mut bytes = vec![0; length as usize];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Adds a turn with a long request, and returns the session's id.
fn talk(bed: &Bed, words: &str, flags: &[&str]) -> String {
    let request = format!("{words} {}", "lorem ".repeat(10_000));
    let run = bed.start_with(&request, script([say(DONE)]), flags).wait().exits(0);
    run.session().to_owned()
}

fn listed(bed: &Bed) -> Vec<Value> {
    serde_json::from_value(bed.dashr(&["session", "list", "--json"]).exits(0).json()).unwrap()
}

#[test]
fn sessions_share_pieces_and_the_last_user_frees_them() {
    let bed = bed();
    bed.write("survey.bin", noise(1, 3 * MB));
    let first = bed.run([bash("true")], &FLAT).session().to_owned();
    let alone = stored(&bed);
    assert!(alone > 3 * MB, "{alone}");
    has(&bed.dashr(&["session", "list"]).stderr, &["also share 3.", " MB of checkpoints"]);
    // An insertion moves every byte after it.
    let edited = [b"new".to_vec(), noise(1, 3 * MB)].concat();
    bed.write("survey.bin", &edited);
    let second = bed.run([bash("rm survey.bin")], &FLAT).session().to_owned();
    assert!(stored(&bed) - alone < MB / 2, "{} after {alone}", stored(&bed));

    bed.dashr(&["session", "rm", &first]).exits(0);
    bed.dashr(&["run", "--resume", &second, "/rewind 1 files"]).exits(0);
    assert!(fs::read(bed.work.join("survey.bin")).unwrap() == edited);
    bed.dashr(&["session", "rm", &second]).exits(0);
    assert!(stored(&bed) < MB / 10, "{} bytes are left", stored(&bed));
    // What was known of the file must not stand for pieces that are gone.
    bed.run([bash("rm survey.bin")], &FLAT);
    bed.dashr(&["run", "--continue", "/rewind 1 files"]).exits(0);
    assert!(fs::read(bed.work.join("survey.bin")).unwrap() == edited);
}

#[test]
fn forks_share_their_log_and_outlive_it() {
    let bed = bed();
    let first = talk(&bed, "Herons.", &FLAT);
    talk(&bed, "Secret egrets.", &["--resume", &first]);
    let alone = stored(&bed);
    let second = fork(&bed, &[&first, "--at", "1"]);
    assert!(stored(&bed) - alone < 20_000, "{} after {alone}", stored(&bed));
    talk(&bed, "Puffins.", &["--resume", &second]);
    let third = fork(&bed, &[&second]);
    has(&bed.dashr(&["session", "search", "egrets"]).stdout, &[&first]);
    for id in [&first, &second] {
        bed.dashr(&["session", "rm", id]).exits(0);
    }
    assert_eq!(prepare(&bed, "grep -rl egrets $DASHR_HOME || true"), "");

    let [one] = &listed(&bed)[..] else { panic!("one session should be left") };
    assert_eq!((one["turns"].as_u64(), &one["title"].as_str().unwrap()[..7]), (Some(2), "Herons."));
    assert!(one["bytes"].as_u64().unwrap() > 120_000, "{one}");
    has(&bed.dashr(&["session", "search", "herons"]).stdout, &[&third]);
    let run = bed.run([], &["--resume", &third]);
    has(&run.steps()[0].conversation(), &["Herons.", "Puffins."]);
    lacks(&run.steps()[0].conversation(), &["egrets"]);

    fs::write(bed.session_dir(&third).join("past-1.jsonl"), "{}\n").unwrap();
    has(&bed.dashr(&["session", "show", &third]).exits(1).stderr, &["past-1.jsonl is damaged"]);
}

#[test]
fn prune_takes_what_is_old_with_its_children_and_nothing_that_is_open() {
    let bed = bed();
    let [old, recent] = ["Old.", "Recent."].map(|words| talk(&bed, words, &FLAT));
    let mut person = Person::new(&bed, &FLAT);
    person.turn("Open.", []);
    let open = person.session.as_str().unwrap().to_owned();
    let age = format!("touch -d '31 days ago' {{{old},{open}}}/session.jsonl");
    prepare(&bed, &format!("cd $DASHR_HOME/sessions; cp -r {old} {old}.2; {age}"));

    let prune = |args: &[&str]| bed.dashr(&[&["session", "prune", "--older-than"], args].concat());
    let rehearsal = prune(&["30d", "--dry-run"]).exits(0);
    has(&rehearsal.stdout, &[&old, " kB "]);
    has(&rehearsal.stderr, &[&format!("{open} is open"), "would remove 1 session"]);
    assert_eq!(listed(&bed).len(), 3);
    assert_eq!(prune(&["5w"]).exits(0).stdout, "");
    has(&prune(&["30D"]).exits(0).stdout, &[&old]);
    lacks(&prepare(&bed, "ls -A $DASHR_HOME/sessions"), &[&old]);
    has(&prune(&["0d"]).exits(0).stdout, &[&recent]);
    assert_eq!(prepare(&bed, "ls -A $DASHR_HOME/sessions").trim(), open);
    has(&person.turn("Go on.", []), &["Open."]);
    for wrong in ["30", "1.5d", "soon", "99999999999999999999d"] {
        has(&prune(&[wrong]).exits(2).stderr, &["such as 30d"]);
    }
}

#[test]
fn a_journal_with_no_number_left_is_named_and_stops_no_turn() {
    let bed = bed();
    let first = bed.run([bash("touch a")], &FLAT);
    let journal = bed.session_dir(first.session()).join("checkpoints/journal.jsonl");
    bed.write(&journal, format!("{}{{\"id\":{}}}\n", bed.read(&journal), u64::MAX));
    let run = bed.run([bash("touch b")], &["--continue"]);
    has(&run.stderr, &["checkpoints is damaged"]);
    assert!(bed.exists("b"));
}
