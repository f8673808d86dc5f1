use std::sync::Arc;

use dashr_macros::core_service as service;
use dashr_registry::{Mount, Realms, Table};
use dashr_wire::{Code, Handle};

use crate::events::{Ping, listen};
use crate::{Greeter, World, provide};

#[service("clock")]
trait Clock {
    #[later]
    async fn alarm(&self, hour: u8) -> dashr_wire::Result<()>;
}

struct Sundial;

impl Clock for Sundial {}

pub fn isolated(mount: Mount, realm: &str) -> Mount {
    mount.with_realms(Realms::from([("greeter".into(), realm.into())]))
}

#[tokio::test]
async fn a_chain_mounted_backwards_starts_each_once() {
    let world = World::new();
    let last = world.plugin("last", &["clock"], |_, trace| async move {
        trace.note("last");
        Ok(())
    });
    let middle = world.plugin("middle", &["greeter"], |ctx, trace| async move {
        trace.note("middle");
        ctx.provide::<dyn Clock>(Arc::new(Sundial)).await.map(drop)
    });
    for mount in [last, middle, world.provider("first")] {
        world.mount(mount).await;
    }
    assert_eq!(world.trace.take(), ["middle", "last"]);
}

#[tokio::test]
async fn each_misuse_has_its_own_error() {
    let world = World::new();
    world.mount(world.provider("provider")).await;
    let undeclared = world
        .plugin("a", &[], |ctx, _| async move { ctx.service::<dyn Greeter>().await.map(drop) });
    assert_eq!(world.mount(undeclared).await.rest().await.unwrap_err().code, Code::Undeclared);
    assert_eq!(
        world.mount(world.provider("second")).await.rest().await.unwrap_err().code,
        Code::Duplicate
    );
    let (ctx, lifetime) = world.root.child("gone").await.unwrap();
    lifetime.dispose().await;
    assert_eq!(ctx.service::<dyn Greeter>().await.unwrap_err().code, Code::Disposed);
}

#[tokio::test]
async fn a_method_added_later_is_unavailable_in_an_older_provider() {
    let clock = Handle::<dyn Clock>::new(Arc::new(Sundial));
    assert_eq!(clock.alarm(7).await.unwrap_err().code, Code::Unavailable);
}

#[tokio::test]
async fn an_effect_belongs_to_the_context_that_was_passed() {
    let world = World::new();
    let provider = world.mount(world.provider("provider")).await;
    let greeter = world.root.optional::<dyn Greeter>().await.unwrap().unwrap();
    greeter.remember(&world.root, "the caller's").await.unwrap();
    provider.dispose().await.unwrap();
    let labels: Vec<_> = world.registry.effects().into_iter().map(|it| it.label).collect();
    assert_eq!(labels, ["the caller's"]);
}

#[tokio::test]
async fn a_scope_shadows_entries_and_keeps_events_from_its_siblings() {
    let World { root, trace, .. } = &World::new();
    let [one, other] = ["one", "other"].map(|key| root.within(&root.scope().child(key)));
    let table = Table::new("entry");
    table.insert(root, "name", "global").await.unwrap();
    let shadow = table.insert(&one, "name", "own").await.unwrap();
    let inner = one.scope().child("inner");
    let seen = [root.scope(), one.scope(), &inner, other.scope()]
        .map(|scope| table.get(scope, "name").unwrap());
    assert_eq!(seen, ["global", "own", "own", "global"]);
    assert_eq!(table.insert(root, "name", "again").await.unwrap_err().code, Code::Duplicate);
    shadow.dispose().await;
    assert_eq!(table.visible(one.scope()), ["global"]);

    for (ctx, name) in [(root, "global"), (&one, "one"), (&other, "other")] {
        listen(ctx, trace, name).await.unwrap();
    }
    one.within(&inner).emit(Ping).await;
    assert_eq!(trace.take(), ["global", "one"]);
}

#[tokio::test]
async fn each_realm_has_its_own_provider_and_no_fallback() {
    let world = World::new();
    world.mount(world.consumer("outside")).await;
    for realm in ["a", "b"] {
        world.mount(isolated(world.consumer(realm), realm)).await;
    }
    provide(&world.root, "root").await.unwrap();
    world.registry.settle().await;
    assert_eq!(world.trace.take(), ["outside with root"]);
    let provider = world.mount(isolated(world.provider("private"), "a")).await;
    assert_eq!(world.trace.take(), ["a with private"]);
    provider.dispose().await.unwrap();
    assert_eq!(world.trace.take(), ["undo a"]);
}

#[tokio::test]
async fn optional_setup_follows_its_service() {
    let world = World::new();
    let setup = |trace: crate::Trace, ctx, greeter: Handle<dyn Greeter>| async move {
        trace.effect(&ctx, &greeter.name().await?).await.map(drop)
    };
    world.root.whenever(world.trace.clone(), setup).await.unwrap();
    for name in ["first", "second"] {
        world.mount(world.provider(name)).await.dispose().await.unwrap();
    }
    assert_eq!(world.trace.take(), ["undo first", "undo second"]);
}
