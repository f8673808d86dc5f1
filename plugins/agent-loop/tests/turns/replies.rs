//! Replies that do not simply end a turn.

use dashr_sdk::agents::Status;
use dashr_sdk::agents::events::Finishing;
use dashr_sdk::llm::{Delta, Reply};
use dashr_sdk::message::{Block, Message};
use dashr_sdk::prelude::*;

use crate::stage::{Stage, hold};

#[tokio::test]
async fn an_interrupted_reply_is_kept_as_far_as_its_last_attempt_came() {
    let mut stage = Stage::with(&[]).await;
    let cut_off = stage.begin("Tell").await;
    let text = |text: &str| Delta::Text(text.into());
    for delta in [text("A false start"), Delta::Start, text("The first"), text(" half")] {
        cut_off.request.on_delta.as_ref().unwrap().call(delta).await.unwrap();
    }
    stage.agents.interrupt(&stage.root.id, true).await.unwrap();
    let asked = stage.begin("Go on").await;
    assert_eq!(asked.texts(), ["Tell", "The first half", "Go on"]);
    asked.say("The rest.");
    stage.finish().await;
}

#[tokio::test]
async fn a_cut_reply_is_asked_for_again_twice() {
    let mut stage = Stage::with(&[]).await;
    let half = Message::assistant(vec![Block::Text { text: "Half".into() }]);
    let cut = || Ok(Reply::new(half.clone()).with_is_cut(true));
    stage.begin("Tell").await.answer(cut());
    for _ in 0..2 {
        let asked = stage.asked().await;
        hold(&asked.news(), &["output limit"]);
        asked.answer(cut());
    }
    let outcome = stage.settled().await;
    assert_eq!((outcome.status, outcome.text.as_str()), (Status::Failed, ""));
    stage.finish().await;
}

#[tokio::test]
async fn a_failed_request_ends_only_its_turn_and_leaves_no_message() {
    for (code, status) in [(Code::Failed, Status::Failed), (Code::Limit, Status::Limit)] {
        let mut stage = Stage::with(&[]).await;
        stage.begin("One").await.answer(Err(code.error("refused")));
        let outcome = stage.settled().await;
        assert_eq!((outcome.status, outcome.error.unwrap().message), (status, "refused".into()));

        let asked = stage.begin("Two").await;
        assert_eq!(asked.texts(), ["One", "Two"]);
        asked.say("Aye.");
        assert_eq!(stage.settled().await.status, Status::Completed);
        stage.finish().await;
    }
}

#[tokio::test]
async fn a_listener_keeps_a_turn_going() {
    let mut stage = Stage::with(&[]).await;
    let insist = |(), Finishing { text, .. }| async move {
        Ok((text == "Perhaps.").then(|| Message::user("judge", "Be sure.")))
    };
    stage.bench.ctx().on((), insist).await.unwrap();
    stage.begin("Is it safe?").await.say("Perhaps.");
    let asked = stage.asked().await;
    assert_eq!(asked.news(), ["Be sure."]);
    asked.say("Yes.");
    assert_eq!(stage.settled().await.text, "Yes.");
    stage.finish().await;
}
