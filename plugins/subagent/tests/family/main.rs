//! Children and plain queries, on the real loop.

#![allow(clippy::unwrap_used)]

mod children;
mod limits;
mod queries;
#[path = "../../../agent-loop/tests/turns/stage.rs"]
mod stage;

use dashr_sdk::prelude::*;
use dashr_subagent as _;

use crate::stage::{Asked, Stage};

/// A root that can start children, under this config of `subagent`.
async fn stage(config: Value) -> Stage {
    Stage::with(&[("subagent", config), ("llm-query", json!({}))]).await
}

/// A call that starts a child and returns at once.
fn start(prompt: &str) -> (&'static str, Value) {
    ("subagent", json!({ "prompt": prompt }))
}

/// A call that starts a child and waits for its answer.
fn ask(prompt: &str) -> (&'static str, Value) {
    ("subagent", json!({ "prompt": prompt, "run_in_background": false }))
}

impl Stage {
    /// The next request of the child that was started with this prompt.
    async fn asked_by(&mut self, prompt: &str) -> Asked {
        self.asked_where(|request| {
            let mut messages = request.messages.iter();
            request.agent.parent.is_some() && messages.any(|it| it.text().starts_with(prompt))
        })
        .await
    }
}
