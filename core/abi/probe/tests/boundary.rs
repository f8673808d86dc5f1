//! Each test runs twice: with the probe linked in, and with it loaded as a library.

#![allow(clippy::unwrap_used)]

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::sync::Mutex;

use dashr_abi::Library;
use dashr_probe::{Ask, Counter, Ping, Pong};
use dashr_registry::Registry;
use dashr_sdk::agents::Agent;
use dashr_sdk::host::{Host, Paths};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{NewSession, Sessions};
use dashr_sdk::tools::{Call, Output, Tools};
use dashr_sdk::{Fiber, Mount, Plugin};
use {dashr_session as _, dashr_tools as _};

macro_rules! in_both_modes {
    ($($test:ident),* $(,)?) => {
        mod linked {
            $(#[tokio::test]
            async fn $test() {
                super::$test(super::World::new(super::linked("probe")).await).await;
            })*
        }

        mod library {
            $(#[tokio::test]
            async fn $test() {
                super::$test(super::World::new(super::loaded().await).await).await;
            })*
        }
    };
}

in_both_modes! {
    its_tool_sleeps_and_calls_a_service,
    its_waterfall_wraps_and_denies,
    its_panic_fails_only_the_call,
    it_hears_and_sends_events,
    its_service_streams_until_cancelled,
    values_cross_unchanged,
    dropping_a_call_releases_what_it_held,
    unmounting_it_leaves_nothing,
    a_bad_config_fails_its_row,
}

async fn its_tool_sleeps_and_calls_a_service(world: World) {
    assert_eq!(world.greet("Ada").await.unwrap().value, "Ahoy, Ada in /harbour");
}

async fn its_waterfall_wraps_and_denies(world: World) {
    assert_eq!(world.greet("Ada").await.unwrap().text.unwrap(), "checked");
    assert_eq!(world.greet("stranger").await.unwrap_err(), Code::Denied.error("no strangers"));
}

async fn its_panic_fails_only_the_call(world: World) {
    let error = world.greet("panic").await.unwrap_err();
    assert_eq!((error.code, error.message.contains("asked to panic")), (Code::Panic, true));
    assert!(world.greet("Ada").await.is_ok());
}

async fn it_hears_and_sends_events(world: World) {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let hear = |heard: Arc<Mutex<Vec<u32>>>, Pong(number)| async move {
        heard.lock().unwrap().push(number);
        Ok(())
    };
    world.root.on(heard.clone(), hear).await.unwrap();
    world.root.emit(Ping(2)).await;
    world.root.parallel(Ping(3)).await.unwrap();
    assert_eq!(*heard.lock().unwrap(), [1, 2]);
    assert_eq!(world.root.parallel(Ping(0)).await.unwrap_err().code, Code::Other("ZERO".into()));
    assert_eq!(world.root.serial(Ask).await.unwrap().unwrap(), "Ahoy");
}

async fn its_service_streams_until_cancelled(world: World) {
    let (cancel, seen) = (Cancel::new(), Arc::new(Mutex::new(Vec::new())));
    let each =
        Callback::with((cancel.clone(), seen.clone()), |(cancel, seen), number| async move {
            seen.lock().unwrap().push(number);
            if number == 3 {
                cancel.cancel();
            }
            Ok(())
        });
    let counter = world.counter().await;
    let last = counter.count(each.clone(), cancel.clone()).await.unwrap();
    assert!(last >= 3);
    assert_eq!(*seen.lock().unwrap(), Vec::from_iter(1..=last));
    assert_eq!(counter.count(each, cancel).await, Ok(0));
}

async fn values_cross_unchanged(world: World) {
    let value = json!({ "z": 0.1 + 0.2, "a": [u64::MAX, "\u{0}€", null], "callbacks": [0] });
    let echoed = world.counter().await.echo(value.clone()).await.unwrap();
    assert_eq!(echoed.to_string(), value.to_string());
}

async fn dropping_a_call_releases_what_it_held(world: World) {
    let (holding, released) = (Cancel::new(), Cancel::new());
    let held = Callback::with(
        (holding.clone(), Arc::new(released.guard())),
        |(holding, _), ()| async move {
            holding.cancel();
            Ok(())
        },
    );
    assert!(holding.run(world.counter().await.hold(held)).await.is_err());
    tokio::time::timeout(std::time::Duration::from_secs(60), released.cancelled()).await.unwrap();
}

async fn unmounting_it_leaves_nothing(world: World) {
    let mounted = world.registry.registrations();
    assert_eq!(mounted.iter().filter(|line| line.starts_with("probe ")).count(), 4);
    world.fiber.dispose().await.unwrap();
    assert!(world.registry.registrations().iter().all(|line| !line.starts_with("probe ")));
    assert_eq!(world.greet("Ada").await.unwrap_err().code, Code::NotFound);
    world.root.mount(world.mount.clone()).await.unwrap().rest().await.unwrap();
    assert_eq!(world.registry.registrations(), mounted);
    assert!(world.greet("Ada").await.is_ok());
}

async fn a_bad_config_fails_its_row(world: World) {
    let error = world.fiber.update(json!({ "greeting": 7 })).await.unwrap_err();
    assert_eq!((error.code, error.message.contains("greeting")), (Code::Config, true));
}

fn linked(name: &str) -> Plugin {
    dashr_sdk::linked().into_iter().find(|plugin| plugin.manifest.name == name).unwrap()
}

/// Cargo builds the library beside this test.
async fn loaded() -> Plugin {
    let path = std::env::current_exe()
        .unwrap()
        .with_file_name(format!("{DLL_PREFIX}dashr_probe{DLL_SUFFIX}"));
    let library = Library::load(&path).unwrap();
    assert_eq!(library.manifests(), [linked("probe").manifest]);
    library.plugins().await.unwrap().remove(0)
}

struct World {
    registry: Registry,
    root: Context,
    mount: Mount,
    fiber: Handle<dyn Fiber>,
    _home: tempfile::TempDir,
}

struct Folders(String);

#[async_trait]
impl Host for Folders {
    async fn paths(&self) -> Result<Paths> {
        Ok(Paths::new("/harbour", &self.0, &self.0, "dashr"))
    }

    async fn key(&self, _: &str, _: &str) -> Result<Option<String>> {
        Ok(None)
    }
}

impl World {
    async fn new(probe: Plugin) -> Self {
        let registry = Registry::new(|_| {});
        let root = registry.root();
        let home = tempfile::tempdir().unwrap();
        root.provide::<dyn Host>(Arc::new(Folders(home.path().display().to_string())))
            .await
            .unwrap();
        for name in ["session", "tools"] {
            root.mount(Mount::new(name, linked(name))).await.unwrap();
        }
        let mount = Mount::new("probe", probe).with_config(json!({ "greeting": "Ahoy" }));
        let fiber = root.mount(mount.clone()).await.unwrap();
        registry.settle().await;
        fiber.rest().await.unwrap();
        Self { registry, root, mount, fiber, _home: home }
    }

    async fn counter(&self) -> Handle<dyn Counter> {
        self.root.optional().await.unwrap().unwrap()
    }

    async fn greet(&self, name: &str) -> Result<Output> {
        let sessions = self.root.optional::<dyn Sessions>().await?.unwrap();
        let session = sessions.create(&self.root, NewSession::new()).await?;
        let agent = Agent::new("agent", Scope::default(), session.clone(), session.folder().await?);
        let tools = self.root.optional::<dyn Tools>().await?.unwrap();
        tools.call(Call::new(agent, "greet", json!({ "name": name }))).await
    }
}
