//! Starts a kernel from a snapshot, one variable at a time.

use std::time::Duration;

use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;

use crate::kernel::{Kernel, Process};
use crate::pool::Pool;
use crate::store::{Entry, Manifest, Store};

const LOAD_LIMIT: Duration = Duration::from_secs(120);
/// After this many variables have each ended a kernel, the next one starts with none.
const MAX_CRASHES: usize = 4;

pub struct Restored {
    pub kernel: Arc<Kernel>,
    /// What was saved and did not load, with the reason.
    pub failed: Vec<(Entry, String)>,
    /// The snapshot's current directory, if that is gone.
    pub lost_cwd: Option<String>,
}

pub async fn start(pool: &Pool, agent: &Agent, store: &Store) -> Result<Restored> {
    let manifest = store.manifest();
    let mut crashed: Vec<(Entry, String)> = Vec::new();
    'attempt: loop {
        let kernel = pool.source.start_kernel(agent).await?;
        let (mut failed, mut lost_cwd) = (crashed.clone(), None);
        if *manifest != Manifest::default() {
            let import_path = pool.import_path(agent, &kernel).await;
            let place = json!({ "place": manifest.place, "importPath": import_path });
            let returned = tokio::time::timeout(LOAD_LIMIT, kernel.link.ask("place", place)).await;
            lost_cwd = returned.ok().and_then(Result::ok).flatten();
        }
        let has_crashed = |entry: &Entry| crashed.iter().any(|(it, _)| it.name() == entry.name());
        let loadable =
            manifest.variables.iter().filter(|it| it.error().is_none() && !has_crashed(it));
        for entry in loadable.collect::<Vec<_>>() {
            if crashed.len() == MAX_CRASHES {
                failed.push((entry.clone(), "not tried, as others crashed the kernel".into()));
            } else if let Err(error) = load(&kernel, store, entry).await {
                if !kernel.is_alive() {
                    crashed.push((entry.clone(), "loading it crashed or hung the kernel".into()));
                    continue 'attempt;
                }
                failed.push((entry.clone(), error.message));
            }
        }
        // What a module prints as it is imported was seen the first time.
        kernel.output.take("");
        return Ok(Restored { kernel, failed, lost_cwd });
    }
}

/// Loads one variable, and kills a kernel that hangs on it.
pub async fn load(kernel: &Kernel, store: &Store, entry: &Entry) -> Result<()> {
    let ask = |folder: &Utf8Path| {
        let question = json!({ "name": entry.name(), "content": entry.content, "in": folder });
        tokio::time::timeout(LOAD_LIMIT, kernel.link.ask("load", question))
    };
    let loaded = match (&kernel.process, entry.file()) {
        (Process::Remote(worker), Some(file)) => {
            worker.upload(&store.folder.join(file), file).await?;
            let loaded = ask(&worker.folder).await;
            worker.remove(file).await;
            loaded
        }
        _ => ask(&store.folder).await,
    };
    loaded.unwrap_or_else(|_| {
        kernel.kill();
        Err(Code::Failed.error("loading it hung the kernel"))
    })
}
