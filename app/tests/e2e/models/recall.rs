use std::collections::BTreeMap;
use std::fs;

use dashr_testbed::{Bed, Reply, Value, call, json, say, team};

use super::{SMALL, SUMMARY, page, read, summarising};
use crate::{bed, has, lacks};

const NEEDLE: &str = "海象的密码是 48611, \"verbatim\" \\ here";

/// A session with a needle in `ctx-1`, and at least one archive after it.
fn archived(bed: &Bed) -> String {
    let write =
        call("write", json!({"file_path": "notes.py", "content": "def tideTable():\n\tpass"}));
    let steps =
        [read(bed, "chart.txt", NEEDLE), write].into_iter().chain((0..16).map(|it| page(bed, it)));
    let flags = [&SMALL[..1], &SMALL[2..]].concat();
    let run = bed.start_with("Find the lighthouse.", summarising(steps, say(SUMMARY)), &flags);
    run.wait().exits(0).session().to_owned()
}

/// The result of each call of `recall`, in a later run of the session.
fn ask(bed: &Bed, session: &str, calls: &[Value], flags: &[&str]) -> Vec<String> {
    let resume = ["--resume", session, "--set=compaction.recency_window_tokens=150000"];
    bed.run(calls.iter().map(|it| call("recall", it.clone())), &[&resume, flags].concat()).results()
}

#[test]
fn each_argument_narrows_the_answer_or_says_what_would_work() {
    let bed = bed();
    let session = archived(&bed);
    let is_needle =
        |event: &&Value| event["type"] == "tool/result" && event.to_string().contains("48611");
    let seq = bed.log(&session).iter().find(is_needle).unwrap()["seq"].clone();
    let cases: [(Value, &[&str]); 14] = [
        (json!({"query": "海象密码", "limit": 1}), &["ctx-1", "tool_results", NEEDLE]),
        (json!({"query": "tide tables", "limit": 1}), &["def tideTable():\n\tpass"]),
        (json!({"pattern": r"\d{5}, .verb"}), &["1 of 1 ", NEEDLE]),
        (json!({"pattern": "48611", "tag": "ctx-2"}), &["0 of 0 "]),
        (json!({"seq": seq}), &["1 of 1 ", NEEDLE]),
        (json!({"tag": " CTX-1", "bucket": "user_requests"}), &["1 of 1 ", "Find the lighthouse."]),
        (json!({"bucket": "file_ops", "pattern": "^changed"}), &["1 of 1 ", "notes.py"]),
        (json!({"pattern": "mark-", "offset": 2, "limit": 1}), &["offset=3", "mark-2;"]),
        (json!({"tag": "ctx-99"}), &["NOT_FOUND", "ctx-1 to ctx-"]),
        (json!({"seq": 0}), &["NOT_FOUND", "the nearest is"]),
        (json!({"pattern": "(lamp"}), &["INVALID_ARGS", "unclosed group", "backslash"]),
        (json!({"offset": 9000}), &["INVALID_ARGS", "nextOffset"]),
        (json!({"bucket": "results"}), &["INVALID_ARGS", "user_requests"]),
        (json!({"query": "?!"}), &["INVALID_ARGS", "pattern="]),
    ];
    let results = ask(&bed, &session, &cases.clone().map(|(arguments, _)| arguments), &[]);
    assert_eq!(results.len(), cases.len());
    for (result, (_, parts)) in results.iter().zip(cases) {
        has(result, parts);
    }
}

#[test]
fn trunks_are_only_a_cache() {
    let bed = bed();
    let session = archived(&bed);
    let trunks = bed.session_dir(&session).join("trunks");
    let (first, whole) = (trunks.join("ctx-1.json"), bed.read(trunks.join("ctx-1.json")));
    let recalls = |flags: &[&str]| {
        has(&ask(&bed, &session, &[json!({"pattern": "海象的"})], flags)[0], &["ctx-1", NEEDLE]);
    };
    for damaged in
        [whole.replace("48611", "99999"), bed.read(trunks.join("ctx-2.json")), "{".into()]
    {
        fs::write(&first, damaged).unwrap();
        recalls(&[]);
        assert_eq!(bed.read(&first), whole);
    }
    fs::remove_dir_all(&trunks).unwrap();
    let most = whole.len() as u64 + 100;
    recalls(&[
        &format!("--set=recall.max_archive_bytes={most}"),
        "--set=recall.max_memory_bytes=0",
    ]);
    let sizes = fs::read_dir(&trunks).unwrap().map(|it| it.unwrap().metadata().unwrap().len());
    assert!((1..=most).contains(&sizes.sum()));

    fs::remove_dir_all(&trunks).unwrap();
    fs::write(&trunks, "a file in the way").unwrap();
    recalls(&[]);
    let run = bed.start(summarising([call("compact", json!({}))], say(SUMMARY)), &["--continue"]);
    let run = run.wait().exits(0);
    has(&run.stderr, &["Cannot write to `trunks/`", "Compacted"]);
}

#[test]
fn the_word_index_is_only_a_cache() {
    let bed = bed();
    let session = archived(&bed);
    let cache = bed.session_dir(&session).join("cache");
    let recalls = || {
        let calls =
            [json!({"query": "密码 verbatim"}), json!({"query": "VERBATIM", "pattern": "486"})];
        ask(&bed, &session, &calls, &[]).iter().for_each(|it| has(it, &["1 of 1 ", NEEDLE]));
    };
    recalls();
    let index = cache.join("recall-1.db");
    let whole = fs::read(&index).unwrap();
    for damaged in
        [b"no database".to_vec(), [&whole[..4096], &vec![7; whole.len() - 4096]].concat()]
    {
        fs::write(&index, &damaged).unwrap();
        recalls();
        assert_ne!(fs::read(&index).unwrap(), damaged);
    }
    fs::remove_dir_all(&cache).unwrap();
    fs::write(&cache, "a file in the way").unwrap();
    recalls();
}

#[test]
fn a_log_that_ends_anywhere_in_a_compaction_resumes_and_recalls() {
    let bed = bed();
    let session = archived(&bed);
    let path = bed.session_dir(&session).join("session.jsonl");
    let log = bed.read(&path);
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let summary =
        lines.iter().position(|it| it.contains("\"type\":\"compaction/summary\"")).unwrap();
    for kept in summary..summary + 3 {
        let torn = &lines[kept][..20];
        fs::write(&path, lines[..kept].concat() + torn).unwrap();
        let steps = [call("recall", json!({"tag": "ctx-1", "pattern": "48611"}))];
        let run = bed.start(summarising(steps, say(SUMMARY)), &["--continue"]).wait().exits(0);
        assert_eq!(run.steps()[0].conversation().matches("ctx-1 has").count(), 1);
        has(&run.results()[0], &[NEEDLE]);
    }
}

#[test]
fn forks_and_children_recall() {
    let bed = bed();
    let copy = bed.dashr(&["session", "fork", &archived(&bed)]).exits(0).stdout;
    let recall = || call("recall", json!({"pattern": "48611"}));
    let child = |tool, role| {
        call(tool, json!({"prompt": format!("ROLE={role}"), "run_in_background": false}))
    };
    let own = [page(&bed, 77), page(&bed, 78), call("compact", json!({}))];
    let own =
        own.into_iter().chain([call("recall", json!({"pattern": "48611|mark-77"})), say("Two.")]);
    let scenario = team([
        (
            "root",
            vec![
                child("subagent_fork", "heir"),
                child("subagent", "stranger"),
                recall(),
                say("Done."),
            ],
        ),
        ("heir", vec![recall(), say("One.")]),
        ("stranger", own.collect()),
        ("compaction", vec![say(SUMMARY)]),
    ]);
    let run = bed.start(scenario, &["--resume", copy.trim()]).wait().exits(0);
    let mut children: Vec<_> =
        run.requests.iter().map(|it| it.session()).filter(|it| it.contains('.')).collect();
    children.dedup();
    has(&run.results()[2], &[NEEDLE]);
    has(&run.results_of(children[0])[0], &[NEEDLE]);
    has(&run.results_of(children[1])[3], &["1 of 1 ", "mark-77"]);
}

#[test]
fn after_fifty_compactions_the_tag_is_under_a_kilobyte() {
    let bed = bed();
    let name = |number| format!("{}/{number}.txt", "灯塔".repeat(30));
    let steps = (0..52).map(|number| {
        let write =
            call("write", json!({"file_path": name(number), "content": "lorem ".repeat(50)}));
        write.and(call("read", json!({"file_path": name(number)}))).and(call("compact", json!({})))
    });
    let run = bed.start_with(&"港口".repeat(200), summarising(steps, say(SUMMARY)), &SMALL[..1]);
    let run = run.wait().exits(0);
    for step in &run.steps()[2..] {
        let conversation = step.conversation();
        let tag = &conversation
            [conversation.find("<archive>").unwrap()..conversation.rfind("</archive>").unwrap()];
        assert!(tag.len() < 1000, "{tag}");
    }
    has(&run.steps()[52].conversation(), &["ctx-51 has", "ctx-1 to ctx-50", "Changed: 灯塔"]);
}

fn random_step(bed: &Bed, random: &mut fastrand::Rng, number: usize) -> Reply {
    let mut one = |part| {
        let words = [5, 400, 900, 3_000][random.usize(..4)];
        read(
            bed,
            &format!("{number}-{part}.txt"),
            &format!("{number}-{part} {}", "lorem ".repeat(words)),
        )
    };
    let (first, second) = (one(0), one(1));
    match random.u8(..8) {
        0 => first.and(call("compact", json!({}))),
        1 => first.and_call("read", "{\"torn"),
        2 => say("Cut short").cut(),
        3 => first.thinking("Which one next?"),
        4 | 5 => first.and(second),
        _ => first,
    }
}

#[test]
fn every_replaced_message_is_in_one_bucket_of_one_archive() {
    for seed in 0..4 {
        let (bed, mut random) = (bed(), fastrand::Rng::with_seed(seed));
        let mut session = String::new();
        for turn in 0..3 {
            let steps: Vec<_> =
                (0..10).map(|it| random_step(&bed, &mut random, turn * 10 + it)).collect();
            let flags = if turn == 0 { &SMALL[..] } else { &["--continue"] };
            let run =
                bed.start_with(&format!("Turn {turn}."), summarising(steps, say(SUMMARY)), flags);
            session = run.wait().exits(0).session().to_owned();
        }
        // The surface is replayed here from the log alone. Each node keeps the seq that it began with.
        let log = bed.log(&session);
        let (mut surface, mut expected, mut archives) =
            (Vec::<(&Value, &Value)>::new(), BTreeMap::new(), 0);
        for event in log.iter().filter(|event| event["message"].is_object()) {
            let place =
                |end: &str| surface.iter().position(|(seq, _)| **seq == event["replaces"][end]);
            match (place("start"), place("end")) {
                (Some(start), Some(end)) if event["type"] == "compaction/summary" => {
                    archives += 1;
                    for (_, original) in surface.splice(start..=end, [(&event["seq"], event)]) {
                        expected.insert(original["seq"].as_u64().unwrap(), (archives, original));
                    }
                }
                (Some(start), _) => surface[start].0 = &event["seq"],
                _ => surface.push((&event["seq"], event)),
            }
        }
        assert!(archives >= 2, "seed {seed}");
        let mut found = 0;
        for number in 1..=archives {
            let trunk =
                bed.read(bed.session_dir(&session).join(format!("trunks/ctx-{number}.json")));
            let trunk: Value = trunk.parse().unwrap();
            for entry in
                trunk["entries"].as_array().unwrap().iter().filter(|it| it["bucket"] != "file_ops")
            {
                let (home, original) =
                    expected.remove(&entry["seq"].as_u64().unwrap()).expect("once");
                let bucket = match original["message"]["source"].as_str().unwrap() {
                    "user" => "user_requests",
                    "model" => "assistant_responses",
                    _ => "tool_results",
                };
                assert_eq!(
                    (home, bucket),
                    (number, entry["bucket"].as_str().unwrap()),
                    "seed {seed}"
                );
                let blocks = original["message"]["content"].as_array().unwrap();
                let texts: Vec<_> =
                    blocks.iter().filter_map(|block| block["text"].as_str()).collect();
                has(entry["text"].as_str().unwrap(), &texts);
                found += 1;
            }
        }
        assert!(expected.is_empty() && found > 20, "seed {seed} lost {:?}", expected.keys());
    }
}

#[test]
fn a_person_can_search_the_originals() {
    let bed = bed();
    let session = archived(&bed);
    let other = bed.run([read(&bed, "b.txt", "\u{1b}[2J \"VERBATIM\"\r\n")], &["--preset=minimal"]);
    let found = bed.dashr(&["session", "search", "\"Verbatim\""]).exits(0).stdout;
    assert_eq!(found.lines().count(), 2, "{found}");
    has(&found, &[&session, other.session(), NEEDLE]);
    lacks(&found, &["\u{1b}"]);
    let one = bed.dashr(&[
        "session",
        "search",
        "tideTable(): pass",
        "--json",
        "--session",
        &session[..8],
    ]);
    assert_eq!(one.exits(0).json()["kind"], "reply");
    has(&bed.dashr(&["session", "search", "(absent"]).exits(0).stderr, &["no message"]);
    bed.dashr(&["session", "search", " "]).exits(2);
    bed.dashr(&["session", "search", "lorem", "--session", "nope"]).exits(2);
}

#[test]
fn a_summary_comes_last_and_once_and_a_result_names_its_call() {
    let bed = bed();
    let steps =
        [read(&bed, "chart.txt", NEEDLE)].into_iter().chain((0..24).map(|it| page(&bed, it)));
    let flags = [&SMALL[..1], &SMALL[2..]].concat();
    let run = bed.start(summarising(steps, say("48611")), &flags).wait().exits(0);
    has(&run.steps().last().unwrap().conversation(), &["in ctx-1 to", "recall(query="]);
    for found in
        ask(&bed, run.session(), &[json!({"query": "48611"}), json!({"pattern": "48611"})], &[])
    {
        let headings: Vec<_> = found.lines().filter(|line| line.starts_with("[ctx-")).collect();
        assert_eq!(headings.len(), 2, "{found}");
        has(headings[0], &["tool_results, read(", "chart.txt"]);
        has(headings[1], &["summaries"]);
    }
}
