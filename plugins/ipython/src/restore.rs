//! Starts a kernel from a snapshot, one variable at a time.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use dashr_sdk::agents::Agent;
use dashr_sdk::prelude::*;

use crate::kernel::{Kernel, Process};
use crate::pool::Pool;
use crate::store::{Entry, Manifest, Place, Store};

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
            let place = json!({ "place": moved(&manifest.place, &pool.workspace, &kernel), "importPath": import_path });
            let returned = tokio::time::timeout(LOAD_LIMIT, kernel.link.ask("place", place)).await;
            lost_cwd = returned.ok().and_then(Result::ok).flatten();
        }
        let has_crashed = |entry: &Entry| crashed.iter().any(|(it, _)| it.name() == entry.name());
        let loadable =
            manifest.variables.iter().filter(|it| it.error().is_none() && !has_crashed(it));
        for entry in loadable.collect::<Vec<_>>() {
            if crashed.len() == MAX_CRASHES {
                failed.push((entry.clone(), "not tried, as others crashed the kernel".into()));
                continue;
            }
            match load(&kernel, store, entry).await {
                Ok(address) => kernel.experience.lock().note_loaded(entry, address),
                Err(error) if kernel.is_alive() => failed.push((entry.clone(), error.message)),
                Err(_) => {
                    crashed.push((entry.clone(), "loading it crashed or hung the kernel".into()));
                    continue 'attempt;
                }
            }
        }
        // What a module prints as it is imported was seen the first time.
        kernel.output.take("");
        return Ok(Restored { kernel, failed, lost_cwd });
    }
}

/// A place for a kernel whose copy of the workspace may be at another path.
fn moved(place: &Place, workspace: &Utf8Path, kernel: &Kernel) -> Place {
    if !matches!(kernel.process, Process::Local { copy: Some(_), .. }) {
        return place.clone();
    }
    let moved = |path: &Utf8Path| {
        path.strip_prefix(workspace).map_or(path.to_owned(), |rest| kernel.home.join(rest))
    };
    let path = place.path.iter().map(|it| moved(it.as_ref()).into()).collect();
    Place { cwd: place.cwd.as_deref().map(moved), path }
}

/// Loads one variable, and kills a kernel that hangs on it. It returns the value's address.
pub async fn load(kernel: &Kernel, store: &Store, entry: &Entry) -> Result<u64> {
    // One that was made ahead of the next cell would lack this.
    kernel.keepsake.lock().take();
    kernel.is_bare.store(false, SeqCst);
    let ask = |folder: &Utf8Path, content: &Value| {
        let question = json!({ "name": entry.name(), "content": content, "in": folder });
        tokio::time::timeout(LOAD_LIMIT, kernel.link.ask("load", question))
    };
    let files: Vec<_> = entry.files().collect();
    let loaded = match (&kernel.process, files.first()) {
        (Process::Remote(worker), Some(file)) => {
            // There its chunks are one file.
            for (index, part) in files.iter().enumerate() {
                worker.upload(&store.folder.join(part), file, index > 0).await?;
            }
            let mut content = entry.content.clone();
            if let Some(chunks) = content.get_mut("chunks") {
                *chunks = json!([file]);
            }
            let loaded = ask(&worker.folder, &content).await;
            worker.remove(file).await;
            loaded
        }
        _ => ask(&store.folder, &entry.content).await,
    };
    loaded.unwrap_or_else(|_| {
        kernel.kill();
        Err(Code::Failed.error("loading it hung the kernel"))
    })
}
