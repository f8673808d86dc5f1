//! Stops a model that keeps making the same failing call.

use dashr_sdk::agents::events::{Answered, Started, Step, TurnStarted};
use dashr_sdk::agents::{Agents, Delivery};
use dashr_sdk::llm::Reply;
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use parking_lot::Mutex;
use std::collections::HashMap;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// After this many identical failures in a row, the model is told to change its approach.
    #[schemars(range(min = 2))]
    remind_after: u32,
    /// After this many, the turn ends as a limit.
    #[schemars(range(min = 2))]
    stop_after: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { remind_after: 3, stop_after: 8 }
    }
}

/// What makes two failures the same.
#[derive(PartialEq)]
struct Failure {
    tool: String,
    arguments: Value,
    /// A traceback numbers its cells, so only its last line repeats exactly.
    last_line: String,
}

struct Guard {
    config: Config,
    agents: Handle<dyn Agents>,
    /// Each agent's latest failure, and how often it has come in a row.
    streaks: Mutex<HashMap<String, (Failure, u32)>>,
}

/// Reminds a model that repeats a failing call, and ends its turn if it goes on.
#[plugin(name = "repeat-guard", inject = [Agents])]
async fn repeat_guard(ctx: Context, config: Config) -> Result<()> {
    let guard = Arc::new(Guard { config, agents: ctx.service().await?, streaks: Mutex::default() });
    ctx.on(guard.clone(), |guard, turn: TurnStarted| guard.forget(turn.agent.id)).await?;
    ctx.on(guard.clone(), |guard, started: Started| async move {
        started.ctx.defer("streak", guard.forget(started.agent.id)).await.map(drop)
    })
    .await?;
    ctx.on(guard.clone(), Guard::count).await?;
    ctx.ordered(crate::OUTERMOST - 1).wrap(guard, Guard::admit).await?;
    Ok(())
}

impl Guard {
    async fn forget(self: Arc<Self>, agent: String) -> Result<()> {
        self.streaks.lock().remove(&agent);
        Ok(())
    }

    async fn count(self: Arc<Self>, answered: Answered) -> Result<()> {
        let id = answered.agent.id.clone();
        let Some(failure) = Failure::of(&answered) else { return self.forget(id).await };
        let count = {
            let mut streaks = self.streaks.lock();
            let before = streaks
                .get(&id)
                .filter(|(last, _)| *last == failure)
                .map_or(0, |(_, count)| *count);
            streaks.insert(id.clone(), (failure, before + 1));
            before + 1
        };
        if count % self.config.remind_after.max(1) == 0 {
            let reminder = format!(
                "The same call has failed in the same way {count} times. Repeating it will not \
                 help. Read the error and change your approach, or say what stops you."
            );
            self.agents
                .send(&id, Message::user("repeat-guard", reminder), Delivery::Inject)
                .await?;
        }
        Ok(())
    }

    async fn admit(self: Arc<Self>, step: Step, next: Next<Step>) -> Result<Reply> {
        if let Some((failure, count)) = self.streaks.lock().get(&step.agent.id)
            && *count >= self.config.stop_after
        {
            return Err(Code::Limit.error(format!(
                "the model repeated a failing call of `{}` {count} times ({}); resume with a hint, or with a stronger model",
                failure.tool,
                dashr_sdk::text::clip(&failure.last_line, 200),
            )));
        }
        next.run().await
    }
}

impl Failure {
    fn of(Answered { call, result, .. }: &Answered) -> Option<Self> {
        result.is_error.then(|| {
            let mut arguments = call.arguments.parse().unwrap_or_else(|_| json!(call.arguments));
            // Rewording what a call is for does not make it another call.
            arguments.as_object_mut().map(|arguments| arguments.remove("description"));
            let last_line = result.text().trim_end().lines().last().unwrap_or_default().to_owned();
            Self { tool: call.name.clone(), arguments, last_line }
        })
    }
}
