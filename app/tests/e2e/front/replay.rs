//! `dashr replay`.

use dashr_testbed::{Signal, call, cell, json, say, script, team};

use super::tmux::FLAT;
use crate::{bed, has};

#[test]
fn a_replay_reports_what_differs_and_touches_nothing_real() {
    let bed = bed();
    let path = bed.write("depth.txt", "1000\n");
    let first = bed.run([call("read", json!({ "file_path": path }))], &FLAT);
    let session = first.session();
    let append = call(
        "bash",
        json!({ "command": format!("echo ran >> {}/runs.txt; pwd", bed.work.display()) }),
    );
    bed.run([append, call("glob", json!({ "pattern": "d*" }))], &["--resume", session]);

    let same = bed.dashr(&["replay", session]).exits(0);
    assert_eq!((same.stdout.as_str(), same.requests.len()), ("Results: 3 same, 0 different.\n", 0));
    bed.write("depth.txt", "2000\n");
    let changed = bed.dashr(&["replay", session]).exits(1).stdout;
    has(&changed, &[&format!("Call 1 of {session}: read"), "1000", "2000", "2 same, 1 different"]);
    bed.dashr(&["replay", session, "--from-start"]).exits(0);
    has(&bed.dashr(&["replay", session, "--preset", "minimal"]).exits(1).stdout, &["Call 3 of"]);

    assert_eq!(bed.read("runs.txt"), "ran\n");
    assert_eq!(bed.dashr(&["session", "list", "--json"]).json().as_array().unwrap().len(), 1);
}

#[test]
fn children_and_queries_are_replayed_too() {
    let bed = bed();
    bed.write("north.txt", "herons");
    bed.write("south.txt", "terns");
    let gather = "scouts = [rlm('spawn', f'ROLE={it}', run_in_background=False) for it in ('north', 'south')]\n\
                  print([it['output'] for it in await asyncio.gather(*scouts)], await llm_query('Capital?'))";
    let scout = |side| {
        vec![cell(&format!("print(open('{side}.txt').read())")), say(format!("Saw the {side}."))]
    };
    let scenario = team([
        ("root", vec![cell(gather), say("Done.")]),
        ("north", scout("north")),
        ("south", scout("south")),
        ("query", vec![say("Paris")]),
    ]);
    let run = bed.start(scenario, &[]).wait().exits(0);
    has(&run.results()[0], &["Saw the north.", "Paris"]);
    bed.write("south.txt", "gulls");
    let replay = bed.dashr(&["replay", run.session()]).exits(1);
    has(&replay.stdout, &["-terns\n+gulls", "2 same, 1 different"]);
    assert!(replay.requests.is_empty());
}

#[test]
fn a_call_that_was_interrupted_is_not_run_again() {
    let bed = bed();
    let slow = call("bash", json!({ "command": "touch started; sleep 1000", "timeout": 2000 }));
    let mut running = bed.start(script([slow]), &FLAT);
    running.until("the command", |_| bed.exists("started"));
    running.signal(Signal::SIGINT);
    let first = running.wait().exits(130);
    bed.run([call("bash", json!({ "command": "echo later" }))], &["--resume", first.session()]);
    let replay = bed.dashr(&["replay", first.session()]).exits(0);
    has(&replay.stdout, &["1 same, 0 different, 1 interrupted"]);
}

#[test]
fn a_replayed_command_cannot_read_the_stored_keys() {
    let bed = bed();
    let keys = bed.home.join("credentials.yml");
    let run =
        bed.run([call("bash", json!({ "command": format!("cat {}", keys.display()) }))], &FLAT);
    bed.write(&keys, "version: 1\nkeys: {deepseek: sk-heron}\n");
    let replay = bed.dashr(&["replay", run.session()]).exits(1).stdout;
    has(&replay, &["Permission denied"]);
    assert!(!replay.contains("sk-heron"));
}
