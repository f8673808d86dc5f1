//! The scripts that a sidecar runs, which are part of the launcher.

use dashr_sdk::prelude::*;
use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

static NODE: Dir = include_dir!("$CARGO_MANIFEST_DIR/node");
static PYTHON: Dir = include_dir!("$CARGO_MANIFEST_DIR/python");

/// A path and what the file holds.
pub type File = (&'static std::path::Path, &'static [u8]);

pub fn node() -> Vec<File> {
    files(&NODE, "mjs")
}

pub fn python() -> Vec<File> {
    files(&PYTHON, "py")
}

fn files(folder: &'static Dir<'static>, extension: &str) -> Vec<File> {
    let own = folder.files().filter(|it| it.path().extension().is_some_and(|it| it == extension));
    let own = own.map(|file| (file.path(), file.contents()));
    own.chain(folder.dirs().flat_map(|inner| files(inner, extension))).collect()
}

/// They go in the cache, which no cell can write, in a folder that appears whole or not at all.
pub fn unpack(cache: &Utf8Path, files: &[File]) -> Result<Utf8PathBuf> {
    let digest = files.iter().fold(Sha256::new(), |hasher, (_, it)| hasher.chain_update(it));
    let parent = cache.join("sidecar");
    let folder = parent.join(&hex::encode(digest.finalize())[..16]);
    let write = || {
        std::fs::create_dir_all(&parent)?;
        let draft = tempfile::tempdir_in(&parent)?;
        for (name, content) in files {
            let path = draft.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(draft.path()))?;
            std::fs::write(path, content)?;
        }
        // Another launcher may have been quicker.
        std::fs::rename(&draft, &folder).or_else(|it| folder.exists().then_some(()).ok_or(it))
    };
    if !folder.exists() {
        write().map_err(|it| Error::from(it).context(format!("cannot write in {cache}")))?;
    }
    Ok(folder)
}
