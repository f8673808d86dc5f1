//! The calls of one reply.

use dashr_sdk::Latch;
use dashr_sdk::agents::Status;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Query;
use dashr_sdk::tools::{Call, Output, Spec, Tool, Tools};

use crate::stage::{Stage, hold, soon};

/// Adds a tool that sets one latch, waits for another, and gives its own name.
async fn offer(stage: &Stage, name: &str, sets: &Latch, awaits: &Latch, is_concurrent: bool) {
    let run =
        Callback::with((sets.clone(), awaits.clone()), |(sets, awaits), call: Call| async move {
            sets.set();
            call.cancel.run(awaits.wait()).await?;
            Ok(Output::new(json!(call.name)))
        });
    let spec = Spec::new(name, "A tool.", json!({ "type": "object" }));
    let tools = stage.bench.service::<dyn Tools>().await.unwrap();
    let tool = Tool::new(spec.with_concurrent(is_concurrent), run);
    tools.register(&stage.bench.ctx(), tool).await.unwrap();
}

#[tokio::test]
async fn a_turn_runs_calls_until_the_model_answers() {
    let mut stage = Stage::with(&[]).await;
    stage.bench.stub_tool("gauge", json!("four metres")).await.unwrap();
    stage.begin("How high?").await.call(&[("gauge", json!({}))]);
    let second = stage.asked().await;
    assert_eq!(second.texts(), ["How high?", "", "four metres"]);
    second.say("Four.");
    assert_eq!(stage.settled().await.text, "Four.");

    let log = stage.root.session.read(Query::new()).await.unwrap();
    let kinds: Vec<_> = log.iter().map(|event| event.entry.kind.as_str()).collect();
    let expected = "inbox/queued turn/start \
        step/start user/message request/header assistant/message tool/call tool/result step/end \
        step/start assistant/message step/end turn/end";
    assert_eq!(kinds.join(" "), expected);
    stage.finish().await;
}

#[tokio::test]
async fn calls_that_overlap_are_answered_in_their_order() {
    let (mut stage, second_began) = (Stage::with(&[]).await, Latch::new());
    offer(&stage, "first", &Latch::new(), &second_began, true).await;
    offer(&stage, "second", &second_began, &second_began, true).await;
    stage.begin("Go").await.call(&[("first", json!({})), ("second", json!({}))]);
    let asked = stage.asked().await;
    assert_eq!(asked.news(), ["first", "second"]);
    asked.say("Done.");
    stage.finish().await;
}

#[tokio::test]
async fn a_wrong_call_gets_a_result_and_stops_no_other() {
    let mut stage = Stage::with(&[]).await;
    stage.bench.stub_tool("gauge", json!("read")).await.unwrap();
    let calls = [("gauge", json!("{\"half")), ("sextant", json!({})), ("gauge", json!(""))];
    stage.begin("Go").await.call(&calls);
    let asked = stage.asked().await;
    hold(&asked.news(), &["not valid JSON", "NOT_FOUND", "read"]);
    asked.say("Done.");
    stage.finish().await;
}

#[tokio::test]
async fn an_interrupt_tells_the_call_that_ran_from_the_one_that_did_not() {
    let (mut stage, began, other_began) = (Stage::with(&[]).await, Latch::new(), Latch::new());
    offer(&stage, "endless", &began, &Latch::new(), false).await;
    offer(&stage, "other", &other_began, &other_began, false).await;
    stage.begin("Go").await.call(&[("endless", json!({})), ("other", json!({}))]);
    soon(began.wait()).await;
    stage.agents.interrupt(&stage.root.id, true).await.unwrap();
    assert_eq!((stage.settled().await.status, other_began.is_set()), (Status::Interrupted, false));

    let asked = stage.begin("Well?").await;
    hold(&asked.news(), &["may have partly run", "never started", "Well?"]);
    asked.say("Stopped.");
    stage.finish().await;
}
