//! The judges of `cargo xtask eval` accept what is right and nothing else.

use std::sync::Arc;

use dashr_testbed::eval::{Score, TASKS, Task, Trial};
use dashr_testbed::{Reply, Request, call, cell, json, say};

use crate::bed;

/// Tries a task with a model that makes these calls and then answers with the last result.
fn attempt(task: &Task, calls: Reply) -> Score {
    let bed = bed();
    bed.model.play(Arc::new(move |request: &Request| {
        let last = request.last();
        let has_called = request.messages().last().unwrap()["role"] == "tool";
        match request.purpose() {
            "compaction" => say("A list of lockers."),
            _ if has_called => say(last),
            _ if last.contains("Just answer: OK") => say("OK"),
            _ if request.session().contains('.') => cell(&format!("print(open('{last}').read())")),
            _ => calls.clone(),
        }
    }));
    task.attempt(&Trial { bed: &bed, preset: "rlm", flags: &bed.model_flags() })
}

#[test]
fn a_model_that_knows_the_solutions_solves_every_task() {
    for task in &TASKS {
        let score = attempt(task, cell(task.solution));
        assert!(score.solved && score.tokens > 0, "{}:\n{}", task.name, score.transcript);
        assert_eq!((score.masked_calls, score.invented), (0, 0), "{}", task.name);
    }
}

#[test]
fn a_model_that_stumbles_solves_none_and_its_stumbles_are_counted() {
    for task in &TASKS {
        let score =
            attempt(task, call("read", json!({ "file_path": "a" })).and(cell("await solve_it()")));
        assert_eq!(
            (score.solved, score.steps, score.masked_calls, score.invented),
            (false, 2, 1, 1),
            "{}",
            task.name
        );
    }
}
