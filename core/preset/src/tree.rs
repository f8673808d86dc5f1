//! The running rows of one registry, changed as a whole or not at all.

use std::collections::HashMap;
use std::sync::Arc;

use dashr_registry::{Registry, Status};
use dashr_sdk::{Code, Error, Fiber, Handle, Mount, Result};
use indexmap::IndexMap;
use serde_json::json;
use tokio::sync::Mutex;

use crate::Row;

/// The rows that are mounted in a registry. Clones share them.
#[derive(Clone)]
pub struct Tree {
    registry: Registry,
    /// Held for the whole of a reconcile, so that two never overlap.
    running: Arc<Mutex<Running>>,
}

type Running = IndexMap<String, (Row, Handle<dyn Fiber>)>;

/// The stage at which a change failed, and why.
struct Failure(&'static str, Error);

impl Tree {
    /// A tree with no rows.
    pub fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone(), running: Arc::default() }
    }

    /// Makes these the running rows, and leaves alone those that have not changed.
    ///
    /// If a row fails or cannot start, the rows that ran before are put back. The error keeps the
    /// row's code, and its `data.stage` is `dispose`, `apply` or `rollback`.
    pub async fn reconcile(&self, rows: Vec<Row>) -> Result<()> {
        let mut running = self.running.lock().await;
        let before: Vec<_> = running.values().map(|(row, _)| row.clone()).collect();
        let was_empty = before.is_empty();
        let Err(Failure(stage, error)) = self.converge(&mut running, rows).await else {
            return Ok(());
        };
        let (stage, error) = match self.converge(&mut running, before).await {
            Ok(()) if was_empty => (stage, error),
            Ok(()) => {
                (stage, error.context(format!("the change failed at `{stage}` and was undone")))
            }
            Err(Failure(_, second)) => {
                let both = format!("{error}; the rollback failed as well: {second}");
                ("rollback", error.code.error(both))
            }
        };
        // A front end may act on what the failed row put there.
        let mut data =
            error.data.as_deref().filter(|it| it.is_object()).cloned().unwrap_or_default();
        data["stage"] = json!(stage);
        Err(error.with_data(data))
    }

    /// Removals come first, or a renamed row would collide with its own services and tools.
    async fn converge(&self, running: &mut Running, rows: Vec<Row>) -> Result<(), Failure> {
        let wanted: HashMap<_, _> = rows.iter().map(|row| (&row.id, identity(row))).collect();
        let leaving =
            running.values().filter(|(row, _)| wanted.get(&row.id) != Some(&identity(row)));
        let leaving: Vec<_> = leaving.map(|(row, _)| row.id.clone()).collect();
        for id in leaving.iter().rev() {
            running[id].1.dispose().await.map_err(|error| Failure("dispose", error))?;
            running.shift_remove(id);
        }
        self.apply(running, rows).await.map_err(|error| Failure("apply", error))
    }

    async fn apply(&self, running: &mut Running, rows: Vec<Row>) -> Result<()> {
        let (kept, new): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|it| running.contains_key(&it.id));
        for row in &kept {
            let (old, fiber) = &mut running[&row.id];
            if old.realms != row.realms {
                fiber.rebind(row.realms.clone()).await?;
                old.realms.clone_from(&row.realms);
            }
        }
        for row in kept {
            let (old, fiber) = &mut running[&row.id];
            let has_changed = std::mem::replace(old, row).config != old.config;
            if has_changed || fiber.rest().await.is_err() {
                // A later row may be what it fails for, so the verdict is left to the audit.
                drop(fiber.update(old.config.clone()).await);
            }
        }
        let root = self.registry.root();
        for row in new {
            let mount = Mount::new(&row.id, row.plugin.clone()).with_config(row.config.clone());
            let fiber = root.mount(mount.with_realms(row.realms.clone())).await?;
            running.insert(row.id.clone(), (row, fiber));
        }
        self.registry.settle().await;
        self.audit(running).await
    }

    /// A failed row comes before the pending ones, which are probably waiting for it.
    async fn audit(&self, running: &Running) -> Result<()> {
        let mut pending = Vec::new();
        for (id, (_, fiber)) in running {
            match fiber.rest().await {
                Ok(Status::Pending) => pending.push(id),
                Ok(_) => {}
                Err(error) => return Err(error.context(format!("`{id}` could not start"))),
            }
        }
        if pending.is_empty() {
            return Ok(());
        }
        let fibers = self.registry.fibers().into_iter().filter(|it| pending.contains(&&it.row));
        let lacks: Vec<_> =
            fibers.map(|it| format!("`{}` lacks {}", it.row, it.missing.join(", "))).collect();
        Err(Code::Config.error(format!(
            "some rows could not start for want of a service: {}; add rows that provide them",
            lacks.join("; ")
        )))
    }
}

fn identity(row: &Row) -> (&str, &str) {
    (&row.plugin.manifest.name, &row.build)
}
