//! Workflows, loops, and the worked example of the docs.

use dashr_testbed::{DONE, call, cell, json, say, team};

use super::{FLAT, bash};
use crate::{bed, has};

#[test]
fn a_wrong_workflow_starts_no_step() {
    let step = |id: &str, prompt: &str, needs: &[&str]| json!({ "id": id, "prompt": prompt, "needs": needs });
    let fine = step("a", "Go.", &[]);
    let cases = [
        (
            json!([fine, step("b", "{{c}}", &[]), step("c", "Go.", &["b"])]),
            "cycle keeps these steps waiting for ever: b, c",
        ),
        (json!([fine, step("b", "Go.", &["z"])]), "needs `z`"),
        (json!([fine, fine]), "two steps have the id `a`"),
        (json!([fine, { "id": "b", "prompt": "Go.", "schema": { "type": 1 } }]), "schema of `b`"),
    ];
    let run =
        bed().run(cases.iter().map(|(steps, _)| call("workflow", json!({ "steps": steps }))), FLAT);
    assert_eq!(run.requests.len(), cases.len() + 1);
    for (result, (_, cause)) in run.results().iter().zip(cases) {
        has(result, &["INVALID_ARGS", cause]);
    }
}

#[test]
fn outputs_fill_a_prompt_once_and_other_braces_stay() {
    let steps = json!([
        { "id": "join", "prompt": "ROLE=join {{ a }} {{b}} {{other}} {{{b}}}" },
        { "id": "a", "prompt": "ROLE=left" },
        { "id": "b", "prompt": "ROLE=right", "schema": { "type": "array" } },
    ]);
    let scenario = team([
        ("root", vec![call("workflow", json!({ "steps": steps })), say(DONE)]),
        ("left", vec![say("{{b}}")]),
        ("right", vec![say("[1, 2]")]),
        ("join", vec![say("Joined.")]),
    ]);
    let run = bed().start(scenario, FLAT).wait().exits(0);
    assert_eq!(run.requests[3].last(), "ROLE=join {{b}} [1,2] {{other}} {[1,2]}");
    has(&run.results()[0], &["\"b\":[1,2]", "\"failed\":{}"]);
}

#[test]
fn ralph_ends_on_a_check_or_on_a_childs_word() {
    let ralph = |role: &str, check: Option<&str>| {
        call(
            "ralph",
            json!({ "objective": format!("ROLE={role}"), "max_rounds": 3, "check": check }),
        )
    };
    let check = "test $(wc -l < work) -ge 2 || { echo too-$((1 + 1))-few; false; }";
    let scenario = team([
        (
            "root",
            vec![
                ralph("worker", Some(check)),
                ralph("boaster", Some("false")),
                ralph("boaster", None),
                ralph("stuck", None),
                say(DONE),
            ],
        ),
        ("worker", vec![bash("echo line >> work"), say("One more.")]),
        ("boaster", vec![say("All done.\n\n**Status: Complete**")]),
        ("stuck", vec![say("No key.\nSTATUS: blocked")]),
    ]);
    let run = bed().start(scenario, FLAT).wait().exits(0);
    let endings = [("complete", 2), ("limit", 3), ("complete", 1), ("blocked", 1)];
    for (result, (outcome, rounds)) in run.results().iter().zip(endings) {
        has(result, &[&format!("\"outcome\":\"{outcome}\",\"rounds\":{rounds}")]);
    }
    has(&run.steps_of(&format!("{}.2", run.session()))[0].last(), &["One more.", "too-2-few"]);
}

#[test]
fn the_worked_example_of_the_docs_runs() {
    let bed = bed();
    bed.write("server.log", "INFO served\nERROR disk full\n".repeat(500));
    let page = include_str!("../../../../docs/rlm.md");
    let cells =
        page.split("```python\n").skip(1).map(|rest| cell(rest.split("```").next().unwrap()));
    let root =
        team([("root", cells.chain([say(DONE)]).collect()), ("query", vec![say("[\"disk\"]")])]);
    let scenario = move |request: &dashr_testbed::Request| match (
        request.session().contains('.'),
        request.results().pop(),
    ) {
        (false, _) => root(request),
        (true, None) => cell("len(errors)"),
        (true, Some(count)) => say(format!("{} writes failed.", count.trim())),
    };
    let results = bed
        .start(std::sync::Arc::new(scenario), &["--context", "log=server.log"])
        .wait()
        .exits(0)
        .results();
    for (result, expected) in
        results.iter().zip(["1000\n500", "[('disk', 3)]", "500 writes failed."])
    {
        has(result, &[expected]);
    }
}
