//! A damaged log opens, or is refused and left as it is.

use std::fs;
use std::sync::Arc;

use dashr_testbed::{DONE, Value, fuzz, say};

use super::{SESSION, upgraded};
use crate::bed;

#[test]
fn no_damage_to_a_log_panics_or_loses_a_line() {
    let sample = upgraded();
    let whole = sample.read(sample.session_dir(SESSION).join("session.jsonl"));
    let (mut opened, mut refused) = (0, 0);
    for (seed, mut random) in fuzz::seeds(40) {
        let mut lines: Vec<Value> = whole.lines().map(|line| line.parse().unwrap()).collect();
        fuzz::values(&mut lines, &mut random);
        // A wrong seq is refused at once, and would hide the rest of the damage.
        for (seq, event) in lines.iter_mut().skip(1).filter_map(Value::as_object_mut).enumerate() {
            event.insert("seq".into(), seq.into());
        }
        let mut log = lines.iter().map(|line| format!("{line}\n")).collect::<String>().into_bytes();
        if random.u8(..8) == 0 {
            fuzz::bytes(&mut log, &mut random);
        }
        let bed = bed();
        let path = bed.write(bed.session_dir(SESSION).join("session.jsonl"), &log);
        bed.model.play(Arc::new(|_| say(DONE)));
        let format = random.choice(["md", "html", "ipynb"]).unwrap();
        let runs = [
            bed.dashr(&["session", "list"]),
            bed.dashr(&["session", "search", "walrus"]),
            bed.dashr(&["session", "export", SESSION, "--format", format]),
            bed.dashr(&["session", "fork", SESSION, "--at", "1"]),
            bed.spawn(bed.run_command(&["--preset=standard", "--resume", SESSION]).arg("Go."))
                .wait(),
        ];
        for run in &runs {
            let is_orderly = matches!(run.code, Some(0..=2)) && !run.stderr.contains("panic");
            assert!(is_orderly, "seed {seed}: {:?}, {}", run.code, run.stderr);
        }
        *if runs[4].code == Some(0) { &mut opened } else { &mut refused } += 1;
        let whole_lines = log.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        assert!(fs::read(path).unwrap().starts_with(&log[..whole_lines]), "seed {seed}");
    }
    assert!(opened.min(refused) >= 5, "{opened} were opened, and {refused} refused");
}
