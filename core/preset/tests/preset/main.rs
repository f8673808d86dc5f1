//! Presets from their files to running rows, with a few small plugins.

#![allow(clippy::unwrap_used)]

mod composition;
mod mistakes;
mod reconcile;

use std::sync::Arc;

use dashr_preset::{Catalog, Finder, Preset, Row, Tree, Variables};
use dashr_registry::Registry;
use dashr_sdk::prelude::*;
use parking_lot::Mutex;

#[dashr_sdk::service("clock")]
trait Clock {
    async fn owner(&self) -> Result<String>;
}

#[dashr_sdk::service("bell")]
trait Bell {}

struct Named(String);

#[async_trait]
impl Clock for Named {
    async fn owner(&self) -> Result<String> {
        Ok(self.0.clone())
    }
}

impl Bell for Named {}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[allow(dead_code)]
struct Config {
    /// Fails the setup.
    broken: bool,
    /// Fails every setup after the first.
    fragile: bool,
    #[schemars(range(max = 10))]
    size: u32,
    label: String,
    mood: Option<Mood>,
    limits: Option<Limits>,
    env: std::collections::BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mood {
    /// At ease.
    Calm,
    /// Not at ease.
    Restless,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[allow(dead_code)]
struct Limits {
    lower: u32,
    upper: u32,
}

/// A folder of presets and a tree. Its plugins write `+row` when they start and `-row` when they
/// stop; a consumer adds whose clock it has.
struct World {
    folder: Utf8PathBuf,
    catalog: Catalog,
    variables: Variables,
    registry: Registry,
    tree: Tree,
    log: Arc<Mutex<Vec<String>>>,
    _scratch: tempfile::TempDir,
}

impl World {
    fn new() -> Self {
        let (scratch, log) = (tempfile::tempdir().unwrap(), Arc::default());
        let mut catalog = Catalog::new(&["host"]);
        let plugins: [(_, &[&str], &[&str]); 7] = [
            ("plain", &[], &[]),
            ("clock", &[], &["clock"]),
            ("bell", &[], &["bell"]),
            ("watcher", &["clock"], &[]),
            ("listener", &["bell"], &[]),
            ("guest", &["host"], &[]),
            ("ouroboros", &["bell"], &["bell"]),
        ];
        for (name, inject, provide) in plugins {
            catalog.insert(plugin(name, inject, provide, &log), "test");
        }
        let registry = Registry::new(drop);
        Self {
            folder: scratch.path().to_owned().try_into().unwrap(),
            catalog,
            variables: [("SIZE", "7"), ("EMPTY", ""), ("TOKEN", "hunter2")].into_iter().collect(),
            tree: Tree::new(&registry),
            registry,
            log,
            _scratch: scratch,
        }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Utf8PathBuf {
        let path = self.folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    fn load(&self, content: impl AsRef<[u8]>) -> Result<Preset> {
        let shipped = vec![("base", "plugins: [{id: clock}, {id: watcher}]")];
        Finder::new(self.folder.join("own"), shipped).load(self.write("mine.yml", content).as_str())
    }

    fn rows(&self, content: impl AsRef<[u8]>) -> Result<Vec<Row>> {
        self.load(content)?.resolve(&self.catalog, &self.variables)
    }

    /// Reconciles to these rows, and returns what started and stopped, sorted.
    async fn change(&self, rows: &str) -> Vec<String> {
        self.try_change(rows).await.unwrap();
        let mut heard = std::mem::take(&mut *self.log.lock());
        heard.sort();
        heard
    }

    async fn try_change(&self, rows: &str) -> Result<()> {
        self.tree.reconcile(self.rows(format!("plugins: [{rows}]"))?).await
    }
}

fn plugin(
    name: &'static str,
    inject: &[&str],
    provide: &[&str],
    log: &Arc<Mutex<Vec<String>>>,
) -> dashr_sdk::Plugin {
    let names = |list: &[&str]| list.iter().map(|it| (*it).to_owned()).collect();
    let manifest = dashr_sdk::Manifest::new(name, "1.0.0")
        .with_inject(names(inject))
        .with_provide(names(provide))
        .with_config_schema(dashr_sdk::schema::of_input::<Config>());
    let state = (log.clone(), Arc::new(Mutex::new(false)));
    let apply =
        Callback::with(state, move |(log, is_worn), (ctx, config): (Context, Value)| async move {
            let (config, row): (Config, _) =
                (serde_json::from_value(config)?, ctx.row().to_owned());
            if config.broken || config.fragile && std::mem::replace(&mut *is_worn.lock(), true) {
                return Err(Code::Denied.error("it broke"));
            }
            let mut started = format!("+{row}");
            match name {
                "clock" => drop(ctx.provide::<dyn Clock>(Arc::new(Named(row.clone()))).await?),
                "bell" => drop(ctx.provide::<dyn Bell>(Arc::new(Named(row.clone()))).await?),
                "watcher" => {
                    started += &format!("@{}", ctx.service::<dyn Clock>().await?.owner().await?)
                }
                _ => {}
            }
            log.lock().push(started);
            ctx.defer("log", async move {
                log.lock().push(format!("-{row}"));
                Ok(())
            })
            .await?;
            Ok(())
        });
    dashr_sdk::Plugin::new(manifest, apply)
}
