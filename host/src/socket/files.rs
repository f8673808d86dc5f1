//! The files in `$DASHR_HOME/live`. A live session keeps its token's file locked, so what a killed
//! one has left can be told from its own.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;

use dashr_sdk::prelude::*;

pub const FOLDER: &str = "live";
/// Held while files are replaced or cleared away. The folder's own lock is the starter's.
const LOCK: &str = ".lock";

/// A session's token, and the place for its socket. Dropping this removes both.
pub struct Claim {
    /// Their path without its extension.
    pub stem: Utf8PathBuf,
    _locked: File,
}

pub fn folder(home: &Utf8Path) -> io::Result<Utf8PathBuf> {
    let folder = home.join(FOLDER);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).map(|()| folder)
}

/// The ids of the sessions that have a socket. One that was killed may still have its own.
pub fn ids(home: &Utf8Path) -> Vec<String> {
    let entries = home.join(FOLDER).read_dir_utf8().into_iter().flatten().flatten();
    entries.filter_map(|it| Some(it.file_name().strip_suffix(".sock")?.to_owned())).collect()
}

impl Claim {
    /// The caller has the session's log locked, so what an earlier launch left can be replaced.
    pub fn new(home: &Utf8Path, id: &str, token: &str) -> io::Result<Self> {
        let folder = folder(home)?;
        let alone = File::create(folder.join(LOCK))?;
        alone.lock()?;
        clear_stale(&folder)?;
        let stem = folder.join(id);
        drop(fs::remove_file(stem.with_extension("sock")));
        // What a crash leaves of a draft is a token that nobody has locked.
        let mut draft = tempfile::NamedTempFile::with_suffix_in(".token", &folder)?;
        draft.write_all(token.as_bytes())?;
        draft.as_file().lock()?;
        Ok(Self { _locked: draft.persist(stem.with_extension("token"))?, stem })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        for extension in ["sock", "token"] {
            drop(fs::remove_file(self.stem.with_extension(extension)));
        }
    }
}

fn clear_stale(folder: &Utf8Path) -> io::Result<()> {
    let is_stale = |path: &Utf8PathBuf| match File::open(path.with_extension("token")) {
        Ok(token) => token.try_lock().is_ok(),
        Err(error) => error.kind() == ErrorKind::NotFound,
    };
    let paths = folder.read_dir_utf8()?.flatten().map(|entry| entry.into_path());
    let ours = paths.filter(|path| matches!(path.extension(), Some("sock" | "token")));
    ours.filter(is_stale).for_each(|path| drop(fs::remove_file(path)));
    Ok(())
}
