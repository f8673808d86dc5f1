//! An import gives a whole session, or a clear error and nothing.

use std::io::Write;

use dashr_testbed::{Signal, Value, fuzz, json};
use fastrand::Rng;

use super::import::{log_of, request, text};
use super::{CODE_LOG, TOOLS_LOG, folders, frames, import, imported, show};
use crate::{bed, has};

#[test]
fn a_wrong_file_is_named_for_what_it_is() {
    let bed = bed();
    let own = bed.read(bed.session_dir(&imported(&bed, CODE_LOG)).join("session.jsonl"));
    let replacing = |start: u64, end: u64| {
        let mut summary = request(text("A summary"));
        summary["surfaceOp"] = json!({ "op": "replace", "start": start, "end": end });
        summary
    };
    let mut corrupt = frames(TOOLS_LOG);
    *corrupt[3].last_mut().unwrap() ^= 1;
    let lines: Vec<_> = TOOLS_LOG.split_inclusive('\n').collect();
    let spaces = zstd::encode_all(&[b' '; 1 << 20][..], 1).unwrap().repeat(65);
    let cases: [(Vec<u8>, &str); 12] = [
        ("".into(), "no dsh log"),
        ("Dear diary\n".into(), "no dsh log"),
        (r#"{"type":"session","version":3,"id":"pi's"}"#.into(), "no dsh log"),
        (zstd::encode_all(&b"[1]\n"[..], 1).unwrap(), "no dsh log"),
        (own.into(), "a log of DASHR"),
        (TOOLS_LOG.replace(r#""version":0"#, r#""version":1"#).into(), "version 1"),
        ([&lines[..9], &["{oops\n"], &lines[9..]].concat().concat().into(), "line 10 is damaged"),
        ([&lines[..3], &lines[4..]].concat().concat().into(), "event 3 where 2 belongs"),
        (corrupt.concat(), "checksum"),
        (log_of(&[replacing(7, 7)]).into(), "line 2 is damaged: it replaces event 7"),
        (
            log_of(&[request(text("A")), replacing(0, 0), replacing(0, 0)]).into(),
            "not on the surface",
        ),
        ([frames(TOOLS_LOG)[0].clone(), spaces].concat(), "line 2 is longer than 64 MiB"),
    ];
    for (log, cause) in cases {
        let run = import(&bed, log).exits(2);
        has(&run.stderr, &["cannot import log", cause]);
        assert_eq!((run.stdout.as_str(), folders(&bed)), ("", 1), "{cause}");
    }
    for path in ["absent", "."] {
        has(&bed.dashr(&["session", "import", path]).exits(2).stderr, &["give the path"]);
    }
}

#[test]
fn an_import_that_is_stopped_leaves_no_session() {
    for (signal, folders_left) in [(Signal::SIGINT, 0), (Signal::SIGKILL, 1)] {
        let bed = bed();
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(CODE_LOG.as_bytes()).unwrap();
        let mut running =
            bed.spawn(bed.command(&["session", "import", "/dev/stdin"]).stdin(reader));
        running.until("the import to begin", |_| folders(&bed) == 1);
        running.signal(signal);
        assert_eq!(running.wait().stdout, "");
        assert_eq!(folders(&bed), folders_left, "{signal}");
        assert_eq!(bed.dashr(&["session", "list", "--json"]).json(), json!([]));
    }
}

#[test]
fn no_damage_panics_or_leaves_half_a_session() {
    let (bed, mut accepted, mut refused) = (bed(), 0, 0);
    for (seed, mut random) in fuzz::seeds(80) {
        let run = import(&bed, damaged(&mut random));
        assert!(!run.stderr.contains("panic"), "seed {seed}: {}", run.stderr);
        if run.code == Some(0) {
            accepted += 1;
            let id = run.stdout.trim();
            let last_turn_event =
                bed.log(id).into_iter().rev().find_map(|event| {
                    event["type"].as_str()?.strip_prefix("turn/").map(str::to_owned)
                });
            assert_ne!(last_turn_event.as_deref(), Some("start"), "seed {seed}");
            has(&show(&bed, id), &[id]);
            if accepted % 6 == 0 {
                bed.run([], &["--preset", "standard", "--resume", id]);
            }
        } else {
            refused += 1;
            assert_eq!(run.code, Some(2), "seed {seed}: {}", run.stderr);
            has(&run.stderr, &["cannot import log: "]);
        }
        assert_eq!(folders(&bed), accepted, "seed {seed}");
    }
    assert!(accepted.min(refused) >= 15, "{accepted} were accepted, and {refused} refused");
}

/// A sample with a few faults, in its values and their order or in its bytes.
fn damaged(random: &mut Rng) -> Vec<u8> {
    let sample = if random.bool() { TOOLS_LOG } else { CODE_LOG };
    let mut lines: Vec<Value> = sample.lines().map(|it| it.parse().unwrap()).collect();
    let is_in_bytes = random.u8(..4) == 0;
    if !is_in_bytes {
        // Without seqs, nothing gives a new order away.
        for line in lines.iter_mut().filter_map(Value::as_object_mut) {
            line.retain(|key, _| !key.starts_with("seq"));
        }
        fuzz::values(&mut lines, random);
    }
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let mut bytes = if random.bool() { frames(&text).concat() } else { text.into_bytes() };
    if is_in_bytes {
        fuzz::bytes(&mut bytes, random);
    }
    bytes
}
