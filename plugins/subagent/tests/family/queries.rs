//! `llm_query`.

use dashr_sdk::llm::Purpose;
use dashr_sdk::prelude::*;

use crate::stage;
use crate::stage::{Asked, Stage, hold};

async fn query(stage: &mut Stage, prompt: &str) -> Asked {
    stage.asked_where(|it| it.purpose == Purpose::Query && it.messages[0].text() == prompt).await
}

#[tokio::test]
async fn a_list_keeps_its_order_and_after_a_failure_only_the_rest_is_sent() {
    let mut stage = stage(json!({})).await;
    let call = [("llm_query", json!({ "prompt": ["a", "b", "c"] }))];
    stage.begin("Go").await.call(&call);
    let last = query(&mut stage, "c").await;
    assert!(last.request.preamble.tools.is_empty());
    last.say("C");
    query(&mut stage, "b").await.answer(Err(Code::Failed.error("refused")));
    query(&mut stage, "a").await.say("A");
    let root = stage.asked().await;
    hold(&root.news(), &["1 of 3 prompts failed, the first at index 1"]);

    root.call(&call);
    query(&mut stage, "b").await.say("B");
    let root = stage.asked().await;
    assert_eq!(root.news(), [r#"["A","B","C"]"#]);
    root.say("Done.");
    stage.finish().await;
}
