//! Passes a launch's events on to the view.

use dashr_sdk::Event;
use dashr_sdk::agents::Agents;
use dashr_sdk::agents::events::{Answered, Started, TurnEnded};
use dashr_sdk::compaction::Compaction;
use dashr_sdk::kernels::Kernels;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{PolicyChanged, Sandbox};
use dashr_sdk::sessions::Query;
use tokio::sync::Notify;

use super::commands;
use crate::tui::news::{Facts, News, Ui};
use dashr_host::service;

/// Listens until the launch is closed. What it returns has the facts gathered again.
pub async fn attach(ctx: &Context, ui: &Ui) -> Result<Arc<Notify>> {
    forward(ctx, ui, News::Appended).await?;
    forward(ctx, ui, News::Streamed).await?;
    forward(ctx, ui, News::Spent).await?;
    forward(ctx, ui, News::Notice).await?;
    // The view must know of an agent before any plugin makes it log.
    ctx.ordered(i32::MIN).on(ui.clone(), started).await?;

    let refresh = Arc::new(Notify::new());
    refresh_on(ctx, &refresh, |it: &Answered| it.agent.parent.is_none()).await?;
    refresh_on(ctx, &refresh, |it: &TurnEnded| it.agent.parent.is_none()).await?;
    refresh_on(ctx, &refresh, |_: &PolicyChanged| true).await?;
    let (gatherer, wanted, ui) = (ctx.clone(), refresh.clone(), ui.clone());
    let gather = async move {
        loop {
            wanted.notified().await;
            // It fails only between two agents, and the next one asks again.
            if let Ok(facts) = facts(&gatherer).await {
                ui.tell(News::Facts(Box::new(facts))).await;
            }
        }
    };
    ctx.spawn("facts", gather).await?;
    Ok(refresh)
}

async fn forward<E: Event<Reply = ()>>(
    ctx: &Context,
    ui: &Ui,
    news: fn(E) -> News,
) -> Result<Effect> {
    let tell = move |ui: Ui, event| async move {
        ui.tell(news(event)).await;
        Ok(())
    };
    ctx.on(ui.clone(), tell).await
}

async fn refresh_on<E: Event<Reply = ()>>(
    ctx: &Context,
    refresh: &Arc<Notify>,
    matters: fn(&E) -> bool,
) -> Result<Effect> {
    let hear = move |refresh: Arc<Notify>, event: E| {
        if matters(&event) {
            refresh.notify_one();
        }
        async { Ok(()) }
    };
    ctx.on(refresh.clone(), hear).await
}

async fn started(ui: Ui, Started { agent, .. }: Started) -> Result<()> {
    let news = match agent.parent {
        Some(_) => News::Child(agent),
        None => News::Opened { past: agent.session.read(Query::new()).await?, id: agent.id },
    };
    ui.tell(news).await;
    Ok(())
}

async fn facts(ctx: &Context) -> Result<Facts> {
    let agents = service::<dyn Agents>(ctx).await?.list().await?;
    let root = agents.into_iter().next().ok_or_else(Error::cancelled)?;
    let commands = commands::offers(ctx, &root.agent).await?;
    let mut facts = Facts { model: Some(root.model), commands, ..Facts::default() };
    if let Some(sandbox) = ctx.optional::<dyn Sandbox>().await? {
        facts.policy = Some(sandbox.policy().await?);
    }
    if let Some(compaction) = ctx.optional::<dyn Compaction>().await? {
        facts.context = compaction.gauge(&root.agent).await.ok().map(|gauge| gauge.tokens);
    }
    if let Some(kernels) = ctx.optional::<dyn Kernels>().await? {
        facts.variables = kernels.variables(&root.agent).await.unwrap_or_default();
    }
    Ok(facts)
}
