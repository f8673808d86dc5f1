//! Stops a model that keeps making the same failing call.

use std::collections::HashMap;

use dashr_sdk::agents::events::{Answered, Started, Step, TurnStarted};
use dashr_sdk::agents::{Agents, Delivery};
use dashr_sdk::llm::Reply;
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, Output};
use parking_lot::Mutex;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// After this many identical failures in a row, the model is told to change its approach.
    #[schemars(range(min = 2))]
    remind_after: u32,
    /// After this many, no more calls of the reply run, and the turn ends as a limit.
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

/// An agent's latest failure, and how often it has come in a row.
struct Streak {
    failure: Failure,
    count: u32,
    /// Whether a reminder waits for the next step.
    is_reminded: bool,
}

struct Guard {
    config: Config,
    agents: Handle<dyn Agents>,
    streaks: Mutex<HashMap<String, Streak>>,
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
    let outside = ctx.ordered(crate::OUTERMOST - 1);
    outside.wrap(guard.clone(), Guard::admit_call).await?;
    outside.wrap(guard, Guard::admit_step).await?;
    Ok(())
}

impl Guard {
    async fn forget(self: Arc<Self>, agent: String) -> Result<()> {
        self.streaks.lock().remove(&agent);
        Ok(())
    }

    async fn count(self: Arc<Self>, answered: Answered) -> Result<()> {
        let id = &answered.agent.id;
        let Some(count) = self.extend_streak(id, Failure::of(&answered)) else { return Ok(()) };
        let reminder = format!(
            "The same call has failed in the same way {count} times. Repeating it will not help. \
             Read the error and change your approach, or say what stops you."
        );
        self.agents.send(id, Message::user("repeat-guard", reminder), Delivery::Inject).await?;
        Ok(())
    }

    /// The length of the streak, if that calls for a reminder.
    fn extend_streak(&self, agent: &str, failure: Option<Failure>) -> Option<u32> {
        let mut streaks = self.streaks.lock();
        // What follows the last straw has not run, and so changes nothing.
        if streaks.get(agent).is_some_and(|streak| self.is_tripped(streak)) {
            return None;
        }
        let earlier = streaks.remove(agent);
        let fresh = Streak { failure: failure?, count: 0, is_reminded: false };
        let streak = earlier.filter(|it| it.failure == fresh.failure).unwrap_or(fresh);
        let streak = streaks.entry(agent.to_owned()).or_insert(streak);
        streak.count += 1;
        let is_due =
            streak.count.is_multiple_of(self.config.remind_after.max(1)) && !streak.is_reminded;
        streak.is_reminded |= is_due;
        is_due.then_some(streak.count)
    }

    fn is_tripped(&self, streak: &Streak) -> bool {
        streak.count >= self.config.stop_after
    }

    async fn admit_call(self: Arc<Self>, call: Call, next: Next<Call>) -> Result<Output> {
        let is_tripped =
            self.streaks.lock().get(&call.agent.id).is_some_and(|it| self.is_tripped(it));
        match is_tripped && call.is_direct {
            true => Err(Code::Limit.error("not run, after too many identical failures")),
            false => next.run().await,
        }
    }

    async fn admit_step(self: Arc<Self>, step: Step, next: Next<Step>) -> Result<Reply> {
        if let Some(streak) = self.streaks.lock().get_mut(&step.agent.id) {
            streak.is_reminded = false;
            if self.is_tripped(streak) {
                return Err(Code::Limit.error(format!(
                    "the model repeated a failing call of `{}` {} times ({}); resume with a hint, or with a stronger model",
                    streak.failure.tool,
                    streak.count,
                    dashr_sdk::text::clip(&streak.failure.last_line, 200),
                )));
            }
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
