use dashr_registry::EffectTree;
use dashr_wire::{Cancel, Code};

use crate::events::Ping;
use crate::{World, pause};

fn outline(effects: &[EffectTree]) -> String {
    let one = |it: &EffectTree| match &it.children[..] {
        [] => it.label.clone(),
        children => format!("{}({})", it.label, outline(children)),
    };
    effects.iter().map(one).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn disposing_twice_undoes_once() {
    let world = World::new();
    let fiber = world
        .mount(world.plugin("a", &[], |ctx, trace| async move {
            trace.effect(&ctx, "fiber").await.map(drop)
        }))
        .await;
    let held = world.trace.effect(&world.root, "held").await.unwrap();
    let (first, second) = tokio::join!(fiber.dispose(), fiber.dispose());
    assert_eq!((first, second), (Ok(()), Ok(())));
    held.dispose().await;
    held.dispose().await;
    assert_eq!(world.trace.take(), ["undo fiber", "undo held"]);
}

#[tokio::test]
async fn nested_effects_are_a_labelled_tree_and_undo_in_reverse() {
    let World { registry, root, trace, .. } = &World::new();
    let outer = root.effect("outer", |ctx| async move {
        trace.effect(&ctx, "1").await?;
        trace.effect(&ctx, "2").await?;
        ctx.effect("inner", |ctx| async move { trace.effect(&ctx, "3").await.map(drop) })
            .await
            .map(drop)
    });
    let outer = outer.await.unwrap();
    assert_eq!(outline(&registry.effects()), "outer(1 2 inner(3))");
    outer.dispose().await;
    assert_eq!(trace.take(), ["undo 3", "undo 2", "undo 1"]);
    assert_eq!(registry.effects(), []);
}

#[tokio::test]
async fn slow_disposers_never_overlap() {
    let world = World::new();
    let slow = world.plugin("slow", &[], |ctx, trace| async move {
        for number in 1..=3 {
            let trace = trace.clone();
            ctx.defer("slow", async move {
                trace.note(format!("begin {number}"));
                pause().await;
                trace.note(format!("end {number}"));
                Ok(())
            })
            .await?;
        }
        Ok(())
    });
    world.mount(slow).await.dispose().await.unwrap();
    assert_eq!(world.trace.take(), ["begin 3", "end 3", "begin 2", "end 2", "begin 1", "end 1"]);
}

#[tokio::test]
async fn an_effect_disposed_during_its_setup_finishes_and_is_undone() {
    let World { root, trace, .. } = &World::new();
    let ((owner, lifetime), gate) = (root.child("owner").await.unwrap(), &Cancel::new());
    let setup = owner.effect("slow", |ctx| async move {
        trace.effect(&ctx, "slow").await?;
        gate.cancelled().await;
        trace.note("set up");
        Ok(())
    });
    let open = async {
        pause().await;
        gate.cancel();
    };
    let (made, (), ()) = tokio::join!(biased; setup, lifetime.dispose(), open);
    assert!(made.is_ok());
    assert_eq!(trace.take(), ["set up", "undo slow"]);
}

#[tokio::test]
async fn an_effect_disposed_in_one_stage_never_starts_the_next() {
    let World { root, trace, .. } = &World::new();
    let (owner, lifetime) = root.child("owner").await.unwrap();
    let setup = owner.effect("staged", |ctx| async move {
        for stage in ["1", "2", "3"] {
            trace.note(format!("stage {stage}"));
            pause().await;
            trace.effect(&ctx, stage).await?;
        }
        Ok(())
    });
    let dispose = async {
        trace.until("stage 2").await;
        lifetime.dispose().await;
    };
    let (made, ()) = tokio::join!(setup, dispose);
    assert_eq!(made.unwrap_err().code, Code::Disposed);
    assert_eq!(trace.take(), ["stage 1", "stage 2", "undo 2", "undo 1"]);
}

#[tokio::test]
async fn a_failed_effect_is_undone_before_its_error_returns() {
    let World { root, trace, .. } = &World::new();
    let made = root.effect("failing", |ctx| async move {
        trace.effect(&ctx, "partial").await?;
        Err(Code::Failed.error("no"))
    });
    assert_eq!(made.await.unwrap_err().message, "no");
    assert_eq!(trace.take(), ["undo partial"]);
}

#[tokio::test]
async fn a_failing_disposer_is_reported_once_and_stops_nothing() {
    let world = World::new();
    let plugin = world.plugin("a", &[], |ctx, trace| async move {
        trace.effect(&ctx, "first").await?;
        ctx.defer("failing", async { Err(Code::Failed.error("stuck")) }).await?;
        trace.effect(&ctx, "last").await.map(drop)
    });
    assert_eq!(world.mount(plugin).await.dispose().await, Ok(()));
    assert_eq!(world.trace.take(), ["undo last", "undo first"]);
    assert_eq!(world.faults(), ["a: stuck"]);
}

#[tokio::test]
async fn a_disposer_can_register_nothing() {
    let world = World::new();
    let late = world.provider("late");
    let plugin = world.plugin("a", &[], move |ctx, trace| {
        let (own, late) = (ctx.clone(), late.clone());
        let undo = async move {
            trace.note(own.mount(late).await.unwrap_err().code);
            trace.note(own.defer("late", async { Ok(()) }).await.unwrap_err().code);
            trace.note(own.on((), |(), _: Ping| async { Ok(()) }).await.unwrap_err().code);
            Ok(())
        };
        async move { ctx.defer("greedy", undo).await.map(drop) }
    });
    world.mount(plugin).await.dispose().await.unwrap();
    assert_eq!(world.trace.take(), ["DISPOSED"; 3]);
    assert_eq!((world.registry.fibers(), world.registry.registrations()), (vec![], vec![]));
}

#[tokio::test]
async fn a_task_makes_no_callback_after_its_fiber_is_disposed() {
    let world = World::new();
    let ticker = world.plugin("ticker", &[], |ctx, trace| async move {
        let tick = async move {
            loop {
                tokio::task::yield_now().await;
                trace.note("tick");
            }
        };
        ctx.spawn("tick", tick).await.map(drop)
    });
    let fiber = world.mount(ticker).await;
    world.trace.until("tick").await;
    fiber.dispose().await.unwrap();
    world.trace.take();
    pause().await;
    assert_eq!(world.trace.take(), [""; 0]);
}

#[tokio::test]
async fn a_task_that_ends_leaves_the_ledger_and_its_panic_is_reported() {
    let world = World::new();
    world.root.spawn("brief", async { panic!("oh no") }).await.unwrap();
    pause().await;
    assert_eq!(world.registry.effects(), []);
    assert!(world.faults()[0].contains("oh no"));
}
