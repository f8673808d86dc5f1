//! `dashr doctor --model`.

use dashr_testbed::{Bed, Reply, Run, call, error, json, say, script};

use super::{KEY, endpoints, lab};
use crate::{bed, has, lacks};

fn doctor(bed: &Bed, replies: impl IntoIterator<Item = Reply>) -> Run {
    bed.model.play(script(replies));
    bed.dashr(&["doctor", "--model=lab/heron"])
}

#[test]
fn a_short_conversation_shows_what_works_and_what_it_cost() {
    let bed = bed();
    endpoints(&bed, json!({"lab": lab(json!({"cost": {"input": 1000, "output": 1000}}))}));
    let reading = call("read_gauge", json!({"station": "Dover"})).thinking("Hm, the gauge.");
    let run = doctor(&bed, [reading, Reply::from_fn(|request| say(request.last()))]).exits(0);
    has(&run.requests[1].raw, &["Hm, the gauge."]);
    has(&run.stdout, &["ok    call", "answered from it", "the model thought", "cost         $0."]);
    lacks(&run.stdout, &["warn", "FAULT"]);
    assert_eq!(bed.dashr(&["session", "list", "--json"]).exits(0).json(), json!([]));
}

#[test]
fn what_does_not_work_is_a_fault_with_its_fix() {
    let mut bed = bed();
    endpoints(&bed, json!({"lab": lab(json!({}))}));
    bed.env.insert("LAB_API_KEY".into(), KEY.into());
    has(
        &doctor(&bed, [say("It is 3.")]).exits(1).stdout,
        &["FAULT call", "--jinja", "unknown, for"],
    );
    let refused = doctor(&bed, [error(401, KEY)]).exits(1).stdout;
    has(&refused, &["FAULT reply", "fix: correct LAB_API_KEY"]);
    lacks(&refused, &[KEY]);
    let replies = [call("read_gauge", json!({"station": "Dover"})), error(400, "Bad signature")];
    has(&doctor(&bed, replies).exits(1).stdout, &["ok    call", "FAULT result", "Bad signature"]);
}

#[test]
fn no_model_is_called_unless_one_is_named() {
    let mut bed = bed();
    endpoints(&bed, json!({"lab": lab(json!({}))}));
    bed.env.insert("DASHR_MODEL".into(), "lab/heron".into());
    let run = bed.dashr(&["doctor"]);
    has(&run.stdout, &["lab/heron; it was not called"]);
    assert!(run.requests.is_empty());
}
