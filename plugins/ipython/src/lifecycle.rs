//! Starts, restarts and stops kernels as agents come and go, and tells models what they have.

use std::collections::HashMap;
use std::time::Duration;

use dashr_sdk::agents::events::{Settled, Started, Step, TurnStarted};
use dashr_sdk::agents::{Agents, Delivery};
use dashr_sdk::llm::Reply;
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::prompt::{Fact, Prompt};
use dashr_sdk::sandbox::PolicyChanged;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::pool::Pool;
use crate::seat::POLICY_CHANGED;
use crate::service::Local;
use crate::{news, template};

const WAS_IDLE: &str = "The kernel was restarted from its snapshot, as you were idle.";

/// By agent id, what closes the seat when the agent stops.
type Closers = Arc<Mutex<HashMap<String, Effect>>>;

pub async fn follow(ctx: &Context, local: &Local) -> Result<()> {
    let closers = Closers::default();
    ctx.defer("kernels", close_all(local.clone(), closers.clone())).await?;
    ctx.on((local.clone(), closers), started).await?;
    ctx.on(local.clone(), turn_started).await?;
    ctx.wrap(local.clone(), step).await?;
    ctx.on(local.clone(), settled).await?;
    ctx.on(local.clone(), policy_changed).await?;
    // Told once: the model knows what it installs later.
    let installed = (local.pool.clone(), Arc::new(OnceCell::new()));
    let text = Callback::with(installed, |(pool, told), _| async move {
        Ok(Some(told.get_or_init(|| describe_packages(&pool)).await.clone()))
    });
    ctx.service::<dyn Prompt>().await?.fact(ctx, Fact::new("kernel", text)).await?;
    Ok(())
}

async fn started((local, closers): (Local, Closers), event: Started) -> Result<()> {
    let (id, listed) = (event.agent.id, closers.clone());
    let key = id.clone();
    let close = async move {
        listed.lock().remove(&id);
        local.close(&id).await;
        Ok(())
    };
    let closer = event.ctx.defer("kernel", close).await?;
    closers.lock().insert(key, closer);
    Ok(())
}

async fn close_all(local: Local, closers: Closers) -> Result<()> {
    let seats = local.seats();
    futures::future::join_all(seats.iter().map(|seat| local.close(&seat.agent.id))).await;
    let closers = std::mem::take(&mut *closers.lock());
    for closer in closers.values() {
        closer.dispose().await;
    }
    local.pool.release_template().await;
    Ok(())
}

async fn turn_started(local: Local, event: TurnStarted) -> Result<()> {
    let (seat, ctx) = (local.seat(&event.agent), &local.pool.ctx);
    let news = {
        let mut state = seat.state.lock();
        state.idle.cancel();
        std::mem::take(&mut state.news_for_turn)
    };
    if event.agent.parent.is_none() {
        local.pool.forget_failure();
    }
    if !news.is_empty()
        && let Some(agents) = ctx.optional::<dyn Agents>().await?
    {
        let message = Message::user(ctx.row(), news.join("\n"));
        agents.send(&event.agent.id, message, Delivery::Inject).await?;
    }
    Ok(())
}

/// Starts the root's kernel while the model is thinking, and ends a turn that can have none.
async fn step(local: Local, step: Step, next: Next<Step>) -> Result<Reply> {
    let seat = local.seat(&step.agent);
    if let Some(failure) = seat.state.lock().failure.take() {
        return Err(failure);
    }
    if step.agent.parent.is_none() && seat.state.lock().kernel.is_none() {
        step.cancel.run(local.pool.environment.check_buildable()).await??;
        seat.in_background(|seat| async move {
            // Any failure is reported by the first cell, if there is one.
            if seat.pool.template(None).await.is_ok() {
                drop(seat.kernel(&seat.turn().await).await);
            }
        });
    }
    next.run().await
}

async fn settled(local: Local, event: Settled) -> Result<()> {
    let seat = local.seat(&event.agent);
    if event.agent.parent.is_none() || seat.running().is_none() {
        return Ok(());
    }
    let woken = Cancel::new();
    seat.state.lock().idle = woken.clone();
    seat.in_background(|seat| async move {
        let idling = async {
            tokio::time::sleep(Duration::from_secs(seat.pool.config.idle_seconds)).await;
            seat.turn().await
        };
        if let Ok(turn) = woken.run(idling).await {
            seat.release(&turn, WAS_IDLE).await;
        }
    });
    Ok(())
}

/// Confinement cannot be changed in a running process, so each kernel goes once its cell ends.
async fn policy_changed(local: Local, _: PolicyChanged) -> Result<()> {
    for seat in local.seats() {
        seat.in_background(|seat| async move {
            let turn = seat.turn().await;
            if let Some(kernel) = seat.running()
                && !seat.pool.is_current(&kernel).await
            {
                seat.release(&turn, POLICY_CHANGED).await;
            }
        });
    }
    // It ends with the last of its kernels, and takes what their cells left running with it.
    let pool = local.pool.clone();
    let releasing = async move {
        pool.release_template().await;
        Ok(())
    };
    local.pool.ctx.spawn("releasing the template", releasing).await.map(drop)
}

async fn describe_packages(pool: &Pool) -> String {
    let mut names = pool.config.packages.clone();
    if let Ok(layer) = template::layer(&*pool.sandbox).await {
        let entries = |folder: &Utf8Path| folder.read_dir_utf8().into_iter().flatten().flatten();
        for python in entries(&layer) {
            let packages = python.path().join("lib").join(python.file_name()).join("site-packages");
            names.extend(entries(&packages).filter_map(|entry| {
                Some(entry.file_name().strip_suffix(".dist-info")?.split_once('-')?.0.to_owned())
            }));
        }
    }
    names.sort();
    names.dedup();
    let more = if names.is_empty() { String::new() } else { format!(", {}", news::list(&names)) };
    format!(
        "The kernel has Python's standard library{more} and no more; `%pip install` adds to it."
    )
}
