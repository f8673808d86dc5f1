//! Starting children, and hearing of them exactly once.

use dashr_testbed::{DONE, Gate, Reply, Signal, call, cell, error, json, say, script, team};

use super::{FLAT, ask, bash, flat};
use crate::{bed, has, lacks};

pub fn start(prompt: &str) -> Reply {
    call("subagent", json!({ "prompt": prompt }))
}

#[test]
fn a_parent_hears_once_and_only_when_all_below_are_done() {
    let (root_rests, kid_rests) = (Gate::default(), Gate::default());
    let scenario = team([
        ("root", vec![start("ROLE=kid"), root_rests.opened_by(say("Waiting.")), say(DONE)]),
        (
            "kid",
            vec![
                root_rests.before(start("ROLE=grandkid")),
                kid_rests.opened_by(say("Not yet.")),
                say("Eleven in all."),
            ],
        ),
        ("grandkid", vec![kid_rests.before(say("Eleven."))]),
    ]);
    let run = bed().start(scenario, FLAT).wait().exits(0);
    let heard = run.steps()[2].conversation();
    assert_eq!((heard.matches("Eleven in all.").count(), run.stdout.trim()), (1, DONE));
    lacks(&heard, &["Not yet."]);
    has(&run.stderr, &["  [1] started", "    [1.1] completed: Eleven.", "3 agents"]);
}

#[test]
fn a_child_that_fails_gives_one_notice_or_one_error() {
    let rests = Gate::default();
    let scenario = team([
        (
            "root",
            vec![
                ask("ROLE=quick"),
                start("ROLE=slow"),
                rests.opened_by(say("Waiting.")),
                say(DONE),
            ],
        ),
        ("quick", vec![error(400, "Refused 11")]),
        ("slow", vec![rests.before(error(400, "Refused 22"))]),
    ]);
    let run = bed().start(scenario, FLAT).wait().exits(0);
    has(&run.results()[0], &["FAILED", "Refused 11"]);
    let heard = run.steps()[3].conversation();
    assert_eq!(["Refused 11", "Refused 22"].map(|text| heard.matches(text).count()), [1, 1]);
}

#[test]
fn a_chain_ten_deep_needs_only_one_request_at_a_time() {
    let scenario = team([
        ("root", vec![ask("ROLE=kid"), say(DONE)]),
        ("kid", vec![ask("ROLE=kid"), say("Back.")]),
    ]);
    let run = bed()
        .start(scenario, &flat(&["--set", "subagent.max_concurrent_requests=1"]))
        .wait()
        .exits(0);
    let at_depth =
        |depth| run.results_of(&format!("{}{}", run.session(), ".1".repeat(depth))).remove(0);
    has(&at_depth(9), &["Back."]);
    has(&at_depth(10), &["LIMIT"]);
}

#[test]
fn siblings_share_their_prefix() {
    let six = (0..6)
        .fold(Reply::default(), |reply, number| reply.and(ask(&format!("ROLE=kid {number}"))));
    let scenario = team([("root", vec![six, say(DONE)]), ("kid", vec![say("Back.")])]);
    let run = bed().start(scenario, FLAT).wait().exits(0);
    let prefix = |at: usize| run.requests[at].raw.split("ROLE=kid").next().unwrap();
    assert!((2..=6).all(|at| prefix(at) == prefix(1)));
}

#[test]
fn a_refused_child_leaves_nothing_half_started() {
    let bed = bed();
    let refusals = "
        stream = (n for n in range(3))
        for arguments in [
            dict(mode='clone', prompt='Go.'),
            dict(mode='spawn'),
            dict(mode='spawn', prompt=' '),
            dict(mode='spawn', prompt='Go.', schema={'type': 'nothing'}),
            dict(mode='spawn', prompt='Go.', spec='nobody'),
            dict(mode='spawn', prompt='Go.', variables=['absent']),
            dict(mode='spawn', prompt='Go.', variables=['stream']),
            dict(mode='interrupt', subagent_id='nobody'),
        ]:
            try:
                await rlm(**arguments)
            except ToolCallError as error:
                print(error.code, end=' ')
        print(await agent_list())";
    let expected = "INVALID_ARGS INVALID_ARGS INVALID_ARGS INVALID_ARGS NOT_FOUND NOT_FOUND INVALID_ARGS NOT_FOUND []";
    assert_eq!(bed.cells(&[refusals], &[])[0].trim(), expected);
    assert_eq!(bed.home.join("sessions").read_dir().unwrap().count(), 1);
}

#[test]
fn cancelling_the_await_stops_the_whole_subtree_with_no_notice() {
    let cancel = cell(
        "
        import os
        child = asyncio.create_task(rlm('spawn', 'ROLE=kid', run_in_background=False))
        while not os.path.exists('started'):
            await asyncio.sleep(0.01)
        child.cancel()
        while any(agent['status'] == 'running' for agent in await agent_list('descendants')):
            await asyncio.sleep(0.01)
        len(await agent_list('descendants'))",
    );
    let scenario = team([
        ("root", vec![cancel, say(DONE)]),
        ("kid", vec![cell("await rlm('spawn', 'ROLE=grandkid')"), say("Waiting.").hanging()]),
        ("grandkid", vec![cell("await bash('touch started; sleep 600')")]),
    ]);
    let run = bed().start(scenario, &[]).wait().exits(0);
    assert_eq!((run.results()[0].trim(), run.steps().len()), ("2", 2));
}

#[test]
fn a_child_that_a_crash_stopped_is_named_and_can_go_on() {
    let bed = bed();
    let scenario = team([
        ("root", vec![start("ROLE=kid Remember 5150."), say("Waiting.")]),
        ("kid", vec![bash("touch started; sleep 600")]),
    ]);
    let mut running = bed.start(scenario, FLAT);
    running.until("both", |it| bed.exists("started") && it.requests().len() == 3);
    running.signal(Signal::SIGKILL);
    let kid = format!("{}.1", running.wait().session());

    let rests = Gate::default();
    let wake = call(
        "send_message",
        json!({ "receiver": "child", "message": "Go on.", "subagent_id": kid }),
    );
    let scenario = team([
        ("root", vec![wake, rests.opened_by(say("Waiting.")), say(DONE)]),
        ("kid", vec![rests.before(say("It was 5150."))]),
    ]);
    let run = bed.start(scenario, &["--continue"]).wait().exits(0);
    has(
        &run.steps_of(&kid)[0].conversation(),
        &["Remember 5150.", "may have partly run", "Go on."],
    );
    let heard = bed.start(script([say(DONE)]), &["--continue"]).wait().steps()[0].conversation();
    assert_eq!(
        ["was still working", "It was 5150."].map(|text| heard.matches(text).count()),
        [1, 1]
    );

    bed.dashr(&["session", "rm", run.session()]).exits(0);
    assert!(!bed.session_dir(&kid).exists());
}

#[test]
fn a_schema_is_checked_after_the_childs_own_children_are_done() {
    let rests = Gate::default();
    let typed = call(
        "subagent",
        json!({ "prompt": "ROLE=kid", "schema": { "type": "integer" }, "run_in_background": false }),
    );
    let scenario = team([
        ("root", vec![typed, say(DONE)]),
        (
            "kid",
            vec![
                start("ROLE=grandkid"),
                rests.opened_by(say("Waiting.")),
                say("\"seven\""),
                say("```json\n7\n```"),
            ],
        ),
        ("grandkid", vec![rests.before(say("Seven."))]),
    ]);
    let run = bed().start(scenario, FLAT).wait().exits(0);
    has(&run.results()[0], &["\"value\":7"]);
    has(&run.steps_of(&format!("{}.1", run.session()))[3].last(), &["is not of type \"integer\""]);
}

#[test]
fn the_token_limit_stops_the_whole_tree() {
    let scenario = team([("root", vec![ask("ROLE=kid")]), ("kid", vec![bash("true"); 50])]);
    let run = bed().start(scenario, &flat(&["--max-tokens", "20000", "--json"])).wait().exits(3);
    let result = run.events().pop().unwrap();
    let before_the_last: usize =
        run.requests.iter().rev().skip(1).map(|request| request.raw.len() / 4).sum();
    assert!(
        before_the_last < 20_000 && result["agents"].as_object().unwrap().len() == 2,
        "{result}"
    );
}
