//! What the first request says, and the examples that it and `help` teach by.

use std::sync::Arc;

use dashr_testbed::{Bed, DONE, Request, Run, cell, say};

use crate::{bed, has, lacks};

/// The code blocks of a text, and the calls that stand in its sentences.
fn examples(text: &str) -> Vec<String> {
    let blocks = text.split("```python\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let calls = text.split(": `await ").skip(1).map(|rest| rest.split('`').next().unwrap());
    blocks.map(str::to_owned).chain(calls.map(|call| format!("await {call}"))).collect()
}

/// Runs cells for a root whose every child and query answers `2`, however often it is woken.
fn run(bed: &Bed, cells: Vec<String>) -> Run {
    let cells = std::sync::Mutex::new(cells.into_iter());
    let scenario = move |request: &Request| match request.purpose() {
        "agent" if !request.session().contains('.') => {
            cells.lock().unwrap().next().map_or(say(DONE), |source| cell(&source))
        }
        _ => say("2"),
    };
    bed.start(Arc::new(scenario), &["--set", "compaction.retain_tokens=200"]).wait().exits(0)
}

#[test]
fn every_example_of_the_prompt_runs() {
    let bed = bed();
    bed.write("settings.py", "timeout = 30\n");
    bed.write("README.md", "one\ntwo\n");
    let mut cells = examples(&bed.dashr(&["prompt"]).exits(0).stdout);
    assert_eq!(cells.len(), 4);
    let start =
        "text, pieces = 'word', 'ab'; print('The database password is', 7421, 'so. ' * 500)";
    cells.insert(0, start.into());
    cells.insert(4, "await compact()".into());
    let results = run(&bed, cells).results();
    has(&results[1], &["2 settings.py:1:timeout = 30", "Ran 0 tests"]);
    has(&results[2], &["['2', '2']"]);
    has(&results[3], &["'output': '2'"]);
    has(&results[5], &["database password is 7421", "tool_results, ipython("]);
    assert_eq!(bed.read("settings.py"), "timeout = 60\n");
}

#[test]
fn every_example_of_help_runs() {
    let bed = bed();
    let topics = bed.cells(&["help()"], &[]).remove(0);
    let topics = topics.rsplit_once(": ").unwrap().1.trim_end_matches('.').split(", ");
    let all: Vec<_> = topics.map(|topic| format!("help({topic:?})")).collect();
    let pages = bed.cells(&[&all.join("; ")], &[]).remove(0);
    let expected = [
        "built",
        "False\ntested",
        "8",
        "['2', '2']\n2",
        "survey",
        "[] {'files': [], 'conflicts': []}",
        "messageId",
        "2 {}",
        "complete 1",
        "",
        "['FAIL: test_tides']",
    ];
    let results = run(&bed, examples(&pages)).results();
    assert_eq!(results.len(), expected.len());
    for (result, expected) in results.iter().zip(expected) {
        has(result, &[expected]);
        lacks(result, &["Traceback"]);
    }
}

#[test]
fn the_prompt_teaches_only_what_is_mounted() {
    let bed = bed();
    let rows = ["subagent", "llm-query", "recall"]
        .map(|row| format!("  - {{id: {row}, disabled: true}}\n"));
    bed.write("solo.yml", format!("extends: rlm\nplugins:\n{}", rows.concat()));
    let run = bed.run([cell("help(); help('recall')")], &["--preset", "./solo.yml"]);
    lacks(
        &(run.steps()[0].system() + &run.results()[0]),
        &["rlm(", "workflow", "llm_query", "recall("],
    );
    has(&bed.dashr(&["prompt", "--preset", "hybrid"]).stdout, &["also call these directly"]);
}

#[test]
fn the_first_request_is_short_and_says_what_is_here() {
    let bed = bed();
    let first = |bed: &Bed| bed.run([], &["--set", "llm.vision=false"]).requests[0].clone();
    let empty = first(&bed);
    assert!(empty.raw.len() <= 6000, "{}", empty.raw.len());
    lacks(&empty.raw, &["read_image"]);

    bed.write("tides\n.py", "");
    bed.write("big.log", vec![b'x'; 2_000_000]);
    bed.write(".venv/pyvenv.cfg", "");
    let commit = "git init -qb spring; git add -A; git -c user.name=T -c user.email=t@example.invalid commit -qm Start";
    bed.spawn(bed.program("sh").args(["-ec", commit])).wait().exits(0);
    let here =
        "branch spring, clean; top level: .venv/ (Python environment), big.log (2 MB), tides .py";
    has(&first(&bed).conversation(), &[here]);

    (0..500).for_each(|number| drop(bed.write(format!("note-{number}.txt"), "")));
    let crowded = first(&bed).conversation();
    let line = crowded.lines().find(|line| line.starts_with("At the start")).unwrap();
    has(line, &["500 uncommitted", ".venv/", " more"]);
    assert!(line.len() < 1000, "{line}");
}
