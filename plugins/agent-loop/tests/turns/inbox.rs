//! When a message reaches the model.

use dashr_sdk::agents::{Delivery, Start};

use crate::stage::Stage;

#[tokio::test]
async fn a_steer_joins_the_turn_and_each_follow_up_gets_its_own() {
    let mut stage = Stage::with(&[]).await;
    let mut asked = stage.begin("Sail").await;
    stage.send("Then moor", Delivery::FollowUp).await;
    stage.send("Then rest", Delivery::FollowUp).await;
    stage.send("To port", Delivery::Steer).await;
    for expected in ["To port", "Then moor", "Then rest"] {
        asked.say("Aye.");
        asked = stage.asked().await;
        assert_eq!(asked.news(), [expected]);
    }
    asked.say("Aye.");
    stage.finish().await;
}

#[tokio::test]
async fn an_injected_message_wakes_nobody_and_a_withdrawn_one_is_never_read() {
    let mut stage = Stage::with(&[]).await;
    let read = stage.send("Fog", Delivery::Inject).await;
    let regretted = stage.send("Ice", Delivery::Inject).await;
    assert!(!stage.agents.state(&stage.root.id).await.unwrap().is_busy);
    let withdrawn = stage.agents.withdraw(&stage.root.id, regretted).await.unwrap();
    assert_eq!(withdrawn.unwrap().text(), "Ice");

    let asked = stage.begin("Sail").await;
    assert_eq!(asked.texts(), ["Fog", "Sail"]);
    assert_eq!(stage.agents.withdraw(&stage.root.id, read).await, Ok(None));
    asked.say("Aye.");
    stage.finish().await;
}

#[tokio::test]
async fn an_interrupt_keeps_or_drops_what_is_unread_and_a_resume_agrees() {
    for (keeps, expected) in [(true, &["Sail", "Moor", "Well?"][..]), (false, &["Sail", "Well?"])] {
        let mut stage = Stage::with(&[]).await;
        let _unanswered = stage.begin("Sail").await;
        stage.send("Moor", Delivery::FollowUp).await;
        stage.agents.interrupt(&stage.root.id, keeps).await.unwrap();
        stage.settled().await;

        stage.lifetime.dispose().await;
        let (ctx, lifetime) = stage.bench.ctx().child("resumed").await.unwrap();
        let resume = Start::new().with_resume(stage.root.id.clone());
        (stage.root, stage.lifetime) = (stage.agents.start(&ctx, resume).await.unwrap(), lifetime);
        let asked = stage.begin("Well?").await;
        assert_eq!(asked.texts(), expected);
        asked.say("Aye.");
        stage.finish().await;
    }
}
