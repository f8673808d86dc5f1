//! Archives on disk. They are a cache, so one that is in any doubt is ignored.

use std::fs;
use std::io::{self, Write};

use dashr_sdk::prelude::*;
use sha2::{Digest, Sha256};

use crate::archive::{Archive, Item};
use crate::tag;

const VERSION: u32 = 1;

#[derive(Clone)]
pub struct Trunks {
    folder: Utf8PathBuf,
    max_bytes: u64,
}

/// Which summary an archive belongs to. A fork can inherit a trunk of a future that is not its own.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub seq: u64,
    pub time: u64,
}

#[derive(Serialize, Deserialize)]
struct Trunk<Entries> {
    version: u32,
    tag: String,
    summary: Stamp,
    sha256: String,
    entries: Entries,
}

impl Trunks {
    pub fn new(session_folder: &Utf8Path, max_bytes: u64) -> Self {
        Self { folder: session_folder.join("trunks"), max_bytes }
    }

    pub fn read(&self, number: usize, stamp: Stamp) -> Option<Archive> {
        let trunk: Trunk<Vec<Item>> =
            serde_json::from_slice(&fs::read(self.path(number)).ok()?).ok()?;
        let is_sound = (trunk.version, trunk.summary) == (VERSION, stamp);
        (is_sound && trunk.sha256 == checksum(&trunk.entries)).then(|| Archive::new(trunk.entries))
    }

    /// Writes a trunk, if it fits once older ones are evicted. A search of everything would
    /// otherwise rewrite every trunk of a full cache.
    pub fn write(&self, number: usize, stamp: Stamp, archive: &Archive) -> io::Result<()> {
        let (tag, entries) = (tag::name(number), &archive.items);
        let trunk =
            Trunk { version: VERSION, tag, summary: stamp, sha256: checksum(entries), entries };
        let bytes = serde_json::to_vec_pretty(&trunk)?;
        fs::create_dir_all(&self.folder)?;
        if !self.make_room(number, bytes.len() as u64)? {
            return Ok(());
        }
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&bytes)?;
        file.persist(self.path(number))?;
        Ok(())
    }

    fn make_room(&self, number: usize, needed: u64) -> io::Result<bool> {
        let (mut older, mut total) = (Vec::new(), needed);
        for entry in self.folder.read_dir_utf8()? {
            let entry = entry?;
            // A file with no number is what a crash left of a write.
            let its = entry.path().file_stem().and_then(tag::number).unwrap_or(0);
            let bytes = if its == number { 0 } else { entry.metadata()?.len() };
            total += bytes;
            if its < number {
                older.push((its, bytes, entry.into_path()));
            }
        }
        if total - older.iter().map(|(_, bytes, _)| bytes).sum::<u64>() > self.max_bytes {
            return Ok(false);
        }
        older.sort();
        for (_, bytes, path) in older {
            if total > self.max_bytes {
                fs::remove_file(path)?;
                total -= bytes;
            }
        }
        Ok(true)
    }

    fn path(&self, number: usize) -> Utf8PathBuf {
        self.folder.join(format!("{}.json", tag::name(number)))
    }
}

fn checksum(items: &[Item]) -> String {
    let mut hash = Sha256::new();
    for Item { seq, bucket, text } in items {
        hash.update(format!("{seq} {} {} ", bucket.name(), text.len()));
        hash.update(text);
    }
    hex::encode(hash.finalize())
}
