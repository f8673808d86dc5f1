//! Starts, restarts and stops kernels as agents come and go, and tells models what they have.

use std::collections::HashMap;
use std::time::Duration;

use dashr_sdk::agents::events::{Settled, Started, Step, TurnEnded, TurnStarted};
use dashr_sdk::agents::{Agents, Delivery};
use dashr_sdk::llm::Reply;
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::sandbox::PolicyChanged;
use parking_lot::Mutex;

use crate::service::Provider;

const WAS_IDLE: &str = "The kernel was restarted from its snapshot, as you were idle.";
/// The request gets the processor and the disk to itself for this long. A cell does not wait for it.
const HEAD_START: Duration = Duration::from_millis(40);

/// By agent id, what closes its kernel when the agent stops.
type Closers = Arc<Mutex<HashMap<String, Effect>>>;

pub async fn follow(ctx: &Context, provider: &Provider) -> Result<()> {
    let closers = Closers::default();
    ctx.defer("kernels", close_all(provider.clone(), closers.clone())).await?;
    ctx.on((provider.clone(), closers), started).await?;
    ctx.on(provider.clone(), turn_started).await?;
    ctx.on(provider.clone(), turn_ended).await?;
    ctx.wrap(provider.clone(), step).await?;
    ctx.on(provider.clone(), settled).await?;
    ctx.on(provider.clone(), policy_changed).await?;
    let text = Callback::with(provider.pool.clone(), |pool, agent| async move {
        pool.source.describe(&agent).await.map(Some)
    });
    ctx.service::<dyn Prompt>().await?.fact(ctx, Fact::new("kernel", text)).await?;
    Ok(())
}

async fn started((provider, closers): (Provider, Closers), event: Started) -> Result<()> {
    let root = event.agent.parent.is_none().then(|| provider.of(&event.agent));
    let (id, listed) = (event.agent.id, closers.clone());
    let key = id.clone();
    let close = async move {
        listed.lock().remove(&id);
        provider.close(&id).await;
        Ok(())
    };
    let closer = event.ctx.defer("kernel", close).await?;
    closers.lock().insert(key, closer);
    match root {
        Some(root) => root.follow_log().await,
        None => Ok(()),
    }
}

async fn close_all(provider: Provider, closers: Closers) -> Result<()> {
    let all = provider.all();
    futures::future::join_all(all.iter().map(|it| provider.close(&it.agent.id))).await;
    let closers = std::mem::take(&mut *closers.lock());
    for closer in closers.values() {
        closer.dispose().await;
    }
    provider.pool.source.close().await;
    Ok(())
}

async fn turn_started(provider: Provider, event: TurnStarted) -> Result<()> {
    let (agent_kernel, ctx) = (provider.of(&event.agent), &provider.pool.ctx);
    // The person may have run cells since the last turn, or that turn may have had no end.
    agent_kernel.pin();
    let notes = {
        let mut state = agent_kernel.state.lock();
        state.idle.cancel();
        std::mem::take(&mut state.notes_for_turn)
    };
    if event.agent.parent.is_none() {
        provider.pool.source.forget_failure();
    }
    if !notes.is_empty()
        && let Some(agents) = ctx.optional::<dyn Agents>().await?
    {
        let message = Message::user(ctx.row(), notes.join("\n"));
        agents.send(&event.agent.id, message, Delivery::Inject).await?;
        agent_kernel.record_unsaved();
    }
    Ok(())
}

async fn turn_ended(provider: Provider, event: TurnEnded) -> Result<()> {
    provider.of(&event.agent).pin();
    Ok(())
}

/// Starts the root's kernel while the model is thinking, and ends a turn that can have none.
async fn step(provider: Provider, step: Step, next: Next<Step>) -> Result<Reply> {
    let agent_kernel = provider.of(&step.agent);
    if let Some(failure) = agent_kernel.state.lock().failure.take() {
        return Err(failure);
    }
    if step.agent.parent.is_none() && agent_kernel.state.lock().kernel.is_none() {
        step.cancel.run(provider.pool.source.check(&step.agent)).await??;
        agent_kernel.in_background(|agent_kernel| async move {
            tokio::time::sleep(HEAD_START).await;
            // Any failure is reported by the first cell, if there is one.
            if agent_kernel.pool.source.warm_up().await.is_ok() {
                drop(agent_kernel.ready(&agent_kernel.turn().await).await);
            }
        });
    }
    next.run().await
}

async fn settled(provider: Provider, event: Settled) -> Result<()> {
    let agent_kernel = provider.of(&event.agent);
    if event.agent.parent.is_none() || agent_kernel.running().is_none() {
        return Ok(());
    }
    let woken = Cancel::new();
    agent_kernel.state.lock().idle = woken.clone();
    agent_kernel.in_background(|agent_kernel| async move {
        let idling = async {
            tokio::time::sleep(Duration::from_secs(agent_kernel.pool.limits.idle_seconds)).await;
            agent_kernel.turn().await
        };
        if let Ok(turn) = woken.run(idling).await {
            agent_kernel.release(&turn, WAS_IDLE).await;
        }
    });
    Ok(())
}

/// Confinement cannot be changed in a running process, so each kernel goes once its cell ends.
async fn policy_changed(provider: Provider, _: PolicyChanged) -> Result<()> {
    for agent_kernel in provider.all() {
        agent_kernel.in_background(|agent_kernel| async move {
            let turn = agent_kernel.turn().await;
            agent_kernel.state.lock().recent.forget(0);
            if let Some(kernel) = agent_kernel.running()
                && let Some(why) =
                    agent_kernel.pool.source.why_outdated(&agent_kernel.agent, &kernel).await
            {
                agent_kernel.release(&turn, why).await;
            }
        });
    }
    let pool = provider.pool.clone();
    let following = async move {
        pool.source.policy_changed().await;
        Ok(())
    };
    provider.pool.ctx.spawn("following the policy", following).await.map(drop)
}
