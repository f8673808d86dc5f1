//! What a merge takes, what it refuses, and what a kill can do to it.

use std::time::Duration;

use dashr_testbed::{Bed, DONE, Signal, call, fuzz, json, say, script, team};

use super::{BRANCH, MERGE, play, sh};
use crate::{bed, has};

/// Every path with its type, right to run, and content or target.
const LISTING: &str = "find . -mindepth 1 \\( -type f -printf '%p %m ' -exec cksum {} \\; \\) \
    -o \\( -type l -printf '%p -> %l\\n' \\) | sort";

fn bash(command: &str) -> String {
    format!("await bash({command:?});")
}

#[test]
fn each_kind_of_conflict_is_named_and_changes_nothing() {
    let bed = bed();
    sh(
        &bed,
        "for name in line gone blob; do seq 9 > $name; done; printf '\\0' >> blob; mkdir in; touch in/a",
    );
    let child = "sed -i s/2/kid/ line gone blob; echo kid | tee both clean in/b folder";
    let parent = "sed -i s/2/me/ line; sed -i s/8/me/ blob; rm -r gone in; echo me > both; \
        mkdir folder ../outside; touch folder/mine; ln -s ../outside in";
    let session = play(&bed, &[BRANCH], &[&bash(child)], &[]).session().to_owned();
    sh(&bed, parent);
    let before = sh(&bed, LISTING);
    let conflicts =
        "{'files': [], 'conflicts': ['blob', 'both', 'folder', 'gone', 'in/b', 'line']}";
    assert_eq!(bed.cells(&[MERGE], &["--resume", &session]), [conflicts]);
    assert_eq!(sh(&bed, LISTING), before);
}

#[test]
fn a_merge_keeps_line_ends_and_can_be_repeated_after_more_work() {
    let bed = bed();
    let text = "\u{feff}one\r\ntwo\r\nthree\r\nfour\r\nfive";
    bed.write("tide.txt", text);
    let merge = format!("await edit('tide.txt', 'five', '5'); {MERGE}");
    let first = play(&bed, &[BRANCH, &merge], &["await edit('tide.txt', 'two', '2');"], &[]);
    assert_eq!(bed.read("tide.txt"), text.replace("two", "2").replace("five", "5"));

    let cell = dashr_testbed::cell;
    let again = cell("await agent_message('child', 'More.', kid['subagentId']);");
    let more = cell("await edit('tide.txt', '2', 'II'); found = [42]");
    let merge = cell("await agent_merge(kid['subagentId'], ['found']), found");
    let (root, more) = (first.session().to_owned(), script([more, say(DONE)]));
    let steps = std::sync::Mutex::new(vec![merge, again]);
    let scenario = move |request: &dashr_testbed::Request| match request.session() == root {
        true => {
            let mut steps = steps.lock().unwrap();
            let is_due = steps.len() == 2
                || request.conversation().contains("In its copy it changed tide.txt");
            steps.pop_if(|_| is_due).unwrap_or(say(DONE))
        }
        false => more(request),
    };
    let run = bed.start(std::sync::Arc::new(scenario), &["--continue"]).wait().exits(0);
    has(&run.results()[1], &["'conflicts': []}, [42]"]);
    assert_eq!(bed.read("tide.txt"), text.replace("two", "II").replace("five", "5"));
}

#[test]
fn a_wrong_name_or_a_read_only_sandbox_merges_nothing() {
    let bed = bed();
    let plain = "await agent_merge((await rlm('spawn', 'ROLE=kid', run_in_background=False))['subagentId'])";
    let root =
        [BRANCH, "await agent_merge(kid['subagentId'], ['rowz'])", "await agent_merge('nobody')"];
    let run = play(&bed, &root, &["rows = 1; await write('new', '');"], &[]);
    has(&run.results()[1], &["no variable `rowz`"]);
    has(&run.results()[2], &["no agent `nobody`"]);
    let run = play(&bed, &[MERGE, plain], &[], &["--continue", "--sandbox", "read-only"]);
    has(&run.results()[0], &["read-only"]);
    has(&run.results()[1], &["without `isolate`"]);
    assert!(!bed.exists("new"));
}

/// A script of changes, any of which may fail.
fn random_changes(random: &mut fastrand::Rng) -> String {
    let changes = [
        "mkdir -p $(dirname A); echo N >> A",
        "mkdir -p $(dirname A); head -c N /dev/zero > A",
        "rm -r A",
        "mv -T A B",
        "test -f A -a ! -L A && chmod +x A",
        "rm -r A; ln -s nowhereN A",
        "rm -r A; mkdir -p A; echo N > A/a",
    ];
    let paths = ["a", "b", "c/a", "c/b", "c/d/a", "'e f'", "c"];
    let mut change = || {
        let [template, a, b] = [&changes, &paths, &paths].map(|it| *random.choice(it).unwrap());
        template.replace('A', a).replace('B', b).replace('N', &random.u16(..).to_string())
    };
    (0..12).map(|_| format!("({}) 2>/dev/null\n", change())).collect::<String>() + "true"
}

fn seeded(bed: &Bed) {
    sh(bed, "mkdir -p c/d; for name in a b c/a c/d/a; do echo $name > $name; done");
}

/// The launcher is killed at a random moment of the merge, and a second merge must finish it.
#[test]
fn a_merge_gives_what_the_changes_would_have_given_even_after_a_kill() {
    const FLAT: [&str; 2] = ["--preset", "standard"];
    for (seed, mut random) in fuzz::seeds(4) {
        let (bed, twin, changes) = (bed(), bed(), random_changes(&mut random));
        [&bed, &twin].into_iter().for_each(seeded);
        sh(&twin, &format!("set +e\n{changes}"));
        let before = sh(&bed, LISTING);
        let start = json!({ "prompt": "ROLE=kid", "isolate": true, "run_in_background": false });
        let scenario = team([
            ("root", vec![call("subagent", start), say(DONE)]),
            ("kid", vec![call("bash", json!({ "command": changes })), say(DONE)]),
        ]);
        let session = bed.start(scenario, &FLAT).wait().exits(0).session().to_owned();
        assert_eq!(sh(&bed, LISTING), before, "seed {seed}");

        let merge = || call("agent_merge", json!({ "subagent_id": format!("{session}.1") }));
        let mut doomed = bed.start(script([merge(), say("").hanging()]), &["--continue"]);
        doomed.until("the call", |it| !it.requests().is_empty());
        // This waits for nothing: it picks the moment of the kill, and any moment must do.
        std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
        doomed.signal(Signal::SIGKILL);
        doomed.wait();
        has(&bed.run([merge()], &["--continue"]).results()[0], &[r#""conflicts":[]"#]);
        assert_eq!(sh(&bed, LISTING), sh(&twin, LISTING), "seed {seed}:\n{changes}");
    }
}
