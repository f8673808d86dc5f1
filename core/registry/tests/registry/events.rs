use dashr_registry::{Context, Effect, Event, Next, Waterfall};
use dashr_wire::{Callback, Code, Result};
use serde::{Deserialize, Serialize};

use crate::services::isolated;
use crate::{Trace, World};

#[derive(Clone, Serialize, Deserialize)]
pub struct Ping;

impl Event for Ping {
    const NAME: &'static str = "ping";
    type Reply = ();
}

#[derive(Clone, Serialize, Deserialize)]
struct Greeted;

impl Event for Greeted {
    const NAME: &'static str = "greeted";
    const ABOUT: Option<&'static str> = Some("greeter");
    type Reply = ();
}

#[derive(Clone, Serialize, Deserialize)]
struct Ask;

impl Event for Ask {
    const NAME: &'static str = "ask";
    type Reply = Option<u32>;
}

#[derive(Clone, Serialize, Deserialize)]
struct Sum(u32);

impl Waterfall for Sum {
    const NAME: &'static str = "sum";
    type Output = u32;
    type Patch = u32;

    fn apply(&mut self, base: u32) {
        self.0 = base;
    }
}

pub async fn listen(ctx: &Context, trace: &Trace, name: &str) -> Result<Effect> {
    let note = |(trace, name): (Trace, String), _: Ping| async move {
        trace.note(name);
        Ok(())
    };
    ctx.on((trace.clone(), name.to_owned()), note).await
}

async fn sum(ctx: &Context) -> Result<u32> {
    ctx.waterfall(Sum(2), Callback::new(|Sum(base)| async move { Ok(base) })).await
}

async fn add_one((): (), _: Sum, next: Next<Sum>) -> Result<u32> {
    Ok(next.run().await? + 1)
}

#[tokio::test]
async fn an_event_about_an_isolated_service_stays_in_its_realm() {
    let world = World::new();
    let listener = |name| {
        world.plugin(name, &[], |ctx, trace| async move {
            let note = |(trace, row): (Trace, String), _: Greeted| async move {
                trace.note(row);
                Ok(())
            };
            ctx.on((trace, ctx.row().to_owned()), note).await.map(drop)
        })
    };
    world.mount(listener("outside")).await;
    world.mount(isolated(listener("inside"), "lab")).await;
    let emitter = world.plugin("emitter", &[], |ctx, _| async move {
        ctx.emit(Greeted).await;
        Ok(())
    });
    world.mount(isolated(emitter, "lab")).await;
    assert_eq!(world.trace.take(), ["inside"]);
}

#[tokio::test]
async fn a_listener_runs_until_disposed_and_a_one_shot_once() {
    let World { root, trace, .. } = &World::new();
    let always = listen(root, trace, "always").await.unwrap();
    let noted = trace.clone();
    let once = |_: Ping| async move {
        noted.note("once");
        Ok(())
    };
    root.once(once).await.unwrap();
    root.emit(Ping).await;
    root.emit(Ping).await;
    always.dispose().await;
    root.emit(Ping).await;
    assert_eq!(trace.take(), ["always", "once", "always"]);
}

#[tokio::test]
async fn listeners_run_by_order_and_then_by_row() {
    let world = World::new();
    for (row, order) in [("b", 0), ("z", -1), ("a", 0)] {
        let setup = move |ctx: Context, trace| async move {
            listen(&ctx.ordered(order), &trace, row).await.map(drop)
        };
        world.mount(world.plugin(row, &[], setup)).await;
    }
    world.root.emit(Ping).await;
    assert_eq!(world.trace.take(), ["z", "a", "b"]);
}

#[tokio::test]
async fn every_mode_skips_other_scopes_and_reports_errors() {
    let world = World::new();
    let (root, failure) = (&world.root, || Code::Failed.error("no"));
    let failing = root.within(&root.scope().child("failing"));
    for _ in 0..2 {
        failing.on((), move |(), _: Ping| async move { Err(failure()) }).await.unwrap();
    }
    failing.on((), move |(), _: Ask| async move { Err(failure()) }).await.unwrap();
    failing.wrap((), move |(), _: Sum, _| async move { Err(failure()) }).await.unwrap();
    listen(root, &world.trace, "after").await.unwrap();

    root.emit(Ping).await;
    assert_eq!(
        (root.parallel(Ping).await, root.serial(Ask).await, sum(root).await),
        (Ok(()), Ok(None), Ok(2))
    );
    assert_eq!(world.faults(), [""; 0]);

    world.trace.take();
    failing.emit(Ping).await;
    assert_eq!(world.faults(), ["host: no"; 2]);
    assert_eq!(failing.parallel(Ping).await.unwrap_err().message, "host: no; host: no");
    assert_eq!(world.trace.take(), ["after"; 2]);
    assert_eq!((failing.serial(Ask).await, sum(&failing).await), (Err(failure()), Err(failure())));
}

#[tokio::test]
async fn the_first_answer_wins() {
    let root = World::new().root;
    for answer in [None, Some(1), Some(2)] {
        root.on((), move |(), _: Ask| async move { Ok(answer) }).await.unwrap();
    }
    assert_eq!(root.serial(Ask).await, Ok(Some(1)));
}

#[tokio::test]
async fn waterfall_listeners_wrap_patch_and_hide() {
    let root = World::new().root;
    root.ordered(1).wrap((), add_one).await.unwrap();
    root.ordered(3).wrap((), add_one).await.unwrap();
    assert_eq!(sum(&root).await, Ok(4));
    let hide = root.ordered(2).wrap((), |(), Sum(base), _| async move { Ok(base) }).await.unwrap();
    assert_eq!(sum(&root).await, Ok(3));
    hide.dispose().await;
    root.ordered(2)
        .wrap((), |(), _: Sum, next| async move { next.run_with(10).await })
        .await
        .unwrap();
    assert_eq!(sum(&root).await, Ok(12));
}
