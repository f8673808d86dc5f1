//! Plan mode: the sandbox is read-only until the person approves a plan.

use dashr_sdk::agents::events::Started;
use dashr_sdk::agents::{Agent, Agents, Delivery};
use dashr_sdk::commands::{Command, Commands, Invocation};
use dashr_sdk::message::{Message, source};
use dashr_sdk::planning::{PlanMode, Planning};
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::sandbox::{Mode, Sandbox};
use dashr_sdk::tools::{Call, Output, SideEffect, Spec, Tool, Tools};
use dashr_sdk::user::{self, Question};
use parking_lot::Mutex;

const DESCRIPTION: &str = "In plan mode, asks the user to approve a plan.

`plan` is Markdown. Approval ends plan mode; in a kernel, from the next cell on. Otherwise \
`feedback` has what the user said, if anything.";

const ROOT_FACT: &str = "Plan mode is on, so nothing can be written. Investigate, then give your \
plan to `exit_plan_mode`. Begin the work only once the user has approved it.";
const CHILD_FACT: &str = "Plan mode is on, so nothing can be written. Investigate and answer.";

const APPROVE: &str = "Approve and start";
const KEEP_PLANNING: &str = "Keep planning";

pub struct Plan {
    ctx: Context,
    /// What holds the sandbox read-only, while plan mode is on.
    narrowing: Mutex<Option<Effect>>,
    /// Held while the mode changes, so that the log and the sandbox agree.
    switching: tokio::sync::Mutex<()>,
    begins_on: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    plan: String,
}

#[derive(Serialize, JsonSchema)]
struct Verdict {
    approved: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    feedback: Option<String>,
}

pub async fn register(ctx: &Context, begins_on: bool) -> Result<Arc<Plan>> {
    let plan = Arc::new(Plan {
        ctx: ctx.clone(),
        narrowing: Mutex::default(),
        switching: tokio::sync::Mutex::default(),
        begins_on,
    });
    // Done here, a sandbox that cannot enforce it stops the launch.
    plan.enforce(begins_on).await?;
    let tool = Tool::typed("exit_plan_mode", DESCRIPTION, plan.clone(), Plan::review);
    let tool = tool.doing(&[SideEffect::Loop]);
    ctx.service::<dyn Tools>().await?.register(ctx, tool).await?;
    let fact = Callback::with(plan.clone(), |plan, agent: Agent| async move {
        let text = if agent.parent.is_none() { ROOT_FACT } else { CHILD_FACT };
        Ok(plan.is_on().then(|| text.to_owned()))
    });
    ctx.service::<dyn Prompt>().await?.fact(ctx, Fact::new("plan-mode", fact)).await?;
    let run = Callback::with(plan.clone(), Plan::command);
    let command = Command::new("plan", "Plan first: read-only until you approve", run);
    let commands = ctx.service::<dyn Commands>().await?;
    commands.register(ctx, command.with_usage("[on | off | REQUEST]")).await?;
    ctx.on(plan.clone(), Plan::restore).await?;
    ctx.wrap(plan.clone(), Plan::guard).await?;
    Ok(plan)
}

impl Plan {
    pub fn is_on(&self) -> bool {
        self.narrowing.lock().is_some()
    }

    async fn restore(self: Arc<Self>, Started { agent, .. }: Started) -> Result<()> {
        if agent.parent.is_some() {
            return Ok(());
        }
        let was_on = agent.session.last::<PlanMode>().await?.is_some_and(|mode| mode.active);
        self.enforce(was_on || self.begins_on).await?;
        if self.begins_on && !was_on {
            agent.session.log(&PlanMode::new(true)).await?;
        }
        Ok(())
    }

    /// The sandbox cannot keep a tool that acts outside it from writing, so the person is asked.
    async fn guard(self: Arc<Self>, call: Call, next: Next<Call>) -> Result<Output> {
        if self.is_on() {
            let specs = self.ctx.service::<dyn Tools>().await?.list(&call.agent.scope).await?;
            // A masked tool is not listed, and only a tool that has been judged can call it.
            if specs
                .iter()
                .any(|spec| spec.name == call.name && !spec.sandboxed && may_change(spec))
            {
                let text = format!("Plan mode is on, and {} may change things. Run it?", call.name);
                let detail = format!("{:#}", call.arguments);
                let approved = user::approve(&self.ctx, &call.agent, &text, &detail, call.cancel);
                approved.await.map_err(|error| error.context("plan mode is on"))?;
            }
        }
        next.run().await
    }

    async fn command(self: Arc<Self>, asked: Invocation) -> Result<String> {
        crate::require_root(&asked.agent, "change plan mode")?;
        let (is_on, request) = match asked.arguments.trim() {
            "" => (!self.is_on(), None),
            word if word.eq_ignore_ascii_case("on") => (true, None),
            word if word.eq_ignore_ascii_case("off") => (false, None),
            request => (true, Some(Message::user(source::USER, request))),
        };
        self.switch(&asked.agent, is_on).await?;
        if let Some(request) = request {
            let agents = self.ctx.service::<dyn Agents>().await?;
            agents.send(&asked.agent.id, request, Delivery::FollowUp).await?;
        }
        let on = "Plan mode is on: nothing can be written until you approve a plan.";
        Ok(if is_on { on } else { "Plan mode is off." }.to_owned())
    }

    async fn review(self: Arc<Self>, args: Args, call: Call) -> Result<Verdict> {
        let person = crate::person(&self.ctx, "give the plan as your answer").await?;
        crate::require_root(&call.agent, "end plan mode")?;
        if !self.is_on() {
            return Err(Code::Failed.error("plan mode is off, so go ahead with the work"));
        }
        if args.plan.trim().is_empty() {
            return Err(Code::InvalidArgs.error("`plan` must not be blank"));
        }
        let question = Question::new(&call.agent.id, "Go ahead with this plan?")
            .with_detail(args.plan)
            .with_options(vec![APPROVE.into(), KEEP_PLANNING.into()])
            .with_refusals(vec![KEEP_PLANNING.into()])
            .with_open_ended(true);
        let _waiting = user::waiting(&self.ctx, &call.agent).await;
        let answer = person.ask(question, call.cancel).await?;
        if answer == APPROVE {
            self.switch(&call.agent, false).await?;
            return Ok(Verdict { approved: true, feedback: None });
        }
        Ok(Verdict { approved: false, feedback: (answer != KEEP_PLANNING).then_some(answer) })
    }

    async fn switch(&self, root: &Agent, is_on: bool) -> Result<()> {
        let _switching = self.switching.lock().await;
        if self.is_on() != is_on {
            self.enforce(is_on).await?;
            root.session.log(&PlanMode::new(is_on)).await?;
        }
        Ok(())
    }

    async fn enforce(&self, is_on: bool) -> Result<()> {
        if is_on && !self.is_on() {
            let sandbox = self.ctx.service::<dyn Sandbox>().await?;
            let narrowing = sandbox.narrow(&self.ctx, Mode::ReadOnly).await;
            *self.narrowing.lock() = Some(narrowing.map_err(|it| it.context("plan mode"))?);
        }
        let lifted = self.narrowing.lock().take_if(|_| !is_on);
        if let Some(narrowing) = lifted {
            narrowing.dispose().await;
        }
        Ok(())
    }
}

/// A tool that declares nothing may do anything.
fn may_change(spec: &Spec) -> bool {
    let changes =
        |it: &SideEffect| matches!(it, SideEffect::Write | SideEffect::Run | SideEffect::Other(_));
    spec.effects.as_ref().is_none_or(|effects| effects.iter().any(changes))
}

#[async_trait]
impl Planning for Plan {
    async fn is_plan_mode(&self) -> Result<bool> {
        Ok(self.is_on())
    }
}
