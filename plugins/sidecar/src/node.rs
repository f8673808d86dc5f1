//! The sidecar's scripts, and the command that runs them.

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Process;
use sha2::{Digest, Sha256};

const SCRIPTS: [(&str, &str); 7] = [
    ("bundle.mjs", include_str!("../node/bundle.mjs")),
    ("host.mjs", include_str!("../node/host.mjs")),
    ("main.mjs", include_str!("../node/main.mjs")),
    ("probe.mjs", include_str!("../node/probe.mjs")),
    ("providers.mjs", include_str!("../node/providers.mjs")),
    ("schema.mjs", include_str!("../node/schema.mjs")),
    ("tree.mjs", include_str!("../node/tree.mjs")),
];

/// The sidecar for an installed folder.
pub fn process(cache: &Utf8Path, folder: &Utf8Path) -> Result<Process> {
    let named = std::env::var("DASHR_NODE").ok().filter(|it| !it.is_empty());
    let node = named.as_deref().unwrap_or("node");
    let node = which::which(node).map_err(|_| {
        Code::Config.error(format!(
            "a dsh plugin needs Node, and there is no `{node}`; install Node 20 or later, or set \
             DASHR_NODE to its path"
        ))
    })?;
    let scripts = unpack(cache).map_err(|it| it.context(format!("cannot write in {cache}")))?;
    let args = vec![scripts.join("main.mjs").into(), folder.canonicalize_utf8()?.into()];
    Ok(Process::new(std::path::absolute(node)?.display().to_string()).with_args(args))
}

/// They go in the cache, which no cell can write, in a folder that appears whole or not at all.
fn unpack(cache: &Utf8Path) -> Result<Utf8PathBuf> {
    let digest = Sha256::digest(SCRIPTS.map(|(_, text)| text).concat());
    let parent = cache.join("sidecar");
    let folder = parent.join(&hex::encode(digest)[..16]);
    if !folder.exists() {
        std::fs::create_dir_all(&parent)?;
        let draft = tempfile::tempdir_in(&parent)?;
        for (name, text) in SCRIPTS {
            std::fs::write(draft.path().join(name), text)?;
        }
        // Another launcher may have been quicker.
        std::fs::rename(&draft, &folder).or_else(|it| folder.exists().then_some(()).ok_or(it))?;
    }
    Ok(folder)
}
