//! What a child is given, and how its parent hears of it.

use dashr_sdk::agents::Delivery;
use dashr_sdk::prelude::*;

use crate::stage::hold;
use crate::{ask, stage, start};

#[tokio::test]
async fn a_fork_has_the_conversation_and_a_fresh_child_only_its_prompt() {
    let mut stage = stage(json!({})).await;
    let fork = ("subagent_fork", json!({ "prompt": "Row", "run_in_background": false }));
    stage.begin("Cross the bay").await.call(&[ask("Bail"), fork]);
    let (fresh, fork) = (stage.asked_by("Bail").await, stage.asked_by("Row").await);
    assert_eq!(fresh.texts(), ["Bail"]);
    assert_eq!(fork.texts()[0], "Cross the bay");
    fork.say("Rowed.");
    fresh.say("Bailed.");
    let root = stage.asked().await;
    hold(&root.news(), &[r#""output":"Bailed.""#, r#""output":"Rowed.""#]);
    root.say("Across.");
    stage.finish().await;
}

#[tokio::test]
async fn a_parent_hears_once_when_all_below_are_done() {
    let mut stage = stage(json!({})).await;
    stage.begin("Go").await.call(&[start("Count")]);
    stage.asked().await.say("Waiting.");
    stage.asked_by("Count").await.call(&[start("Help")]);
    stage.asked_by("Count").await.say("Not yet.");
    stage.asked_by("Help").await.say("Five.");
    let child = stage.asked_by("Count").await;
    hold(&child.news(), &["Five."]);
    assert!(stage.agents.state(&stage.root.id).await.unwrap().is_busy);
    child.say("Eleven.");

    let root = stage.asked().await;
    hold(&root.news(), &["is done. Its answer:]\nEleven."]);
    root.say("Eleven in all.");
    assert_eq!(stage.settled().await.text, "Eleven in all.");
    stage.finish().await;
}

#[tokio::test]
async fn a_steer_ends_a_wait_and_the_answer_comes_as_a_message() {
    let mut stage = stage(json!({})).await;
    stage.begin("Go").await.call(&[ask("Count")]);
    let child = stage.asked_by("Count").await;
    stage.send("Any news?", Delivery::Steer).await;
    let root = stage.asked().await;
    hold(&root.news(), &["this wait ends", "Any news?"]);
    root.say("None yet.");
    child.say("Eleven.");
    let root = stage.asked().await;
    hold(&root.news(), &["Eleven."]);
    root.say("Eleven.");
    stage.finish().await;
}

#[tokio::test]
async fn an_answer_is_asked_for_until_it_fits_its_schema_or_three_times() {
    let cases: [(&[&str], _); 2] = [
        (&["Eleven", "```json\n{\"n\": 11}\n```"], r#""value":{"n":11}"#),
        (&["Eleven", "{}", "[]"], "after 3 tries"),
    ];
    for (answers, expected) in cases {
        let (mut stage, mut call) = (stage(json!({})).await, ask("Count"));
        call.1["schema"] = json!({ "type": "object", "required": ["n"] });
        stage.begin("Go").await.call(&[call]);
        for answer in answers {
            stage.asked_by("Count").await.say(answer);
        }
        let root = stage.asked().await;
        hold(&root.news(), &[expected]);
        root.say("Done.");
        stage.finish().await;
    }
}

#[tokio::test]
async fn a_parent_stops_its_child_and_wakes_it_but_not_the_other_way_round() {
    let mut stage = stage(json!({})).await;
    stage.begin("Go").await.call(&[start("Count")]);
    let (root, child) = (stage.asked().await, stage.asked_by("Count").await);
    let id = child.request.agent.id.clone();
    child.call(&[("interrupt_agent", json!({ "subagent_id": stage.root.id }))]);
    let unanswered = stage.asked_by("Count").await;
    hold(&unanswered.news(), &["UNAUTHORIZED"]);

    root.call(&[("interrupt_agent", json!({ "subagent_id": id }))]);
    let root = stage.asked().await;
    hold(&root.news(), &[&id, "failed: it was interrupted"]);
    let message = json!({ "receiver": "child", "subagent_id": id, "message": "Again" });
    root.call(&[("send_message", message)]);
    stage.asked().await.say("Waiting.");
    let child = stage.asked_by("Count").await;
    assert_eq!(child.texts().last().unwrap(), "[Message from your parent:]\nAgain");
    child.say("Eleven.");
    let root = stage.asked().await;
    hold(&root.news(), &["Eleven."]);
    root.say("Done.");
    stage.finish().await;
}
