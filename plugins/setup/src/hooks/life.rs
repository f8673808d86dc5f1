//! The hooks on a session's start and end, its requests, its answers and its compactions.

use std::collections::HashMap;

use dashr_sdk::agents::Agent;
use dashr_sdk::agents::events::{Finishing, Started, TurnEnded, TurnStarted};
use dashr_sdk::compaction::{Compacted, Compacting};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::user::Submitting;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::reply::Reply;
use super::{Hooks, Occasion, SOURCE, kind_of};

/// After the other listeners that may keep a turn going.
const ORDER: i32 = 100;
const MAX_SENT_ON: u32 = 8;

#[derive(Clone)]
struct Life {
    hooks: Arc<Hooks>,
    context: watch::Sender<Beginning>,
    /// How often each agent has been sent on in its turn.
    sent_on: Arc<Mutex<HashMap<String, u32>>>,
}

/// The `SessionStart` hooks.
#[derive(Default)]
struct Beginning {
    are_running: bool,
    /// What they last had for the model.
    said: Vec<String>,
}

pub async fn listen(hooks: &Arc<Hooks>) -> Result<()> {
    let (context, sent_on) = Default::default();
    let (ctx, life) = (hooks.ctx.ordered(ORDER), Life { hooks: hooks.clone(), context, sent_on });
    ctx.on(life.clone(), Life::started).await?;
    if hooks.has("SessionStart") {
        let fact =
            Fact::new(format!("hooks:{}", ctx.row()), Callback::with(life.clone(), Life::context));
        ctx.service::<dyn Prompt>().await?.fact(&ctx, fact).await?;
        ctx.on(life.context.clone(), |context, _: TurnStarted| async move {
            drop(context.subscribe().wait_for(|it| !it.are_running).await);
            Ok(())
        })
        .await?;
        ctx.on(life.clone(), |life, it: Compacted| life.begin(it.agent, "compact")).await?;
    }
    ctx.on(life.clone(), Life::submitting).await?;
    ctx.on(life.clone(), Life::compacting).await?;
    ctx.on(life.clone(), Life::finishing).await?;
    ctx.on(life, |life, TurnEnded { agent, .. }| async move {
        life.sent_on.lock().remove(&agent.id);
        Ok(())
    })
    .await
    .map(drop)
}

impl Life {
    async fn started(self, Started { agent, ctx, resumed, .. }: Started) -> Result<()> {
        if agent.parent.is_some() {
            return Ok(());
        }
        self.clone().begin(agent.clone(), if resumed { "resume" } else { "startup" }).await?;
        let end = async move {
            let fields = json!({ "reason": "other" });
            self.fire_for_person("SessionEnd", &agent, "other", fields).await;
            Ok(())
        };
        ctx.defer("SessionEnd hooks", end).await.map(drop)
    }

    /// Only the next turn waits for these hooks, so the session opens and can be interrupted.
    async fn begin(self, agent: Agent, source: &'static str) -> Result<()> {
        if agent.parent.is_some() || !self.hooks.has("SessionStart") {
            return Ok(());
        }
        self.context.send_modify(|it| it.are_running = true);
        let ctx = self.hooks.ctx.clone();
        let running = async move {
            let fields = json!({ "source": source });
            let said = self.fire_for_person("SessionStart", &agent, source, fields).await;
            self.context.send_modify(|it| {
                it.are_running = false;
                if !said.is_empty() {
                    it.said = said;
                }
            });
            Ok(())
        };
        ctx.spawn("SessionStart hooks", running).await.map(drop)
    }

    async fn context(self, agent: Agent) -> Result<Option<String>> {
        let said = Some(self.context.borrow().said.clone());
        let said = said.filter(|it| !it.is_empty() && agent.parent.is_none());
        Ok(said.map(|texts| format!("From the user's hook:\n{}", texts.join("\n"))))
    }

    async fn submitting(self, Submitting { agent, text, cancel, .. }: Submitting) -> Result<()> {
        let fields = json!({ "prompt": text });
        let reply = self.fire("UserPromptSubmit", &agent, None, fields, &cancel).await?;
        match reply.block {
            Some(reason) => Err(Code::Denied.error(format!("the request was not sent: {reason}"))),
            None => self.hooks.tell(&agent, reply.for_model).await,
        }
    }

    async fn compacting(self, Compacting { agent, reason, cancel, .. }: Compacting) -> Result<()> {
        let trigger = if reason == "demand" { "manual" } else { "auto" };
        let fields = json!({ "trigger": trigger, "custom_instructions": "" });
        let reply = self.fire("PreCompact", &agent, Some(trigger), fields, &cancel).await?;
        reply.block.map_or(Ok(()), |reason| Err(Code::Denied.error(reason)))
    }

    async fn finishing(
        self,
        Finishing { agent, text, cancel, .. }: Finishing,
    ) -> Result<Option<Message>> {
        let event = if agent.parent.is_some() { "SubagentStop" } else { "Stop" };
        let times = self.sent_on.lock().get(&agent.id).copied().unwrap_or_default();
        if !self.hooks.has(event) || times == MAX_SENT_ON {
            return Ok(None);
        }
        let kind = if agent.parent.is_some() { Some(kind_of(&agent).await?) } else { None };
        let fields = json!({ "stop_hook_active": times > 0, "last_assistant_message": text });
        let reply = self.fire(event, &agent, kind.as_deref(), fields, &cancel).await;
        let Some(reason) = reply.ok().and_then(|reply| reply.block) else { return Ok(None) };
        self.sent_on.lock().insert(agent.id, times + 1);
        Ok(Some(Message::user(
            SOURCE,
            format!("The user's hook does not let you stop yet: {reason}"),
        )))
    }

    /// Fires an event that nothing can block, and returns what is for the model.
    async fn fire_for_person(
        &self,
        event: &'static str,
        agent: &Agent,
        subject: &str,
        fields: Value,
    ) -> Vec<String> {
        let reply = self
            .fire(event, agent, Some(subject), fields, &Cancel::new())
            .await
            .unwrap_or_default();
        if let Some(text) = reply.block {
            crate::warn(&self.hooks.ctx, format!("a {event} hook says: {text}")).await;
        }
        reply.for_model
    }

    async fn fire(
        &self,
        event: &'static str,
        agent: &Agent,
        subject: Option<&str>,
        fields: Value,
        cancel: &Cancel,
    ) -> Result<Reply> {
        self.hooks.fire(Occasion { event, agent, subject, action: None, fields, cancel }).await
    }
}
