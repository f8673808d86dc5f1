//! How deep, how many, and how many at once.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use dashr_sdk::llm::Generation;
use dashr_sdk::prelude::*;
use tokio::sync::Semaphore;

use crate::stage::{hold, soon};
use crate::{ask, stage};

#[tokio::test]
async fn a_chain_needs_one_request_at_a_time_and_ends_at_its_depth() {
    let mut stage = stage(json!({ "max_depth": 2, "max_concurrent_requests": 1 })).await;
    stage.begin("Go").await.call(&[ask("First")]);
    stage.asked_by("First").await.call(&[ask("Second")]);
    stage.asked_by("Second").await.call(&[ask("Third")]);
    let deepest = stage.asked_by("Second").await;
    hold(&deepest.news(), &["LIMIT: you are at depth 2"]);
    deepest.say("Alone.");
    stage.asked_by("First").await.say("Back.");
    stage.asked().await.say("Done.");
    stage.finish().await;
}

#[tokio::test]
async fn children_are_counted_from_each_request_of_the_person() {
    let mut stage = stage(json!({ "max_agents": 1 })).await;
    for prompt in ["First", "Second"] {
        stage.begin("Go").await.call(&[ask(prompt)]);
        stage.asked_by(prompt).await.say("Back.");
        stage.asked().await.call(&[ask("One more")]);
        let root = stage.asked().await;
        hold(&root.news(), &["LIMIT: this tree has started its 1 children"]);
        root.say("Done.");
        stage.settled().await;
    }
    stage.finish().await;
}

#[tokio::test]
async fn requests_past_the_limit_queue() {
    const CHILDREN: usize = 6;
    let mut stage = stage(json!({ "max_concurrent_requests": 2 })).await;
    let root = stage.begin("Go").await;
    let (wanted, sent) = (Arc::new(Semaphore::new(0)), Arc::new(AtomicUsize::new(0)));
    let before = |wanted: Arc<Semaphore>, _: Generation, next: Next<Generation>| async move {
        wanted.add_permits(1);
        next.run().await
    };
    let after = |sent: Arc<AtomicUsize>, _: Generation, next: Next<Generation>| async move {
        sent.fetch_add(1, SeqCst);
        next.run().await
    };
    stage.bench.ctx().ordered(i32::MIN).wrap(wanted.clone(), before).await.unwrap();
    stage.bench.ctx().ordered(i32::MAX).wrap(sent.clone(), after).await.unwrap();

    root.call(&vec![ask("Count"); CHILDREN]);
    drop(soon(wanted.acquire_many(CHILDREN as u32)).await);
    for answered in 0..CHILDREN {
        let child = stage.asked_by("Count").await;
        assert!(sent.load(SeqCst) <= answered + 2);
        child.say("Back.");
    }
    stage.asked().await.say("Done.");
    stage.finish().await;
}
