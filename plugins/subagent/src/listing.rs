//! Looking at the family without changing it.

use dashr_sdk::message::{Message, Role};
use dashr_sdk::prelude::*;
use dashr_sdk::subagents::{Child, Subagents};
use dashr_sdk::text::clip;
use dashr_sdk::tools::{Call, Tool};

use crate::family::Family;

const DEFAULT_MESSAGES: usize = 10;
/// Observing is a glance. A child's whole answer comes in its notice.
const MAX_MESSAGE_CHARS: usize = 4000;

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Relation {
    #[default]
    Children,
    Siblings,
    Descendants,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListArgs {
    scope: Option<Relation>,
}

#[derive(Serialize, JsonSchema)]
pub struct Listed {
    id: String,
    label: String,
    status: Activity,
    depth: u32,
    /// In dollars, with all below it, where that is known.
    cost: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Activity {
    Running,
    Idle,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ObserveArgs {
    subagent_id: String,
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Observed {
    status: Activity,
    messages: Vec<Seen>,
}

#[derive(Serialize, JsonSchema)]
struct Seen {
    #[schemars(with = "String")]
    role: Role,
    text: String,
}

pub const LIST_DESCRIPTION: &str = "Lists your children, or others of the family.";

pub fn tools(family: &Arc<Family>) -> Vec<Tool> {
    let observe = "Shows an agent's latest messages.\n\nIt may be any agent of your tree. `limit` is 10 by default.";
    vec![
        Tool::typed("list_agents", LIST_DESCRIPTION, family.clone(), Family::list).concurrent(),
        Tool::typed("agent_observe", observe, family.clone(), Family::observe).concurrent(),
    ]
}

impl Family {
    /// All below an agent, each before its own children.
    pub async fn descendants(&self, id: &str) -> Result<Vec<Child>> {
        let (mut found, mut waiting) = (Vec::new(), self.children(id).await?);
        waiting.reverse();
        while let Some(child) = waiting.pop() {
            waiting.extend(self.children(&child.id).await?.into_iter().rev());
            found.push(child);
        }
        Ok(found)
    }

    async fn list(
        self: Arc<Self>,
        args: ListArgs,
        Call { agent, .. }: Call,
    ) -> Result<Vec<Listed>> {
        let found = match (args.scope.unwrap_or_default(), &agent.parent) {
            (Relation::Children, _) => self.children(&agent.id).await?,
            (Relation::Descendants, _) => self.descendants(&agent.id).await?,
            (Relation::Siblings, Some(parent)) => self.children(parent).await?,
            (Relation::Siblings, None) => Vec::new(),
        };
        let others = found.into_iter().filter(|child| child.id != agent.id);
        Ok(others
            .map(|it| Listed {
                status: activity(it.is_running),
                cost: self.cost_of(&it.id),
                id: it.id,
                label: it.label,
                depth: it.depth,
            })
            .collect())
    }

    async fn observe(
        self: Arc<Self>,
        args: ObserveArgs,
        Call { agent, .. }: Call,
    ) -> Result<Observed> {
        let id = &args.subagent_id;
        let (theirs, ours) = (self.ancestors(id).await?, self.ancestors(&agent.id).await?);
        if theirs.last().unwrap_or(id) != ours.last().unwrap_or(&agent.id) {
            return Err(Code::Unauthorized.error(format!("{id} is not in your tree of agents")));
        }
        let (session, is_running) = match self.agents.state(id).await {
            Ok(state) => (state.agent.session, state.is_busy),
            Err(_) => (self.sessions.view(id).await?, false),
        };
        let surface = session.surface().await?;
        let latest =
            &surface[surface.len().saturating_sub(args.limit.unwrap_or(DEFAULT_MESSAGES))..];
        Ok(Observed {
            status: activity(is_running),
            messages: latest.iter().map(|node| seen(&node.message)).collect(),
        })
    }
}

fn activity(is_running: bool) -> Activity {
    if is_running { Activity::Running } else { Activity::Idle }
}

fn seen(message: &Message) -> Seen {
    let calls: String =
        message.calls().map(|call| format!("\n{}({})", call.name, call.arguments)).collect();
    Seen {
        role: message.role.clone(),
        text: clip((message.text() + &calls).trim_start(), MAX_MESSAGE_CHARS),
    }
}
