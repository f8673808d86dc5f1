//! The files of a snapshot's folder. Every method blocks.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};

use dashr_sdk::prelude::*;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::Manifest;

pub const MANIFEST: &str = "manifest.json";
const POINT: &str = ".point.json";
const CHUNK: &str = ".chunk";
/// The first had a whole file for each large variable, and no points. It is read as it is.
const VERSION: u32 = 2;

pub struct Disk {
    pub folder: Utf8PathBuf,
    /// Has a hard link to every session's chunks. One with no other link is free to go.
    shared: Utf8PathBuf,
    /// The files that the points name, once they have been read.
    pinned: Mutex<Option<HashSet<String>>>,
    /// The chunks that have been written and not synced.
    unsynced: Mutex<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<M> {
    version: u32,
    #[serde(flatten)]
    manifest: M,
}

impl Disk {
    pub fn new(folder: Utf8PathBuf, shared: Utf8PathBuf) -> Self {
        Self { folder, shared, pinned: Mutex::default(), unsynced: Mutex::default() }
    }

    pub fn read(&self, name: &str) -> Result<Manifest, String> {
        let bytes = match fs::read(self.folder.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Manifest::default()),
            read => read.map_err(|error| format!("the snapshot cannot be read ({error})"))?,
        };
        let damaged = |error| format!("the snapshot is damaged ({error})");
        let stored: Versioned<Value> = serde_json::from_slice(&bytes).map_err(damaged)?;
        if !(1..=VERSION).contains(&stored.version) {
            return Err(format!("the snapshot has format {}, from another DASHR", stored.version));
        }
        serde_json::from_value(stored.manifest).map_err(damaged)
    }

    /// Replaces a manifest, durably and after the chunks that it may name.
    pub fn write(&self, name: &str, manifest: &Manifest) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        self.sync_chunks()?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&serde_json::to_vec(&Versioned { version: VERSION, manifest })?)?;
        file.as_file().sync_data()?;
        file.persist(self.folder.join(name))?;
        Ok(())
    }

    /// Stores a chunk under the name that the kernel gave it, if that is the name of its content.
    /// Other sessions will trust that name.
    pub fn add_chunk(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        if name.strip_suffix(CHUNK) != Some(&hex::encode(&Sha256::digest(bytes)[..16])) {
            return Err(io::Error::other("a value changed while it was being saved"));
        }
        let (own, shared) = (self.folder.join(name), self.shared_name(name));
        fs::create_dir_all(&self.folder)?;
        match fs::read(&own) {
            Ok(found) if found == bytes => {}
            _ => {
                let _ = fs::remove_file(&own);
                if fs::read(&shared).is_ok_and(|it| it == bytes)
                    && fs::hard_link(&shared, &own).is_ok()
                {
                    return Ok(());
                }
                fs::write(own, bytes)?;
            }
        }
        self.unsynced.lock().push(name.to_owned());
        Ok(())
    }

    fn sync_chunks(&self) -> io::Result<()> {
        let names = std::mem::take(&mut *self.unsynced.lock());
        if !names.is_empty() {
            let _ = DirBuilder::new().mode(0o700).create(&self.shared);
        }
        for name in names {
            let own = self.folder.join(&name);
            File::open(&own)?.sync_data()?;
            // If this fails, the chunk is only not shared.
            let _ = fs::hard_link(own, self.shared_name(&name));
        }
        Ok(())
    }

    fn shared_name(&self, name: &str) -> Utf8PathBuf {
        self.shared.join(name.trim_end_matches(CHUNK))
    }

    /// Removes what neither this manifest nor a point names.
    pub fn sweep(&self, manifest: &Manifest) -> io::Result<()> {
        let (needed, pinned) = (manifest.files().collect::<HashSet<_>>(), self.pinned());
        let mut names = self.names();
        names.retain(|name| !needed.contains(name.as_str()) && !pinned.contains(name));
        names.retain(|name| name != MANIFEST && !name.ends_with(POINT));
        if !names.is_empty() {
            // After a power cut, the old manifest must not come back without its files.
            File::open(&self.folder)?.sync_all()?;
        }
        for name in names {
            let _ = fs::remove_file(self.folder.join(&name));
            let shared = self.shared_name(&name);
            if name.ends_with(CHUNK) && shared.metadata().is_ok_and(|it| it.nlink() == 1) {
                let _ = fs::remove_file(shared);
            }
        }
        Ok(())
    }

    fn names(&self) -> Vec<String> {
        let entries = self.folder.read_dir_utf8().into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_owned()).collect()
    }

    /// The positions of the points in the log, oldest first.
    pub fn points(&self) -> Vec<u64> {
        let position = |name: &String| name.strip_suffix(POINT)?.parse().ok();
        let mut points: Vec<u64> = self.names().iter().filter_map(position).collect();
        points.sort_unstable();
        points
    }

    pub fn has_point(&self, position: u64) -> bool {
        self.folder.join(point_name(position)).exists()
    }

    pub fn point(&self, position: u64) -> Option<Manifest> {
        self.read(&point_name(position)).ok().filter(|it| it.span.is_some())
    }

    /// Keeps a manifest as a point. The present one is on disk already.
    pub fn add_point(&self, at: u64, manifest: &Manifest, is_present: bool) -> io::Result<()> {
        let name = point_name(at);
        let link = || fs::hard_link(self.folder.join(MANIFEST), self.folder.join(&name));
        if !is_present || link().is_err() {
            self.write(&name, manifest)?;
        }
        if let Some(pinned) = &mut *self.pinned.lock() {
            pinned.extend(manifest.files().map(str::to_owned));
        }
        Ok(())
    }

    pub fn remove_point(&self, position: u64) -> io::Result<()> {
        *self.pinned.lock() = None;
        fs::remove_file(self.folder.join(point_name(position)))
    }

    /// The files that the points name.
    pub fn pinned(&self) -> HashSet<String> {
        let read = || {
            let points = self.points().into_iter().filter_map(|it| self.point(it));
            points.flat_map(|it| it.files().map(str::to_owned).collect::<Vec<_>>()).collect()
        };
        self.pinned.lock().get_or_insert_with(read).clone()
    }
}

fn point_name(position: u64) -> String {
    format!("{position}{POINT}")
}
