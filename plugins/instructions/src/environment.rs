//! Where and when the agent is working.
//!
//! Nothing here differs between siblings, so that they share a cached prefix.

mod survey;

use std::env::consts::{ARCH, OS};

use dashr_sdk::agents::Agent;
use dashr_sdk::host::Host;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use tokio::sync::OnceCell;

/// Tells the model its workspace and what is in it, the platform, the date and its depth.
#[plugin(name = "environment", inject = [Host, Prompt], smoke = include_str!("../smoke/environment.yml"))]
async fn environment(ctx: Context) -> Result<()> {
    // Finding the time zone walks a tree of folders, which can overlap the rest of the start.
    tokio::task::spawn_blocking(jiff::tz::TimeZone::system);
    let workspace = ctx.service::<dyn Host>().await?.paths().await?.workspace;
    let prompt = ctx.service::<dyn Prompt>().await?;
    let root = workspace.ancestors().find(|folder| folder.join(".git").exists());
    let repository = match root {
        Some(root) if root == workspace => "a git repository".to_owned(),
        Some(root) => format!("in the git repository {root}"),
        None => "not in a git repository".to_owned(),
    };
    let place = format!("Workspace: {workspace} ({repository})\nPlatform: {OS} {ARCH}");
    let text = Callback::with(place, |place, _| async move {
        Ok(Some(format!("{place}\nDate: {}", jiff::ZonedDateTime::now().date())))
    });
    prompt.fact(&ctx, Fact::new("environment", text)).await?;

    // Said once, since the model knows what it changes.
    let survey = Arc::new((ctx.clone(), workspace.clone(), root.is_some(), OnceCell::new()));
    let text = Callback::with(survey, |survey, _| async move {
        let (ctx, workspace, is_in_git, text) = &*survey;
        text.get_or_try_init(|| survey::describe(ctx, workspace, *is_in_git))
            .await
            .cloned()
            .map(Some)
    });
    prompt.fact(&ctx, Fact::new("workspace", text)).await?;

    // It comes last, so that agents of every depth share the facts before it.
    let text = Callback::new(|agent: Agent| async move {
        Ok((agent.depth > 0).then(|| {
            format!(
                "You are a subagent at depth {}. Your final answer goes to the agent that started \
                 you, which sees none of your other work.",
                agent.depth
            )
        }))
    });
    prompt.fact(&ctx.ordered(1000), Fact::new("depth", text)).await?;
    Ok(())
}
