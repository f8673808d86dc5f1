//! Costs, `--max-cost`, fallbacks, and the guard against repeats.

use std::sync::Arc;

use dashr_testbed::{Value, call, error, json, say, team};

use super::{KEY, ask, endpoints, lab, last_logged, metered};
use crate::{bed, has, lacks};

fn priced() -> Value {
    lab(json!({"cost": {"input": 25, "output": 50, "cache_read": 2}}))
}

#[test]
fn a_reply_costs_its_price_or_the_gateways_figure_and_else_is_unknown() {
    let bed = bed();
    let counts = json!({"prompt_tokens": 100_000, "completion_tokens": 5000, "prompt_tokens_details": {"cached_tokens": 60_000}});
    let charged = json!({"prompt_tokens": 1, "cost": 0.5});
    for (endpoint, usage, expected) in [
        (priced(), &counts, json!(1.37)),
        (priced(), &charged, json!(0.5)),
        (priced(), &json!({}), json!(null)),
        (lab(json!({})), &counts, json!(null)),
        (lab(json!({})), &charged, json!(0.5)),
    ] {
        endpoints(&bed, json!({"lab": endpoint}));
        let run = ask(&bed, "lab/heron", [metered(usage.clone())], &[]).exits(0);
        assert_eq!(
            last_logged(&bed, &run, "assistant/message")["usage"]["cost"],
            expected,
            "{usage}"
        );
    }
}

#[test]
fn the_limit_on_cost_holds_for_the_whole_tree() {
    let bed = bed();
    endpoints(&bed, json!({"lab": lab(json!({"cost": {"input": 100, "output": 0}}))}));
    let spawn = call("subagent", json!({"prompt": "ROLE=kid", "run_in_background": false}));
    let look = |number| call("glob", json!({"pattern": format!("*{number}")}));
    bed.model.play(team([("root", vec![spawn]), ("kid", (0..30).map(look).collect())]));
    let run = bed.dashr(&["run", "--model=lab/heron", "--max-cost=$2.50", "Go."]).exits(3);
    let spent: Vec<_> = run.requests.iter().map(|it| (it.raw.len() / 4) as f64 / 1e4).collect();
    let total: f64 = spent.iter().sum();
    assert!(spent.len() > 2 && total >= 2.5 && total - spent.last().unwrap() < 2.5, "{spent:?}");
    has(&run.stderr, &["limit of $2.50", "--max-cost"]);
}

#[test]
fn a_limit_on_cost_is_refused_where_it_cannot_hold() {
    let bed = bed();
    endpoints(&bed, json!({"lab": priced()}));
    let limit = ["--max-cost=5", "--set=llm.fallback=[lab/egret]"];
    has(&ask(&bed, "lab/egret", [], &limit).exits(1).stderr, &["lab/egret has no known price"]);

    let busy = [error(503, "Busy"), error(503, "Busy")];
    has(&ask(&bed, "lab/heron", busy, &limit).exits(1).stderr, &["lab/egret has no known price"]);

    let spawn = call("subagent", json!({"prompt": "Go.", "run_in_background": false}));
    let flags = [limit[0], "--set=subagent.model=lab/egret"];
    let run = ask(&bed, "lab/heron", [spawn, say("No.")], &flags).exits(0);
    has(&run.results()[0], &["lab/egret has no known price"]);

    let function = json!({"name": "glob", "arguments": "{\"pattern\": \"*\"}"});
    let choice =
        json!({"delta": {"tool_calls": [{"function": function}]}, "finish_reason": "stop"});
    let uncounted = super::events(&[json!({"choices": [choice]})]);
    has(&ask(&bed, "lab/heron", [uncounted], &limit).exits(3).stderr, &["did not say how many"]);

    for wrong in ["--max-cost=0", "--max-cost=NaN", "--set=budget.max_cost=-1"] {
        ask(&bed, "lab/heron", [], &[wrong]).exits(2);
    }
}

#[test]
fn fallbacks_are_tried_in_order_and_the_one_that_answers_is_kept() {
    let mut bed = bed();
    endpoints(&bed, json!({"lab": priced(), "spare": {"like": "compat"}, "openai": {}}));
    bed.env.insert("SPARE_API_KEY".into(), KEY.into());
    bed.model.play(Arc::new(|request| match request.body()["model"].as_str().unwrap() {
        "egret" if request.results().is_empty() => call("glob", json!({"pattern": "*"})),
        "egret" => say("Done."),
        _ => error(503, "Overloaded"),
    }));
    let list = "--set=llm.fallback=[openai/keyless, lab/crane, spare/egret]";
    let run = bed.dashr(&["run", "--model=lab/heron", list, "Go."]).exits(0);
    let asked: Vec<_> = run.requests.iter().map(|it| it.body()["model"].clone()).collect();
    assert_eq!(asked, ["heron", "heron", "crane", "crane", "egret", "egret"]);
    assert_eq!(run.requests[5].headers["authorization"], format!("Bearer {KEY}"));
    has(&run.stderr, &["openai/keyless is passed over", "Going on with spare/egret"]);
    let log = bed.log(run.session());
    let first = log.iter().find(|event| event["type"] == "assistant/message").unwrap();
    assert_eq!(first["data"]["model"], "spare/egret");
    assert_eq!(last_logged(&bed, &run, "request/header")["model"], "spare/egret");

    lacks(&ask(&bed, "lab/heron", [error(400, "No.")], &[list]).exits(1).stderr, &["egret"]);
}

#[test]
fn a_reply_that_the_balance_does_not_cover_is_asked_for_shorter() {
    let mut bed = bed();
    endpoints(&bed, json!({"openrouter": {}}));
    bed.env.insert("OPENROUTER_API_KEY".into(), KEY.into());
    let short = |tokens| {
        error(402, &format!("You requested up to 64000 tokens, but can only afford {tokens}."))
    };
    let model = "openrouter/deepseek/deepseek-v4-flash";
    let run = ask(&bed, model, [short(30_104), say("Done.")], &[]).exits(0);
    assert_eq!(run.requests[1].body()["max_tokens"], 30_104);
    has(&run.stderr, &["limited to 30104 tokens"]);
    has(&ask(&bed, model, [short(90)], &[]).exits(1).stderr, &["add credit"]);
}

#[test]
fn once_the_repeat_guard_trips_the_rest_of_a_reply_does_not_run() {
    let bed = bed();
    let failing =
        || call("bash", json!({"command": "printf x >> runs; exit 1", "description": "Fail"}));
    let missing =
        || call("edit", json!({"file_path": "gone", "old_string": "a", "new_string": "b"}));
    let reply = (0..40).fold(missing(), |reply, _| reply.and(missing())).and(failing());
    let run = bed.start(dashr_testbed::script([reply]), &["--preset=minimal"]).wait().exits(3);
    has(&run.stderr, &["`edit` 8 times"]);
    assert!(!bed.exists("runs"));
    let later = bed.run([], &["--continue"]).requests[0].conversation();
    assert_eq!((later.matches("Repeating it").count(), later.matches("not run").count()), (1, 34));
}
