use std::sync::Arc;

use dashr_registry::{Context, Manifest, Mount, Plugin, Status};
use dashr_wire::{Callback, Cancel, Code};
use serde_json::{Value, json};

use crate::events::{Ping, listen};
use crate::{Greeter, World, pause, provide};

/// A consumer whose load lasts until the gate opens.
fn slow_consumer(world: &World, gate: &Cancel) -> Mount {
    let gate = gate.clone();
    world.plugin("consumer", &["greeter"], move |ctx, trace| {
        let gate = gate.clone();
        async move {
            trace.note("loading");
            gate.cancelled().await;
            trace.effect(&ctx, "consumer").await?;
            trace.note("loaded");
            Ok(())
        }
    })
}

#[tokio::test]
async fn setup_runs_once_for_each_config() {
    let world = World::new();
    let apply =
        Callback::with(world.trace.clone(), |trace, (_, config): (Context, Value)| async move {
            trace.note(config);
            Ok(())
        });
    let mount = Mount::new("a", Plugin::new(Manifest::new("a", "1"), apply));
    let fiber = world.mount(mount.with_config(json!({ "n": 1 }))).await;
    assert_eq!(world.trace.take(), [r#"{"n":1}"#]);
    assert_eq!(fiber.update(json!({ "n": 2 })).await, Ok(Status::Active));
    assert_eq!(world.trace.take(), [r#"{"n":2}"#]);
}

#[tokio::test]
async fn a_loading_consumer_finishes_before_it_unloads() {
    let (world, gate) = (World::new(), Cancel::new());
    let provider = world.mount(world.provider("first")).await;
    let consumer = world.root.mount(slow_consumer(&world, &gate)).await.unwrap();
    world.trace.until("loading").await;
    let open = async {
        pause().await;
        gate.cancel();
    };
    tokio::join!(provider.dispose(), open).0.unwrap();
    assert_eq!(consumer.rest().await, Ok(Status::Pending));
    assert_eq!(world.trace.take(), ["loading", "loaded", "undo consumer"]);
    world.mount(world.provider("second")).await;
    assert_eq!(world.trace.take(), ["loading", "loaded"]);
}

#[tokio::test]
async fn the_same_provider_returning_in_time_causes_no_reload() {
    let (world, gate) = (World::new(), Cancel::new());
    let offer = provide(&world.root, "first").await.unwrap();
    let consumer = world.root.mount(slow_consumer(&world, &gate)).await.unwrap();
    world.trace.until("loading").await;
    let come_back = async {
        pause().await;
        provide(&world.root, "again").await.unwrap();
        gate.cancel();
    };
    tokio::join!(offer.dispose(), come_back);
    assert_eq!(consumer.rest().await, Ok(Status::Active));
    assert_eq!(world.trace.take(), ["loading", "loaded"]);
}

#[tokio::test]
async fn dependents_drain_while_the_departing_service_still_works() {
    let world = World::new();
    let provider = world.plugin("provider", &[], |ctx, trace| async move {
        provide(&ctx, "provider").await?;
        trace.effect(&ctx, "provider").await.map(drop)
    });
    let consumer = world.plugin("consumer", &["greeter"], |ctx, trace| async move {
        let own = ctx.clone();
        let farewell = async move {
            pause().await;
            trace.note(format!("bye {}", own.service::<dyn Greeter>().await?.name().await?));
            Ok(())
        };
        ctx.defer("farewell", farewell).await.map(drop)
    });
    let (provider, _) = (world.mount(provider).await, world.mount(consumer).await);
    provider.dispose().await.unwrap();
    assert_eq!(world.trace.take(), ["bye provider", "undo provider"]);
}

#[tokio::test]
async fn a_consumer_without_its_provider_is_pending_and_says_why() {
    let world = World::new();
    let provider = world.mount(world.provider("provider")).await;
    let consumer = world.mount(world.consumer("consumer")).await;
    world.mount(world.plugin("needy", &["greeter", "clock"], |_, _| async { Ok(()) })).await;
    provider.dispose().await.unwrap();
    assert_eq!(consumer.rest().await, Ok(Status::Pending));
    let audit: Vec<_> =
        world.registry.fibers().iter().map(|it| format!("{} {:?}", it.row, it.missing)).collect();
    assert_eq!(audit, [r#"consumer ["greeter"]"#, r#"needy ["greeter", "clock"]"#]);
}

#[tokio::test]
async fn one_instance_fails_alone_and_is_tried_again_on_update() {
    let world = World::new();
    let plugin = world.plugin("twin", &[], |ctx, trace| async move {
        listen(&ctx, &trace, ctx.row()).await?;
        if ctx.row() == "bad" { Err(Code::Failed.error("no")) } else { Ok(()) }
    });
    let bad = world.mount(Mount::new("bad", plugin.plugin.clone())).await;
    world.mount(Mount::new("good", plugin.plugin)).await;
    world.root.emit(Ping).await;
    assert_eq!((world.trace.take(), world.faults()), (vec!["good".into()], vec!["bad: no".into()]));
    assert_eq!(bad.rest().await.unwrap_err().message, "no");
    assert!(bad.update(Value::Null).await.is_err());
    assert_eq!(world.faults().len(), 2);
}

#[tokio::test]
async fn a_panic_in_setup_fails_only_its_fiber() {
    let world = World::new();
    let fiber = world.mount(world.plugin("a", &[], |_, _| async { panic!("oh no") })).await;
    assert_eq!(fiber.rest().await.unwrap_err().code, Code::Panic);
}

#[tokio::test]
async fn disposing_a_plugin_removes_those_that_it_mounted() {
    let world = World::new();
    let nest = |name, inner: Option<Mount>| {
        let inner = Arc::new(inner);
        world.plugin(name, &[], move |ctx, trace| {
            let inner = inner.clone();
            async move {
                listen(&ctx, &trace, ctx.row()).await?;
                if let Some(inner) = Option::clone(&inner) {
                    ctx.mount(inner).await?;
                }
                Ok(())
            }
        })
    };
    let outer = world.mount(nest("a", Some(nest("b", Some(nest("c", None)))))).await;
    world.root.emit(Ping).await;
    assert_eq!(world.trace.take(), ["a", "b", "c"]);
    for _ in 0..2 {
        outer.dispose().await.unwrap();
        assert_eq!((world.registry.fibers(), world.registry.registrations()), (vec![], vec![]));
    }
}

#[tokio::test]
async fn mounting_again_gives_the_same_tables() {
    let world = World::new();
    let plugin = world
        .plugin("a", &[], |ctx, trace| async move { listen(&ctx, &trace, "a").await.map(drop) });
    let fiber = world.mount(plugin.clone()).await;
    let mounted = world.registry.registrations();
    assert_eq!(mounted, ["a listens to ping"]);
    fiber.dispose().await.unwrap();
    assert_eq!(world.registry.registrations(), [""; 0]);
    world.mount(plugin).await;
    assert_eq!(world.registry.registrations(), mounted);
}

#[tokio::test]
async fn clearing_the_root_twice_leaves_it_usable() {
    let world = World::new();
    let child =
        world.plugin("a", &[], |ctx, trace| async move { trace.effect(&ctx, "a").await.map(drop) });
    world.mount(child.clone()).await;
    tokio::join!(world.registry.clear(), world.registry.clear());
    assert_eq!(world.trace.take(), ["undo a"]);
    assert_eq!(world.mount(child).await.rest().await, Ok(Status::Active));
}

#[tokio::test]
async fn a_consumer_waits_for_the_end_of_its_providers_setup() {
    let world = World::new();
    world.mount(world.consumer("consumer")).await;
    let provider = world.plugin("provider", &[], |ctx, trace| async move {
        provide(&ctx, "provider").await?;
        pause().await;
        trace.note("set up");
        trace.effect(&ctx, "setup").await.map(drop)
    });
    world.mount(provider).await.dispose().await.unwrap();
    assert_eq!(
        world.trace.take(),
        ["set up", "consumer with provider", "undo consumer", "undo setup"]
    );
}
