//! `/agents`: the tree, for a person.

use dashr_sdk::commands::{Command, Invocation};
use dashr_sdk::llm::Dollars;
use dashr_sdk::prelude::*;

use crate::family::Family;

pub fn agents(family: &Arc<Family>) -> Command {
    Command::new("agents", "List the subagents, or stop some", Callback::with(family.clone(), run))
        .with_usage("[stop ID|all]")
}

async fn run(
    family: Arc<Family>,
    Invocation { agent, arguments, .. }: Invocation,
) -> Result<String> {
    let tree = family.descendants(&agent.id).await?;
    let short =
        |id: &str| id.strip_prefix(&agent.id).unwrap_or(id).trim_start_matches('.').to_owned();
    match arguments.split_whitespace().collect::<Vec<_>>()[..] {
        [] if tree.is_empty() => Ok("There are no subagents.".into()),
        [] => {
            let lines = tree.iter().map(|child| {
                let indent = "  ".repeat(child.depth.saturating_sub(agent.depth + 1) as usize);
                let status = if child.is_running { "running" } else { "idle" };
                let cost = family.cost_of(&child.id).map(|it| format!("  {}", Dollars::from(it)));
                format!(
                    "{indent}{}  {status}{}  {}",
                    short(&child.id),
                    cost.unwrap_or_default(),
                    child.label
                )
                .trim_end()
                .to_owned()
            });
            Ok(lines.collect::<Vec<_>>().join("\n"))
        }
        ["stop", wanted] => {
            let is_wanted = |id: &str| wanted == "all" || wanted == id || wanted == short(id);
            let running: Vec<_> =
                tree.iter().filter(|child| child.is_running && is_wanted(&child.id)).collect();
            if running.is_empty() {
                return Err(Code::NotFound
                    .error(format!("no running subagent matches `{wanted}`; /agents lists them")));
            }
            // The person stopped them, so their notices must not set the agent in front to work.
            let _quiet = family.quieten(&agent.id);
            futures::future::try_join_all(running.iter().map(|child| family.stop(&child.id)))
                .await?;
            Ok(format!(
                "Stopped {}.",
                running.iter().map(|child| short(&child.id)).collect::<Vec<_>>().join(", ")
            ))
        }
        _ => Err(Code::InvalidArgs.error("use /agents, /agents stop ID or /agents stop all")),
    }
}
