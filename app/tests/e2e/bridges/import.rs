//! `dashr session import`, on logs that dsh wrote and on made-up ones.

use dashr_testbed::{Bed, Value, cell, json};

use super::{CODE_LOG, TOOLS_LOG, frames, import, imported, show};
use crate::{bed, has, lacks};

const FLAT: [&str; 2] = ["--preset", "standard"];

/// A log of these events, which have no seq and no time, as in dsh's own fixtures.
pub fn log_of(events: &[Value]) -> String {
    let header = json!({ "type": "session", "version": 0, "id": "made-up", "createdAt": 1 });
    std::iter::once(&header).chain(events).map(|line| format!("{line}\n")).collect()
}

pub fn request(content: Value) -> Value {
    let data = json!({ "content": content, "source": { "kind": "user" } });
    json!({ "type": "user/message", "data": data, "surfaceOp": "append" })
}

pub fn text(text: &str) -> Value {
    json!([{ "type": "text", "text": text }])
}

/// What the model is sent when the session goes on.
fn resumed(bed: &Bed, id: &str) -> String {
    bed.run([], &[&FLAT[..], &["--resume", id]].concat()).steps()[0].conversation()
}

#[test]
fn a_log_of_dsh_is_listed_shown_searched_and_exported() {
    let bed = bed();
    let run = import(&bed, frames(TOOLS_LOG).concat()).exits(0);
    assert_eq!(run.stderr, "");
    let id = run.stdout.trim();
    let listed = &bed.dashr(&["session", "list", "--json"]).json()[0];
    assert_eq!((&listed["id"], &listed["cwd"]), (&json!(id), &json!("/harbour")));
    assert_eq!(listed["title"], "Find the harbour code, and move high tide to dusk");
    let first: Value = serde_json::from_str(TOOLS_LOG.lines().nth(1).unwrap()).unwrap();
    assert_eq!(bed.log(id)[0]["time"], first["time"]);

    let thought = "The user wants the code";
    let parts = [thought, "deepseek-v4-flash", "buoy 120:", "+dusk", "was compacted", "潮汐 🌊"];
    has(&show(&bed, id), &parts);
    has(&bed.dashr(&["session", "search", "buoy 120"]).exits(0).stdout, &[id]);
    for format in ["html", "ipynb"] {
        let export = bed.dashr(&["session", "export", id, "--format", format]).exits(0);
        has(&export.stdout, &["The harbour code is 7431."]);
    }
}

#[test]
fn it_resumes_from_its_summary_and_recalls_what_dsh_compacted() {
    let bed = bed();
    let id = imported(&bed, TOOLS_LOG);
    let recalls = [
        cell("[it['text'].count('buoy') for it in (await recall(pattern='7431'))['entries']]"),
        cell("[it['text'] for it in (await recall('ctx-1', bucket='file_ops'))['entries']]"),
    ];
    let run = bed.run(recalls, &["--resume", &id]);
    let sent = run.steps()[0].conversation();
    has(&sent, &["The buoys were read", "ctx-1", "now at dusk", "another agent", "Tell the pilot"]);
    lacks(&sent, &["7431"]);
    // dsh pruned that result before it summarised, and the original has all 230 lines.
    assert_eq!(run.results(), ["[230]", "['read /harbour/tides.txt', 'read /harbour/note.txt']"]);
    assert_eq!(
        bed.log(&id).iter().rfind(|it| it["type"] == "turn/end").unwrap()["data"]["turn"],
        2
    );
    assert_eq!(resumed(&bed, &id).matches("another agent").count(), 1);
}

#[test]
fn the_calls_of_a_program_are_nested_in_it() {
    let bed = bed();
    let id = imported(&bed, CODE_LOG);
    has(&show(&bed, &id), &["tools.read(", "note.txt", "not found", "out.txt", "is a herring"]);
    let nested = bed.log(&id).into_iter().filter(|event| event["type"] == "tool/nested");
    let names: Vec<_> = nested.map(|event| event["data"]["name"].clone()).collect();
    assert_eq!(names, ["read", "read", "write", "subagent"]);
    has(&resumed(&bed, &id), &["Herring."]);
}

#[test]
fn every_way_of_saving_a_log_gives_the_same_events() {
    let bed = bed();
    let clean = bed.log(&imported(&bed, TOOLS_LOG));
    let unnumbered = regex::Regex::new(r#""seq0?":\d+,"#).unwrap().replace_all(TOOLS_LOG, "");
    let cases: [(&str, Vec<u8>); 6] = [
        ("frames", frames(TOOLS_LOG).concat()),
        ("one frame", zstd::encode_all(TOOLS_LOG.as_bytes(), 3).unwrap()),
        ("a BOM and CRLF", format!("\u{feff}{}", TOOLS_LOG.replace('\n', "\r\n")).into()),
        ("blank lines", format!("\n{}", TOOLS_LOG.replace('\n', "\n \n")).into()),
        ("no last newline", TOOLS_LOG.trim_end().into()),
        ("no seqs", unnumbered.as_bytes().into()),
    ];
    for (name, log) in cases {
        let run = import(&bed, log).exits(0);
        assert!(run.stderr.is_empty() && bed.log(run.stdout.trim()) == clean, "{name}");
    }
}

#[test]
fn a_log_that_is_cut_inside_a_call_is_repaired_as_after_a_crash() {
    let bed = bed();
    let start = r#""callId":"call_1","name":"read""#;
    let end = TOOLS_LOG.find(start).map(|at| at + TOOLS_LOG[at..].find('\n').unwrap() + 1);
    let (before, after) = TOOLS_LOG.split_at(end.unwrap());
    let next_frame = &frames(after)[0];
    let compressed = [&frames(before).concat(), &next_frame[..next_frame.len() / 2]].concat();
    for log in [compressed, format!("{before}{}", &after[..40]).into()] {
        let run = import(&bed, log).exits(0);
        has(&run.stderr, &[&format!("cut short after line {}", before.lines().count())]);
        has(&resumed(&bed, run.stdout.trim()), &["outcome is unknown", "never started"]);
    }
}

#[test]
fn older_shapes_and_half_characters_are_read() {
    let bed = bed();
    let call = json!([{ "type": "tool-call", "id": "a", "name": "bash", "arguments": "{}" }]);
    let steering = json!({ "turn": 1, "content": text("Go left"), "source": { "kind": "user" } });
    let log = log_of(&[
        request(text("HALF")),
        json!({ "type": "assistant/message", "data": { "content": call, "provenance": {} } }),
        json!({ "type": "tool/result", "data": { "callId": "a", "content": text("A result") } }),
        json!({ "type": "steering/message", "data": steering }),
    ]);
    let id = imported(&bed, log.replace("HALF", r"\ud83c\udf0a \ud83c \\ud83c \udf0a"));
    has(&resumed(&bed, &id), &["🌊 \u{fffd} \\ud83c \u{fffd}", "A result", "Go left"]);
}

#[test]
fn other_events_are_kept_and_change_nothing() {
    let bed = bed();
    let foreign = [
        json!({ "type": "plan/mode", "data": { "active": true } }),
        json!({ "type": "team/joined", "data": { "who": ["a", 1.5] } }),
    ];
    let id = imported(&bed, log_of(&foreign));
    for (theirs, ours) in foreign.iter().zip(bed.log(&id)) {
        assert_eq!(ours["type"], format!("dsh/{}", theirs["type"].as_str().unwrap()));
        assert_eq!(ours["data"], theirs["data"]);
    }
    lacks(&resumed(&bed, &id).to_lowercase(), &["plan mode"]);
}

#[test]
fn pictures_are_copied_from_dshs_store_and_from_nowhere_else() {
    let bed = bed();
    let hash = "ab".repeat(32);
    let picture = |id: &str| {
        let attachment =
            json!({ "attachmentId": id, "mediaType": "image/png", "width": 1, "height": 1 });
        json!({ "type": "image", "attachment": attachment })
    };
    let private = bed.write("private.txt", "private");
    let ours = json!({ "type": "image", "path": private, "mediaType": "image/png", "width": 1, "height": 1 });
    let outside = picture("sha256:../../../../private.txt");
    let log = log_of(&[request(json!([picture(&format!("sha256:{hash}")), outside, ours]))]);
    let path = bed.write("dsh/sessions/slug/id/session.jsonl", log);
    bed.write(format!("dsh/attachments/v1/objects/ab/{hash}"), "pixels");

    let run = bed.dashr(&["session", "import", path.to_str().unwrap()]).exits(0);
    has(&run.stderr, &["2 of its pictures"]);
    let blocks = &bed.log(run.stdout.trim())[1]["message"]["content"];
    let copy = std::path::Path::new(blocks[0]["path"].as_str().unwrap());
    assert!(copy.starts_with(&bed.home) && bed.read(copy) == "pixels");
    assert_eq!([&blocks[1]["type"], &blocks[2]["type"]], ["text", "text"]);
}
