//! Any order of mounting, updating, moving and unmounting leaves no effect behind.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use dashr_registry::{Context, Mount, Realms, Status};
use dashr_wire::{Code, Result};
use serde_json::Value;

use crate::events::listen;
use crate::services::isolated;
use crate::{Trace, World, provide};

/// A plugin that does a random mix of things, and counts each resource that it holds.
fn random_plugin(
    world: &World,
    rng: &mut fastrand::Rng,
    held: &Arc<AtomicI64>,
    depth: u32,
) -> Mount {
    let inject: &[&str] = if rng.bool() { &["greeter"] } else { &[] };
    let actions: Vec<u8> = (0..rng.usize(..6)).map(|_| rng.u8(..12)).collect();
    let child = (depth < 2).then(|| random_plugin(world, rng, held, depth + 1));
    let (held, may_provide) = (held.clone(), inject.is_empty() && depth == 0);
    let mount = world.plugin(&format!("row-{}", rng.u16(..)), inject, move |ctx, trace| {
        act(ctx, trace, actions.clone(), child.clone(), held.clone(), may_provide)
    });
    if rng.u8(..4) == 0 { isolated(mount, "lab") } else { mount }
}

async fn act(
    ctx: Context,
    trace: Trace,
    actions: Vec<u8>,
    child: Option<Mount>,
    held: Arc<AtomicI64>,
    may_provide: bool,
) -> Result<()> {
    for action in actions {
        match (action, child.clone()) {
            (0 | 1, _) if may_provide => drop(provide(&ctx, "any").await?),
            (2, _) => drop(listen(&ctx, &trace, "any").await?),
            (3 | 4, Some(child)) => drop(ctx.mount(child).await?),
            (5, _) => drop(ctx.spawn("idle", std::future::pending()).await?),
            (6, _) => return Err(Code::Failed.error("on purpose")),
            (7, _) => tokio::task::yield_now().await,
            _ => {
                held.fetch_add(1, SeqCst);
                let held = held.clone();
                let release = async move {
                    tokio::task::yield_now().await;
                    held.fetch_sub(1, SeqCst);
                    Ok(())
                };
                ctx.defer("resource", release).await?;
            }
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn nothing_is_left_behind() {
    for seed in 0..300 {
        let (world, mut rng, held) = (World::new(), fastrand::Rng::with_seed(seed), Arc::default());
        let (mut fibers, mut changes) = (Vec::new(), tokio::task::JoinSet::new());
        for _ in 0..30 {
            match (rng.u8(..7), rng.choice(&fibers).cloned()) {
                (0..3, _) | (_, None) => fibers.push(
                    world.root.mount(random_plugin(&world, &mut rng, &held, 0)).await.unwrap(),
                ),
                (3, Some(fiber)) => {
                    drop(changes.spawn(async move { drop(fiber.update(Value::Null).await) }))
                }
                (4, Some(fiber)) => fiber.rebind(Realms::new()).await.unwrap(),
                (_, Some(fiber)) => drop(changes.spawn(async move { drop(fiber.dispose().await) })),
            }
        }
        changes.join_all().await;
        world.registry.settle().await;
        for fiber in world.registry.fibers() {
            assert_eq!(
                fiber.status == Status::Pending,
                !fiber.missing.is_empty(),
                "seed {seed}: {fiber:?}"
            );
        }
        rng.shuffle(&mut fibers);
        for fiber in fibers {
            fiber.dispose().await.unwrap();
        }
        let registry = &world.registry;
        let left =
            (held.load(SeqCst), registry.fibers(), registry.effects(), registry.registrations());
        assert_eq!(left, (0, vec![], vec![], vec![]), "seed {seed}");
    }
}
