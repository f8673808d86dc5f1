//! The index behind `session search` finds what reading every log would.

use std::fs;

use dashr_testbed::{Bed, Value, fuzz, json};
use fastrand::Rng;

use crate::{bed, has};

const WORDS: [&str; 10] =
    ["heron", "HERONRY", "Гавань", "ΟΔΟΣ", "οδος", "灯塔", "a\"b", "x_1(y)", "OR", "*"];

/// Writes a log with these messages.
fn write(bed: &Bed, id: &str, texts: &[String]) {
    let header = json!({ "version": 1, "id": id, "cwd": bed.work, "created": 1 });
    let event = |(seq, text)| {
        let message = json!({ "role": "user", "source": "user", "content": [{ "type": "text", "text": text }] });
        format!(
            "{}\n",
            json!({ "seq": seq, "time": 1, "type": "user/message", "message": message })
        )
    };
    let events: String = texts.iter().enumerate().map(event).collect();
    bed.write(bed.session_dir(id).join("session.jsonl"), format!("{header}\n{events}"));
}

fn sentence(random: &mut Rng) -> String {
    let word =
        |_| format!("{}{}", random.choice(WORDS).unwrap(), random.choice([" ", "\r\n\t"]).unwrap());
    (0..4).map(word).collect()
}

fn found(bed: &Bed, text: &str) -> Vec<Value> {
    let run = bed.dashr(&["session", "search", "--json", text]).exits(0);
    let mut hits: Vec<_> =
        run.events().iter().map(|it| json!([it["session"], it["seq"]])).collect();
    hits.sort_by_key(|it| (it[0].to_string(), it[1].as_u64()));
    hits
}

#[test]
fn parts_of_words_are_found_however_the_logs_and_the_index_have_changed() {
    let plain = |text: &str| text.to_uppercase().split_whitespace().collect::<Vec<_>>().join(" ");
    for (seed, mut random) in fuzz::seeds(2) {
        let (bed, mut logs) = (bed(), [("aa", vec![]), ("aa.1", vec![]), ("bb", vec![])]);
        for round in 0..20 {
            let (id, texts) = &mut logs[random.usize(..3)];
            match random.u8(..8) {
                0 => texts.clear(),
                1 => drop(bed.write(bed.home.join("index/sessions-1.db"), "no database")),
                _ => {}
            }
            texts.extend((0..3).map(|_| sentence(&mut random)));
            write(&bed, id, texts);
            let characters: Vec<_> = random.choice(&*texts).unwrap().chars().collect();
            let part = characters.iter().skip(random.usize(..4)).take(random.usize(4..12));
            let text = String::from_iter(part).to_uppercase();
            let holding = logs.iter().flat_map(|(id, texts)| {
                let hits =
                    texts.iter().enumerate().filter(|it| plain(it.1).contains(&plain(&text)));
                hits.map(move |(seq, _)| json!([id, seq]))
            });
            let expected: Vec<_> = holding.collect();
            assert_eq!(found(&bed, &text), expected, "seed {seed}, round {round}: {text:?}");
        }
    }
}

#[test]
fn a_damaged_log_is_named_at_each_search_and_hides_no_other() {
    let bed = bed();
    write(&bed, "aa", &["Seven herons".into()]);
    write(&bed, "bb", &["Six egrets".into()]);
    let log = bed.session_dir("bb").join("session.jsonl");
    bed.write(&log, bed.read(&log) + "nonsense\n");
    let search = || {
        let run = bed.dashr(&["session", "search", "eron"]).exits(1);
        has(&run.stdout, &["Seven herons"]);
        has(&run.stderr, &["bb/session.jsonl is damaged at line 3"]);
    };
    search();
    search();
    fs::remove_dir_all(bed.home.join("index")).unwrap();
    bed.write(bed.home.join("index"), "a file in the way");
    search();
}
