//! Ask mode: the person approves each call that may change something.

use std::collections::HashSet;

use dashr_sdk::agents::events::Started;
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::planning::AskMode;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Output, Spec, Tools};
use dashr_sdk::user::{self, ALLOW, DENY, Question};
use parking_lot::Mutex;

use crate::plan::may_change;

struct Asking {
    ctx: Context,
    tools: Handle<dyn Tools>,
    /// While the mode is on, the tools that the person has allowed from now on.
    allowed: Mutex<Option<HashSet<String>>>,
}

/// Offers `/ask`, after which each edit, command and cell waits for the person's approval.
#[plugin(name = "permissions", inject = [Commands, Tools])]
async fn permissions(ctx: Context) -> Result<()> {
    let asking =
        Asking { ctx: ctx.clone(), tools: ctx.service().await?, allowed: Mutex::default() };
    let asking = Arc::new(asking);
    let run = Callback::with(asking.clone(), Asking::command);
    let command = Command::new("ask", "Ask before each edit, command and cell", run);
    ctx.service::<dyn Commands>().await?.register(&ctx, command.with_usage("[on | off]")).await?;
    ctx.on(asking.clone(), |asking, Started { agent, .. }| async move {
        if agent.parent.is_none() {
            asking.set(agent.session.last::<AskMode>().await?.is_some_and(|mode| mode.active));
        }
        Ok(())
    })
    .await?;
    ctx.wrap(asking, Asking::guard).await.map(drop)
}

impl Asking {
    fn set(&self, is_on: bool) {
        *self.allowed.lock() = is_on.then(HashSet::new);
    }

    async fn command(self: Arc<Self>, asked: Invocation) -> Result<String> {
        crate::require_root(&asked.agent, "change ask mode")?;
        let is_on = match asked.arguments.to_lowercase().as_str() {
            "" => self.allowed.lock().is_none(),
            "on" => true,
            "off" => false,
            _ => return Err(Code::InvalidArgs.error("write it as /ask on, or /ask off")),
        };
        asked.agent.session.log(&AskMode::new(is_on)).await?;
        self.set(is_on);
        Ok(format!("Ask mode is {}.", if is_on { "on" } else { "off" }))
    }

    /// What a cell calls was approved with its code, unless that cell has ended.
    async fn guard(self: Arc<Self>, call: Call, next: Next<Call>) -> Result<Output> {
        let is_asked = self.allowed.lock().as_ref().is_some_and(|it| !it.contains(&call.name));
        if is_asked && (call.is_direct || call.id.is_empty()) {
            let specs = self.tools.list(&call.agent.scope).await?;
            if let Some(spec) = specs.iter().find(|it| it.name == call.name && may_change(it)) {
                self.approve(spec, &call).await?;
            }
        }
        next.run().await
    }

    async fn approve(&self, spec: &Spec, call: &Call) -> Result<()> {
        let person = crate::person(&self.ctx, "ask mode is on, so this cannot run").await;
        let person = person.map_err(|error| Code::Denied.error(error.message))?;
        let always = format!("Allow {} from now on", call.name);
        let question = Question::new(&call.agent.id, format!("Allow this call of {}?", call.name))
            .with_detail(detail(&call.arguments, spec))
            .with_options(vec![ALLOW.into(), always.clone(), DENY.into()])
            .with_refusals(vec![DENY.into()])
            .with_open_ended(true);
        let _waiting = user::waiting(&self.ctx, &call.agent).await;
        match person.ask(question, call.cancel.clone()).await? {
            answer if answer == ALLOW => {}
            answer if answer == always => {
                self.allowed.lock().iter_mut().for_each(|tools| tools.extend([call.name.clone()]));
            }
            answer if answer == DENY => {
                return Err(
                    Code::Denied.error("the user refused this; do not try to get around that")
                );
            }
            reason => {
                return Err(
                    Code::Denied.error(format!("the user refused this, and said: {reason}"))
                );
            }
        }
        Ok(())
    }
}

/// A program as it is, or else each argument under its name.
fn detail(arguments: &Value, spec: &Spec) -> String {
    if let Some(code) = spec.caption(arguments).code.and_then(|key| arguments[key].as_str()) {
        return code.to_owned();
    }
    let shown = |(key, value): (&String, &Value)| match value.as_str() {
        Some(text) if text.contains('\n') => format!("{key}:\n  {}\n", text.replace('\n', "\n  ")),
        Some(text) => format!("{key}: {text}\n"),
        None => format!("{key}: {value}\n"),
    };
    arguments.as_object().into_iter().flatten().map(shown).collect()
}
