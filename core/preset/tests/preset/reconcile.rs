use dashr_registry::Status;
use dashr_sdk::prelude::*;

use crate::World;

const NOTHING: [&str; 0] = [];

fn running(world: &World) -> Vec<String> {
    let fibers = world.registry.fibers().into_iter();
    let mut rows: Vec<_> = fibers.map(|it| format!("{} {:?}", it.row, it.status)).collect();
    rows.sort();
    rows
}

#[tokio::test]
async fn each_enabled_row_starts_once_in_any_order() {
    let mut rows = ["{id: watcher}", "{id: clock}", "{id: plain}", "{id: bell, disabled: true}"];
    let mut random = fastrand::Rng::with_seed(29);
    for _ in 0..12 {
        random.shuffle(&mut rows);
        assert_eq!(
            World::new().change(&rows.join(",")).await,
            ["+clock", "+plain", "+watcher@clock"]
        );
    }
}

#[tokio::test]
async fn only_rows_that_differ_are_touched() {
    let world = World::new();
    world.change("{id: clock}, {id: watcher}, {id: plain}, {id: bell, disabled: true}").await;
    assert_eq!(world.change("{id: watcher}, {id: clock}, {id: bell}").await, ["+bell", "-plain"]);
    let resized = "{id: watcher}, {id: clock, config: {size: 1}}, {id: bell}";
    assert_eq!(world.change(resized).await, ["+clock", "+watcher@clock", "-clock", "-watcher"]);
    let replaced = resized.replace("id: bell", "id: bell, plugin: plain");
    assert_eq!(world.change(&replaced).await, ["+bell", "-bell"]);
}

#[tokio::test]
async fn a_disabled_group_stops_all_that_is_inside_it() {
    let world = World::new();
    let groups = |outer: bool, inner: bool| {
        format!(
            "{{id: outer, disabled: {outer}, plugins: [{{id: bell}}, \
             {{id: inner, disabled: {inner}, plugins: [{{id: plain}}]}}]}}"
        )
    };
    world.change(&groups(false, false)).await;
    assert_eq!(world.change(&groups(false, true)).await, ["-plain"]);
    assert_eq!(world.change(&groups(true, true)).await, ["-bell"]);
    assert_eq!(world.change(&groups(true, false)).await, NOTHING);
    assert_eq!(world.change(&groups(false, false)).await, ["+bell", "+plain"]);
}

#[tokio::test]
async fn a_moved_row_restarts_only_for_a_disabled_group() {
    let world = World::new();
    world.change("{id: one, plugins: [{id: plain}]}").await;
    assert_eq!(world.change("{id: two, plugins: [{id: plain}]}").await, NOTHING);
    assert_eq!(world.change("{id: off, disabled: true, plugins: [{id: plain}]}").await, ["-plain"]);
    assert_eq!(world.change("{id: plain}").await, ["+plain"]);
}

#[tokio::test]
async fn isolation_binds_each_consumer_to_its_own_realm() {
    let world = World::new();
    let shared = "{id: clock}, {id: bell}, {id: lab, plugins: [{id: watcher}, {id: listener}]}";
    let own = "{id: own, plugin: clock}, {id: listener}";
    let inside = format!(
        "{{id: clock}}, {{id: bell}}, {{id: lab, isolate: [clock], plugins: [{own}, {{id: watcher}}]}}"
    );
    let outside = format!(
        "{{id: clock}}, {{id: bell}}, {{id: lab, isolate: [clock], plugins: [{own}]}}, {{id: watcher}}"
    );
    world.change(shared).await;
    assert_eq!(world.change(&inside).await, ["+own", "+watcher@own", "-watcher"]);
    assert_eq!(world.change(&outside).await, ["+watcher@clock", "-watcher"]);
    assert_eq!(world.change(&inside).await, ["+watcher@own", "-watcher"]);
    assert_eq!(world.change(shared).await, ["+watcher@clock", "-own", "-watcher"]);
}

#[tokio::test]
async fn a_failed_change_names_its_stage_and_leaves_the_last_good_tree() {
    let cases = [
        ("{id: clock}, {id: wotcher}", "resolve", Code::Config),
        ("{id: clock}, {id: watcher}, {id: plain, config: {broken: true}}", "apply", Code::Denied),
        ("{id: clock, config: {broken: true}}, {id: watcher}", "apply", Code::Denied),
        ("{id: clock, plugin: bell, config: {broken: true}}", "apply", Code::Denied),
        ("{id: guest}", "apply", Code::Config),
    ];
    for (rows, stage, code) in cases {
        let world = World::new();
        world.change("{id: clock}, {id: watcher}").await;
        let error = world.try_change(rows).await.unwrap_err();
        assert_eq!((&error.data.unwrap()["stage"], error.code), (&json!(stage), code), "{rows}");
        assert_eq!(running(&world), ["clock Active", "watcher Active"], "{rows}");
        assert_eq!(world.registry.registrations(), ["clock provides clock"], "{rows}");
    }
}

#[tokio::test]
async fn a_failed_rollback_says_so_and_the_next_change_mends_it() {
    let world = World::new();
    world.change("{id: plain, config: {fragile: true}}").await;
    let error = world.try_change("{id: plain, config: {broken: true}}").await.unwrap_err();
    assert_eq!(error.data.unwrap()["stage"], "rollback");
    world.change("{id: plain}").await;
    assert_eq!(running(&world), ["plain Active"]);
}

#[tokio::test]
async fn a_failed_first_mount_leaves_nothing_and_names_what_is_missing() {
    let world = World::new();
    let error = world.try_change("{id: clock}, {id: guest}").await.unwrap_err();
    assert!(error.message.contains("`guest` lacks host"), "{error}");
    assert_eq!(running(&world), NOTHING);
}

#[tokio::test(flavor = "multi_thread")]
async fn two_changes_at_once_run_one_after_the_other() {
    let world = World::new();
    let (first, second) =
        (world.try_change("{id: a, plugin: clock}"), world.try_change("{id: b, plugin: clock}"));
    tokio::try_join!(biased; first, second).unwrap();
    assert_eq!(*world.log.lock(), ["+a", "-a", "+b"]);
}

#[tokio::test]
async fn a_provider_can_be_renamed() {
    let world = World::new();
    world.change("{id: clock}, {id: watcher}").await;
    let heard = world.change("{id: timer, plugin: clock}, {id: watcher}").await;
    assert_eq!(heard, ["+timer", "+watcher@timer", "-clock", "-watcher"]);
}

#[tokio::test]
async fn running_a_preset_never_writes_to_it() {
    let world = World::new();
    let text = "\u{feff}# Mine.\r\nplugins:\r\n  - id: plain   # spaced\r\n";
    let mut rows = world.rows(text).unwrap();
    world.tree.reconcile(rows.clone()).await.unwrap();
    rows[0].config = json!({ "size": 2 });
    world.tree.reconcile(rows).await.unwrap();
    world.tree.reconcile(Vec::new()).await.unwrap();
    assert_eq!(*world.log.lock(), ["+plain", "-plain", "+plain", "-plain"]);
    assert_eq!(std::fs::read_to_string(world.folder.join("mine.yml")).unwrap(), text);
}

#[tokio::test(flavor = "multi_thread")]
async fn after_any_change_the_last_good_rows_run() {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(34));
    let mut good = Vec::new();
    for _ in 0..200 {
        let mut ids = vec!["a", "b", "c", "d"];
        ids.retain(|_| random.u8(..4) > 0);
        let row = |id: &&str| {
            let plugin = ["plain", "plain", "clock", "watcher", "bell"][random.usize(..5)];
            let (size, broken) = (random.u8(..2), random.u8(..8) == 0);
            format!("{{id: {id}, plugin: {plugin}, config: {{size: {size}, broken: {broken}}}}}")
        };
        let rows = ids.iter().map(row).collect::<Vec<_>>().join(",");
        if world.try_change(&rows).await.is_ok() {
            good = ids.iter().map(|id| format!("{id} {:?}", Status::Active)).collect();
        }
        assert_eq!(running(&world), good, "{rows}");
    }
}
