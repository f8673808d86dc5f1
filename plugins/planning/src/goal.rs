//! A goal starts another turn whenever the agent stops, up to a limit.

use std::collections::HashMap;

use dashr_sdk::agents::events::{Retiring, Settled, Started};
use dashr_sdk::agents::{Agent, Agents, Delivery, Status};
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::message::{Message, source};
use dashr_sdk::planning::{Goal, GoalStatus};
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::text::{headline, inert};
use dashr_sdk::tools::{Call, SideEffect, Tool, Tools};
use dashr_sdk::user::Notice;
use tokio::sync::Mutex;

use crate::Config;
use crate::plan::Plan;

const CREATE: &str = "Sets a goal: you get another turn whenever you stop, until you end it.

Use it only when the user asks for long work to be seen through. `max_rounds` limits those turns. \
A goal is {objective, status, rounds, maxRounds, reason?}.";

const GET: &str = "Gives the goal.

`goal` is {objective, status, rounds, maxRounds, reason?}, or null if there is none.";

const UPDATE: &str = "Ends, pauses or resumes the goal.

Use `complete` only once you have checked the result, and `blocked`, with a reason, when you \
cannot go on without the user.";

struct Goals {
    ctx: Context,
    agents: Handle<dyn Agents>,
    plan: Arc<Plan>,
    default_rounds: u32,
    max_rounds: u32,
    /// The goal of each root agent. The lock is held until a change is logged.
    of_agent: Mutex<HashMap<String, Goal>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CreateArgs {
    objective: String,
    #[schemars(range(min = 1))]
    max_rounds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetArgs {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UpdateArgs {
    action: Action,
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Complete,
    Blocked,
    Pause,
    Resume,
}

#[derive(Serialize, JsonSchema)]
struct Answer {
    #[schemars(with = "Value")]
    goal: Option<Goal>,
}

pub async fn register(ctx: &Context, config: &Config, plan: Arc<Plan>) -> Result<()> {
    let goals = Arc::new(Goals {
        ctx: ctx.clone(),
        agents: ctx.service().await?,
        plan,
        default_rounds: config.goal_rounds.min(config.max_goal_rounds),
        max_rounds: config.max_goal_rounds,
        of_agent: Mutex::default(),
    });
    let tools = ctx.service::<dyn Tools>().await?;
    for tool in [
        Tool::typed("create_goal", CREATE, goals.clone(), create),
        Tool::typed("get_goal", GET, goals.clone(), get).concurrent(),
        Tool::typed("update_goal", UPDATE, goals.clone(), update),
    ] {
        tools.register(ctx, tool.doing(&[SideEffect::Loop])).await?;
    }
    ctx.on(goals.clone(), |goals, Retiring { agent, .. }| async move {
        let active = goals.current(&agent).await.filter(|goal| goal.status == GoalStatus::Active);
        Ok(active.map(|_| "a goal".to_owned()))
    })
    .await?;
    let fact = Callback::with(goals.clone(), |goals, agent: Agent| async move {
        let active = goals.current(&agent).await.filter(|goal| goal.status == GoalStatus::Active);
        Ok(active.map(|goal| format!("Your goal is active: {}", goal.objective)))
    });
    ctx.service::<dyn Prompt>().await?.fact(ctx, Fact::new("goal", fact)).await?;
    let run = Callback::with(goals.clone(), command);
    let command = Command::new("goal", "Keep the agent working until a goal is met", run);
    let commands = ctx.service::<dyn Commands>().await?;
    commands.register(ctx, command.with_usage("[OBJECTIVE | pause | resume | clear]")).await?;
    ctx.on(goals.clone(), restore).await?;
    // An agent settles only when its inbox is empty and its children are done.
    ctx.on(goals, |goals, settled: Settled| async move {
        match settled.outcome.status {
            Status::Completed => goals.next_round(&settled.agent).await,
            _ => Ok(()),
        }
    })
    .await?;
    Ok(())
}

async fn restore(goals: Arc<Goals>, Started { agent, ctx, .. }: Started) -> Result<()> {
    if agent.parent.is_some() {
        return Ok(());
    }
    if let Some(goal) = agent.session.last::<Goal>().await? {
        goals.of_agent.lock().await.insert(agent.id.clone(), goal);
    }
    let forget = async move {
        goals.of_agent.lock().await.remove(&agent.id);
        Ok(())
    };
    ctx.defer("goal", forget).await.map(drop)
}

async fn create(goals: Arc<Goals>, args: CreateArgs, call: Call) -> Result<Answer> {
    let goal = goals.fresh(&args.objective, args.max_rounds)?;
    // Setting it again would start the count of rounds again.
    let created = goals.change(&call.agent, |current| match current {
        Some(current) if current.status == GoalStatus::Active => Err(Code::Failed.error(format!(
            "the goal \"{}\" is still active; end it with `update_goal` first",
            headline(&current.objective, 80)
        ))),
        _ => Ok(goal),
    });
    Ok(Answer { goal: Some(created.await?) })
}

async fn get(goals: Arc<Goals>, _: GetArgs, call: Call) -> Result<Answer> {
    Ok(Answer { goal: goals.current(&call.agent).await })
}

async fn update(goals: Arc<Goals>, args: UpdateArgs, call: Call) -> Result<Answer> {
    let status = match args.action {
        Action::Complete => GoalStatus::Complete,
        Action::Blocked => GoalStatus::Blocked,
        Action::Pause => GoalStatus::Paused,
        Action::Resume => GoalStatus::Active,
    };
    Ok(Answer { goal: Some(goals.set_status(&call.agent, status, args.reason).await?) })
}

async fn command(
    goals: Arc<Goals>,
    Invocation { agent, arguments, .. }: Invocation,
) -> Result<String> {
    let goal = match arguments.trim().to_lowercase().as_str() {
        "" => goals.current(&agent).await,
        "pause" => Some(goals.set_status(&agent, GoalStatus::Paused, None).await?),
        "clear" => goals.set_status(&agent, GoalStatus::Cleared, None).await.map(|_| None)?,
        "resume" => {
            goals.set_status(&agent, GoalStatus::Active, None).await?;
            if !goals.agents.state(&agent.id).await?.is_busy {
                goals.next_round(&agent).await?;
            }
            goals.current(&agent).await
        }
        _ => {
            let goal = goals.fresh(&arguments, None)?;
            let request = Message::user(source::USER, &goal.objective);
            let goal = goals.change(&agent, |_| Ok(goal)).await?;
            goals.agents.send(&agent.id, request, Delivery::FollowUp).await?;
            Some(goal)
        }
    };
    let Some(Goal { objective, status, rounds, max_rounds, reason, .. }) = goal else {
        return Ok("There is no goal. Set one with /goal OBJECTIVE.".into());
    };
    let reason = reason.map(|reason| format!("\n{reason}")).unwrap_or_default();
    Ok(inert(&format!("Goal ({status}, {rounds} of {max_rounds} rounds): {objective}{reason}")))
}

impl Goals {
    async fn current(&self, agent: &Agent) -> Option<Goal> {
        let goal = self.of_agent.lock().await.get(&agent.id).cloned();
        goal.filter(|goal| goal.status != GoalStatus::Cleared)
    }

    fn fresh(&self, objective: &str, rounds: Option<u32>) -> Result<Goal> {
        let (rounds, most) = (rounds.unwrap_or(self.default_rounds), self.max_rounds);
        if rounds > most {
            return Err(
                Code::Limit.error(format!("a goal has at most {most} rounds; ask for fewer"))
            );
        }
        Ok(Goal::new(crate::require_text("objective", objective)?, GoalStatus::Active, 0, rounds))
    }

    async fn change(
        &self,
        agent: &Agent,
        change: impl FnOnce(Option<Goal>) -> Result<Goal>,
    ) -> Result<Goal> {
        crate::require_root(agent, "have a goal")?;
        let mut goals = self.of_agent.lock().await;
        let current = goals.get(&agent.id).filter(|goal| goal.status != GoalStatus::Cleared);
        let goal = change(current.cloned())?;
        if goals.get(&agent.id) != Some(&goal) {
            agent.session.log(&goal).await?;
            goals.insert(agent.id.clone(), goal.clone());
        }
        Ok(goal)
    }

    async fn set_status(
        &self,
        agent: &Agent,
        status: GoalStatus,
        reason: Option<String>,
    ) -> Result<Goal> {
        let change = |current: Option<Goal>| {
            let mut goal = current.ok_or_else(no_goal)?;
            // Only a person can have started a turn since the limit was reached.
            if goal.status == GoalStatus::Limit && status == GoalStatus::Active {
                goal.rounds = 0;
            }
            goal.status = status;
            Ok(goal.with_reason(reason))
        };
        self.change(agent, change).await
    }

    async fn next_round(&self, agent: &Agent) -> Result<()> {
        let is_active = |goal: &Goal| goal.status == GoalStatus::Active;
        // In plan mode the agent can do nothing but wait for the person.
        if self.plan.is_on() || !self.current(agent).await.as_ref().is_some_and(is_active) {
            return Ok(());
        }
        let advance = |current: Option<Goal>| {
            let mut goal = current.ok_or_else(no_goal)?;
            match goal.rounds < goal.max_rounds {
                _ if !is_active(&goal) => {}
                true => goal.rounds += 1,
                false => goal.status = GoalStatus::Limit,
            }
            Ok(goal)
        };
        let Goal { objective, status, rounds, max_rounds, .. } =
            self.change(agent, advance).await?;
        if status == GoalStatus::Limit {
            let text = format!(
                "the goal is not met after its {max_rounds} rounds; `/goal resume` gives it as many again"
            );
            self.ctx.emit(Notice::warning(text)).await;
        } else if status == GoalStatus::Active {
            let text = format!(
                "Round {rounds} of {max_rounds} of your goal: {objective}\n\nGo on with it. Once you \
                 have checked that it is met, call `update_goal` with `complete`. If you need the \
                 user, call it with `blocked` and the reason."
            );
            self.agents.send(&agent.id, Message::user("goal", text), Delivery::FollowUp).await?;
        }
        Ok(())
    }
}

fn no_goal() -> Error {
    Code::NotFound.error("there is no goal; set one first")
}
