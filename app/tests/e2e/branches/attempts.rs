//! `/try` and `/branches`.

use std::sync::Arc;

use dashr_testbed::{DONE, Request, cell, say};

use crate::kernel::person::Person;
use crate::{bed, has, lacks};

/// The second attempt alone gives the answer that the checks want.
fn attempt(request: &Request) -> dashr_testbed::Reply {
    let number = ["1", "2", "3"]
        .into_iter()
        .find(|it| request.conversation().contains(&format!("attempt {it} of 3")));
    match number {
        Some(number) if !request.last().contains("written") => cell(&format!(
            "rows.append({number}); await write('answer.txt', '{number}\\n'); 'written'"
        )),
        _ => say(DONE),
    }
}

#[test]
fn try_compares_by_the_checks_and_keeps_the_one_chosen() {
    let bed = bed();
    bed.write("answer.txt", "0\n");
    bed.model.play(Arc::new(attempt));
    let mut person =
        Person::with(&bed, &["--set", "branches.check=touch report.xml; grep 2 answer.txt"]);
    has(&person.enter("/try many things"), &["write it as /try N REQUEST"]);
    person.enter("/py rows = []");
    let shown = person.enter("/try 3 Find the answer.");
    has(
        &shown,
        &[
            "Attempt 2: checks pass, 1 file (+1 -1)",
            "Attempt 1: checks FAIL",
            "Changed: answer.txt.",
        ],
    );
    assert_eq!(bed.read("answer.txt"), "2\n");
    assert!(!bed.exists("report.xml"));

    let listed = person.enter("/branches");
    let number = |label: &str| {
        let line = listed.lines().find(|it| it.contains(label)).unwrap();
        line.split(' ').next().unwrap().rsplit('.').next().unwrap()
    };
    has(&listed, &["Attempt 2 (merged): answer.txt", "Attempt 3 (not merged)"]);
    has(&person.enter(&format!("/branches diff {}", number("Attempt 3"))), &["-0\n+3"]);
    has(&person.enter(&format!("/branches keep {}", number("Attempt 3"))), &["nothing was merged"]);
    person.enter(&format!("/branches keep {} rows", number("Attempt 2")));
    has(&person.enter("/py rows"), &["[2]"]);
    person.enter("Go on.");
    let told = person.process.requests().last().unwrap().conversation();
    has(&told, &["Find the answer.", "The user merged"]);
    lacks(&told, &["rows.append"]);
}

#[test]
fn try_finds_the_projects_tests_and_merges_nothing_with_nobody_to_ask() {
    let bed = bed();
    bed.write("answer.txt", "0\n");
    let test = "import unittest\nclass Answer(unittest.TestCase):\n    def test_it(self):\n        \
        assert open('answer.txt').read() == '2\\n'\n";
    bed.write("tests/test_answer.py", test);
    let session = bed.run([cell("rows = []")], &[]).session().to_owned();
    bed.start_with("/try 3 Find the answer.", Arc::new(attempt), &["--continue"]).wait().exits(0);
    let log = bed.log(&session);
    let compared = log.iter().find(|it| it["type"] == "branch/compared").unwrap();
    let attempts = compared["data"]["attempts"].as_array().unwrap();
    let verdicts: Vec<_> = attempts.iter().map(|it| it["passed"].as_bool().unwrap()).collect();
    assert_eq!(verdicts, [true, false, false]);
    assert_eq!(bed.read("answer.txt"), "0\n");
}
