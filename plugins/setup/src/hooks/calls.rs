//! The hooks before and after a call.

use dashr_sdk::guard::{Attempt, Watching};
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Output, Tools};
use dashr_sdk::user;
use parking_lot::Mutex;

use super::reply::Reply;
use super::{Hooks, Occasion};
use crate::action::{Action, Asking};

/// Outside the rules, so that those judge a call as a hook has changed it.
const ORDER: i32 = -20;
const BEFORE: &str = "PreToolUse";
const AFTER: &str = "PostToolUse";
const AFTER_FAILURE: &str = "PostToolUseFailure";

#[derive(Clone)]
struct Calls {
    hooks: Arc<Hooks>,
    /// The actions under way that a hook has allowed.
    allowed: Marks,
    /// The calls that a hook has changed, which come through the pipeline a second time.
    changed: Marks,
}

#[derive(Clone, Default)]
struct Marks(Arc<Mutex<Vec<String>>>);

/// Takes its mark off when it is dropped.
struct Mark(Marks, String);

pub async fn listen(hooks: &Arc<Hooks>) -> Result<()> {
    if ![BEFORE, AFTER, AFTER_FAILURE].iter().any(|event| hooks.has(event)) {
        return Ok(());
    }
    let ctx = hooks.ctx.ordered(ORDER);
    let calls =
        Calls { hooks: hooks.clone(), allowed: Marks::default(), changed: Marks::default() };
    ctx.on(calls.allowed.clone(), |allowed, Asking(key)| async move {
        Ok(allowed.0.lock().contains(&key).then_some(true))
    })
    .await?;
    if hooks.has(BEFORE) {
        ctx.on((), |(), _: Watching| async { Ok(Some(true)) }).await?;
        ctx.wrap(calls.clone(), Calls::attempt).await?;
    }
    ctx.wrap(calls, Calls::call).await.map(drop)
}

impl Calls {
    async fn call(self, mut call: Call, next: Next<Call>) -> Result<Output> {
        let places = &self.hooks.places;
        let (mut action, id) = (Action::of_call(&call, places), call.id.clone());
        if self.changed.0.lock().contains(&action.key()) {
            return next.run().await;
        }
        let reply = self.before(&action, &id).await?;
        let mut changed = None;
        if let Some(input) = reply.input.clone().filter(|it| action.input.as_object() != Some(it)) {
            call.arguments = action.arguments_for(input);
            action = Action::of_call(&call, places);
            changed = Some(self.changed.put(action.key()));
        }
        let _allowed = self.clear(&action, &reply).await?;
        let outcome = match changed {
            Some(_) => self.hooks.ctx.service::<dyn Tools>().await?.call(call).await,
            None => next.run().await,
        };
        let (event, key, value) = match &outcome {
            Ok(output) if !output.is_error => {
                (AFTER, "tool_response", response(&action, &output.value))
            }
            Ok(output) => (AFTER_FAILURE, "error", json!(output.text)),
            Err(error) if matches!(error.code, Code::Denied | Code::Cancelled) => return outcome,
            Err(error) => (AFTER_FAILURE, "error", json!(error.message)),
        };
        // What the call did stands, whatever becomes of the hook.
        if let Ok(reply) = self.fire(event, &action, json!({ "tool_use_id": id, key: value })).await
        {
            self.hooks
                .tell(&action.agent, reply.block.into_iter().chain(reply.for_model).collect())
                .await?;
        }
        outcome
    }

    /// What a cell does by itself cannot be changed, and has no result to show.
    async fn attempt(self, attempt: Attempt, next: Next<Attempt>) -> Result<()> {
        if attempt.file.as_ref().is_some_and(|file| !file.starts_with(&self.hooks.places.workspace))
        {
            return next.run().await;
        }
        let action = Action::of_attempt(attempt);
        let _allowed = self.clear(&action, &self.before(&action, "").await?).await?;
        next.run().await
    }

    async fn before(&self, action: &Action, id: &str) -> Result<Reply> {
        let mut reply = self.fire(BEFORE, action, json!({ "tool_use_id": id })).await?;
        self.hooks.tell(&action.agent, std::mem::take(&mut reply.for_model)).await?;
        match &reply.block {
            Some(reason) => {
                Err(Code::Denied.error(format!("the user's hook stopped this: {reason}")))
            }
            None => Ok(reply),
        }
    }

    /// Asks the person if a hook wants that. Ask mode then asks no more while the mark is kept.
    async fn clear(&self, action: &Action, reply: &Reply) -> Result<Option<Mark>> {
        if let Some(reason) = &reply.ask {
            let text =
                format!("A hook asks whether to allow this call of {}: {reason}", action.tool);
            let detail = action.text("command").map_or(format!("{:#}", action.input), String::from);
            let approval = user::approve(
                &self.hooks.ctx,
                &action.agent,
                &text,
                &detail,
                action.cancel.clone(),
            );
            approval.await.map_err(|error| error.context(reason))?;
        }
        Ok((reply.allows || reply.ask.is_some()).then(|| self.allowed.put(action.key())))
    }

    async fn fire(&self, event: &'static str, action: &Action, fields: Value) -> Result<Reply> {
        let (agent, subject, cancel) = (&action.agent, Some(action.tool.as_str()), &action.cancel);
        self.hooks
            .fire(Occasion { event, agent, subject, action: Some(action), fields, cancel })
            .await
    }
}

/// A tool's value, with the fields that scripts look for.
fn response(action: &Action, value: &Value) -> Value {
    let mut response = value.clone();
    if action.tool == "Bash" && value["stdout"].is_object() {
        response["stdout"] = value["stdout"]["text"].clone();
        response["stderr"] = value["stderr"]["text"].clone();
        response["interrupted"] = value["timedOut"].clone();
    } else if let Some(path) = action.text("file_path").filter(|_| value.is_object()) {
        response["filePath"] = path.into();
    }
    response
}

impl Marks {
    fn put(&self, key: String) -> Mark {
        self.0.lock().push(key.clone());
        Mark(self.clone(), key)
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        let mut keys = self.0.0.lock();
        keys.iter().position(|key| *key == self.1).map(|at| keys.swap_remove(at));
    }
}
