//! The loop, and the listeners that limit it.

use std::sync::Arc;

use dashr_testbed::{DONE, Reply, Value, call, cell, error, json, say, script};

use super::{FLAT, bash, flat, types};
use crate::{bed, has, lacks};

#[test]
fn a_turn_is_logged_in_order_and_rebuilds_its_requests() {
    let bed = bed();
    let run = bed.run([say("Looking.").and(bash("echo 42"))], &["--preset", "minimal"]);
    let log = bed.log(run.session());
    let mut kinds = types(&log);
    kinds.retain(|kind| !kind.starts_with("checkpoint"));
    kinds.dedup();
    let expected = "inbox/queued turn/start step/start user/message request/header assistant/message \
                    tool/call tool/result step/end step/start assistant/message step/end turn/end";
    assert_eq!(kinds.join(" "), expected);

    let last = run.steps()[1];
    let header = log.iter().find(|event| event["type"] == "request/header").unwrap();
    assert_eq!(header["data"]["preamble"]["system"], last.system());
    let texts: Vec<_> =
        log.iter().filter_map(|event| event["message"]["content"][0]["text"].as_str()).collect();
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(words(&texts[..texts.len() - 1].join("\n")), words(&last.conversation()));
}

#[test]
fn results_keep_the_models_order_and_a_write_is_a_barrier() {
    let write = |content| call("write", json!({ "file_path": "a.txt", "content": content }));
    let read = || call("read", json!({ "file_path": "a.txt" }));
    let results = bed()
        .run([write("first").and(read()).and(read()).and(write("second")).and(read())], FLAT)
        .results();
    let saw = |word| results.iter().map(|result| result.contains(word)).collect::<Vec<_>>();
    assert_eq!((&saw("first")[1..3], saw("second")[4]), (&[true, true][..], true));
}

#[test]
fn a_bad_call_is_a_result_that_says_what_to_do() {
    let cases = [
        ("read", r#"{"file_path": "a"#, "not valid JSON"),
        ("read", "[1]", "JSON object"),
        ("read", "", "Call it as read(file_path, offset?, limit?)"),
        ("read", r#"{"file_path": "a", "offset": "soon"}"#, "`offset`"),
        ("raed", "{}", "did you mean `read`"),
    ];
    let reply = cases
        .iter()
        .fold(Reply::default(), |reply, (tool, arguments, _)| reply.and_call(tool, arguments));
    let results = bed().run([reply], FLAT).results();
    assert_eq!(results.len(), cases.len());
    for (result, (.., remedy)) in results.iter().zip(cases) {
        has(result, &[remedy]);
    }
}

#[test]
fn a_cut_reply_runs_nothing_and_is_no_answer() {
    let bed = bed();
    let run = bed.run([bash("touch ran").cut(), say("Half an ans").cut()], FLAT);
    has(&run.steps()[1].last(), &["output limit"]);
    assert_eq!((bed.exists("ran"), run.stdout.trim()), (false, DONE));
    let run = bed.start(Arc::new(|_| say("Half").cut()), FLAT).wait().exits(1);
    assert_eq!((run.requests.len(), run.stdout.as_str()), (3, ""));
}

#[test]
fn a_failed_request_leaves_no_message() {
    let bed = bed();
    has(
        &bed.start(script([error(400, "Refused 77")]), FLAT).wait().exits(1).stderr,
        &["Refused 77"],
    );
    lacks(&bed.run([], &["--continue"]).steps()[0].conversation(), &["Refused 77"]);
}

#[test]
fn limits_are_hard_stops_and_count_from_each_launch() {
    let bed = bed();
    let run = bed.start(Arc::new(|_| bash("true")), &flat(&["--max-steps", "3"])).wait().exits(3);
    assert_eq!(run.requests.len(), 3);
    has(&run.stderr, &["--max-steps"]);
    bed.run(vec![bash("true"); 4], &["--continue"]);
    let run = bed.start(Arc::new(|_| bash("true")), &flat(&["--max-tokens", "10"])).wait().exits(3);
    assert_eq!(run.requests.len(), 1);
}

#[test]
fn a_repeated_failure_gets_a_reminder_and_then_a_stop() {
    let missing = |name: &str| call("read", json!({ "file_path": name }));
    let run = bed().start(Arc::new(move |_| missing("absent")), FLAT).wait().exits(3);
    let reminded: Vec<_> =
        run.steps().iter().map(|step| step.last().contains("change your approach")).collect();
    assert_eq!(reminded, [false, false, false, true, false, false, true, false]);

    let varied = (0..12).map(|number| missing(["absent", "gone"][number % 2]));
    lacks(&bed().run(varied, FLAT).steps()[12].conversation(), &["change your approach"]);
}

#[test]
fn a_large_nested_value_is_logged_as_its_head_and_hash() {
    let bed = bed();
    bed.write("big.txt", "é".repeat(50_000));
    let log = bed.log(bed.run([cell("text = await read('big.txt')")], &[]).session());
    let nested: &Value = &log.iter().find(|event| event["type"] == "tool/nested").unwrap()["data"];
    assert_eq!(
        (&nested["name"], &nested["arguments"]),
        (&json!("read"), &json!({ "file_path": "big.txt" }))
    );
    assert!(nested["value"]["head"].as_str().unwrap().len() <= 8192);
    assert_eq!(nested["value"]["sha256"].as_str().unwrap().len(), 64);
}
