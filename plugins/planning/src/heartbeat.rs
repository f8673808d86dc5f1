//! Heartbeats: recurring messages from the agent to itself, while a person has the session open.

use std::collections::HashMap;
use std::time::Duration;

use dashr_sdk::agents::events::{Retiring, Started};
use dashr_sdk::agents::{Agent, Agents, Delivery};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Record;
use dashr_sdk::text::{clip, headline, inert};
use dashr_sdk::tools::{Call, SideEffect, Tool, Tools};
use dashr_sdk::user::Notice;
use tokio::sync::Mutex;
use tokio::time::sleep;

const DESCRIPTION: &str = "Messages you every `interval` seconds while the user's session is open.

`create` takes an instruction and an interval (300 by default). `update` takes an id and either of \
them, and `delete` an id. Each action gives all heartbeats, as {id, instruction, interval}. End \
your turn to wait for one; do not sleep or poll. Beats that fall in a turn merge into one after it.";

const HEADLESS: &str = "heartbeats need an open session, so do the waiting within this turn";
const DEFAULT_INTERVAL: u64 = 300;
const MAX_HEARTBEATS: usize = 8;
/// How often a beat that is due looks whether the turn has ended.
const PATIENCE: Duration = Duration::from_millis(200);

struct Heartbeats {
    ctx: Context,
    agents: Handle<dyn Agents>,
    of_agent: Mutex<HashMap<String, Running>>,
}

/// The log's record of all of an agent's heartbeats.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Schedule {
    heartbeats: Vec<Heartbeat>,
    /// How many there have ever been, so that no id is used twice.
    created: u64,
}

impl Record for Schedule {
    const TYPE: &'static str = "heartbeat/change";
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Heartbeat {
    id: String,
    instruction: String,
    interval: u64,
}

#[derive(Default)]
struct Running {
    schedule: Schedule,
    timers: Vec<(Heartbeat, Effect)>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    action: Action,
    instruction: Option<String>,
    #[schemars(range(min = 1, max = 604_800))]
    interval: Option<u64>,
    id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Create,
    List,
    Update,
    Delete,
}

#[derive(Serialize, JsonSchema)]
struct Answer {
    #[schemars(with = "Value")]
    heartbeats: Vec<Heartbeat>,
}

pub async fn register(ctx: &Context) -> Result<()> {
    let agents = ctx.service().await?;
    let this = Arc::new(Heartbeats { ctx: ctx.clone(), agents, of_agent: Mutex::default() });
    let tool = Tool::typed("rlm_heartbeat", DESCRIPTION, this.clone(), Heartbeats::call);
    ctx.service::<dyn Tools>().await?.register(ctx, tool.doing(&[SideEffect::Loop])).await?;
    ctx.on(this.clone(), |this, Retiring { agent, .. }| async move {
        let beats =
            this.of_agent.lock().await.get(&agent.id).is_some_and(|it| !it.timers.is_empty());
        Ok(beats.then(|| "a heartbeat".to_owned()))
    })
    .await?;
    ctx.on(this, Heartbeats::restore).await.map(drop)
}

impl Heartbeats {
    async fn restore(self: Arc<Self>, Started { agent, ctx, .. }: Started) -> Result<()> {
        if agent.parent.is_some() {
            return Ok(());
        }
        if let Some(schedule) = agent.session.last::<Schedule>().await?
            && crate::person(&self.ctx, HEADLESS).await.is_ok()
        {
            let mut all = self.of_agent.lock().await;
            self.follow(&agent, all.entry(agent.id.clone()).or_default(), schedule).await?;
        }
        let stop = async move {
            let running = self.of_agent.lock().await.remove(&agent.id);
            for (_, timer) in running.unwrap_or_default().timers {
                timer.dispose().await;
            }
            Ok(())
        };
        ctx.defer("heartbeats", stop).await.map(drop)
    }

    async fn call(self: Arc<Self>, args: Args, Call { agent, .. }: Call) -> Result<Answer> {
        crate::person(&self.ctx, HEADLESS).await?;
        crate::require_root(&agent, "have heartbeats")?;
        let mut all = self.of_agent.lock().await;
        let running = all.entry(agent.id.clone()).or_default();
        let mut schedule = running.schedule.clone();
        schedule.apply(args)?;
        if schedule.heartbeats != running.schedule.heartbeats {
            agent.session.log(&schedule).await?;
            self.follow(&agent, running, schedule).await?;
        }
        Ok(Answer { heartbeats: running.schedule.heartbeats.clone() })
    }

    /// Brings the timers into line with a schedule. Those that stay keep their time.
    async fn follow(&self, agent: &Agent, running: &mut Running, schedule: Schedule) -> Result<()> {
        let is_gone = |(beat, _): &mut (Heartbeat, Effect)| !schedule.heartbeats.contains(beat);
        for (_, timer) in running.timers.extract_if(.., is_gone).collect::<Vec<_>>() {
            timer.dispose().await;
        }
        for beat in &schedule.heartbeats {
            if running.timers.iter().all(|(timed, _)| timed != beat) {
                let task = beat.clone().run(self.agents.clone(), agent.id.clone());
                running.timers.push((beat.clone(), self.ctx.spawn("heartbeat", task).await?));
                // Each beat costs the person a turn, so they should know.
                let (id, interval, text) =
                    (&beat.id, beat.interval, headline(&beat.instruction, 120));
                let text = inert(&format!("heartbeat {id}, every {interval} s: {text}"));
                self.ctx.emit(Notice::new(text)).await;
            }
        }
        running.schedule = schedule;
        Ok(())
    }
}

impl Schedule {
    fn apply(&mut self, args: Args) -> Result<()> {
        let instruction = |text: &str| crate::require_text("instruction", text);
        let id = args.id.unwrap_or_default();
        let index = self.heartbeats.iter().position(|beat| beat.id == id).ok_or_else(|| {
            let id = clip(&id, 40);
            Code::NotFound.error(format!("no heartbeat has the id `{id}`; `list` gives the ids"))
        });
        match args.action {
            Action::List => {}
            Action::Create if self.heartbeats.len() >= MAX_HEARTBEATS => {
                let text = format!("there are {MAX_HEARTBEATS} heartbeats already; delete one");
                return Err(Code::Limit.error(text));
            }
            Action::Create => {
                self.created += 1;
                self.heartbeats.push(Heartbeat {
                    id: format!("beat-{}", self.created),
                    instruction: instruction(&args.instruction.unwrap_or_default())?,
                    interval: args.interval.unwrap_or(DEFAULT_INTERVAL),
                });
            }
            Action::Update => {
                let beat = &mut self.heartbeats[index?];
                beat.instruction =
                    instruction(args.instruction.as_ref().unwrap_or(&beat.instruction))?;
                beat.interval = args.interval.unwrap_or(beat.interval);
            }
            Action::Delete => drop(self.heartbeats.remove(index?)),
        }
        Ok(())
    }
}

impl Heartbeat {
    async fn run(self, agents: Handle<dyn Agents>, agent: String) -> Result<()> {
        let text = format!("Your heartbeat {}: {}", self.id, self.instruction);
        loop {
            sleep(Duration::from_secs(self.interval)).await;
            while agents.state(&agent).await?.in_turn {
                sleep(PATIENCE).await;
            }
            agents.send(&agent, Message::user("heartbeat", &text), Delivery::FollowUp).await?;
        }
    }
}
