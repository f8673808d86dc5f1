//! Messages, interrupts and who may reach whom.

use dashr_testbed::{DONE, Gate, Reply, call, cell, json, say, team};

use super::children::start;
use super::{FLAT, ask, bash};
use crate::{bed, has};

/// A call whose arguments name an agent by its path below the root, such as `.1`.
fn about(path: &'static str, tool: &'static str, arguments: dashr_testbed::Value) -> Reply {
    Reply::from_fn(move |request| {
        let mut arguments = arguments.clone();
        arguments["subagent_id"] =
            json!(format!("{}{path}", request.session().split('.').next().unwrap()));
        call(tool, arguments)
    })
}

fn tell(path: &'static str, receiver: &str, message: &str) -> Reply {
    about(path, "send_message", json!({ "receiver": receiver, "message": message }))
}

#[test]
fn an_interrupted_child_gives_a_notice_and_another_when_woken() {
    let (sleeps, rests) = (Gate::default(), Gate::default());
    let root = vec![
        start("ROLE=kid"),
        sleeps.before(about(".1", "interrupt_agent", json!({}))),
        tell(".1", "child", "Try again."),
        rests.opened_by(say("Waiting.")),
        say(DONE),
    ];
    let kid = vec![sleeps.opened_by(bash("sleep 600").hanging()), rests.before(say("Second try."))];
    let run = bed().start(team([("root", root), ("kid", kid)]), FLAT).wait().exits(0);
    let heard = run.steps()[4].conversation();
    assert_eq!(
        ["it was interrupted", "Second try."].map(|text| heard.matches(text).count()),
        [1, 1]
    );
}

#[test]
fn a_sibling_wakes_a_sibling_and_the_parent_hears_its_answer() {
    let woken = Gate::default();
    let scenario = team([
        ("root", vec![ask("ROLE=first"), ask("ROLE=second"), say(DONE), say(DONE)]),
        ("first", vec![say("Resting."), woken.opened_by(say("Thanks for 42."))]),
        (
            "second",
            vec![
                tell(".1", "sibling", "It is 42."),
                woken.before(call("list_agents", json!({ "scope": "siblings" }))),
                say("Told."),
            ],
        ),
    ]);
    let run = bed().start(scenario, FLAT).wait().exits(0);
    let id = |path| format!("{}{path}", run.session());
    has(&run.steps_of(&id(".1"))[1].last(), &[&format!("your sibling {}", id(".2")), "It is 42."]);
    assert_eq!(run.results_of(&id(".2"))[1].matches("\"id\"").count(), 1);
    assert_eq!(run.steps().last().unwrap().conversation().matches("Thanks for 42.").count(), 1);
}

#[test]
fn agents_outside_the_family_are_out_of_reach() {
    let bed = bed();
    let stranger = bed.run([], FLAT).session().to_owned();
    let kid = vec![
        about("", "interrupt_agent", json!({})),
        tell("", "child", "Obey."),
        tell(".1", "sibling", "Hello, me."),
        call("agent_observe", json!({ "subagent_id": stranger })),
        tell(".9", "sibling", "Anyone?"),
        call("send_message", json!({ "receiver": "sibling", "message": "Who?" })),
        about("", "agent_observe", json!({ "limit": 1 })),
        say("Back."),
    ];
    let run = bed
        .start(team([("root", vec![ask("ROLE=kid"), say(DONE)]), ("kid", kid)]), FLAT)
        .wait()
        .exits(0);
    let results = run.results_of(&format!("{}.1", run.session()));
    let codes: Vec<_> =
        results[..6].iter().map(|result| result.split(':').next().unwrap()).collect();
    assert_eq!(
        codes,
        [
            "UNAUTHORIZED",
            "UNAUTHORIZED",
            "UNAUTHORIZED",
            "UNAUTHORIZED",
            "NOT_FOUND",
            "INVALID_ARGS"
        ]
    );
    has(&results[6], &["running", "ROLE=kid"]);
}

#[test]
fn a_flood_of_messages_is_refused_and_none_that_was_taken_is_lost() {
    let flood = cell(
        "
        try:
            for number in range(1000):
                await report(f'item-{number}.')
        except ToolCallError as error:
            print(error.code, number)",
    );
    let root = vec![cell("await rlm('spawn', 'ROLE=kid', run_in_background=False)"), say(DONE)];
    let run = bed()
        .start(team([("root", root), ("kid", vec![flood, say("Back.")])]), &[])
        .wait()
        .exits(0);
    assert_eq!(run.results_of(&format!("{}.1", run.session()))[0].trim(), "LIMIT 32");
    assert_eq!(run.steps()[1].conversation().matches("item-").count(), 32);
}
