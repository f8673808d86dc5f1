//! What a branch has changed: `ledger.json`, and beside it each new content under its hash.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};

use dashr_sdk::prelude::*;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::base::Base;
use crate::tree;

pub const FILE: &str = "ledger.json";
const FORMAT: u32 = 1;
const CONTENT: &str = ".content";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// By path. A file that was deleted has no version.
    pub changes: BTreeMap<String, Option<Version>>,
    /// The changes when it was last merged.
    pub merged: BTreeMap<String, Option<Version>>,
}

/// A file or a link at one time.
#[derive(Clone, Serialize, Deserialize)]
pub struct Version {
    pub mode: u32,
    pub size: u64,
    pub hash: String,
}

/// A branch's folder.
pub struct Records {
    pub folder: Utf8PathBuf,
    pub base: Base,
    pub ledger: Ledger,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    data: T,
}

impl Version {
    /// Reads some content to its end, and passes it on.
    pub fn of(mode: u32, mut content: impl Read, copy: &mut impl Write) -> io::Result<Self> {
        let (mut hash, mut size, mut piece) = (Sha256::new(), 0, vec![0; 1 << 16]);
        loop {
            let count = content.read(&mut piece)?;
            if count == 0 {
                return Ok(Self { mode, size, hash: hex::encode(&hash.finalize()[..16]) });
            }
            hash.update(&piece[..count]);
            copy.write_all(&piece[..count])?;
            size += count as u64;
        }
    }

    pub fn is_link(&self) -> bool {
        tree::is_link(self.mode)
    }

    pub fn is_executable(&self) -> bool {
        self.mode & 0o100 != 0
    }
}

/// As for git, of the permissions only the right to run a file counts.
impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        let traits = |it: &Self| (it.is_link(), it.is_executable());
        self.hash == other.hash && traits(self) == traits(other)
    }
}

impl Records {
    pub fn open(folder: Utf8PathBuf) -> Result<Self> {
        Ok(Self { base: Base::open(&folder)?, ledger: read_json(&folder.join(FILE))?, folder })
    }

    /// Replaces the ledger, and removes the contents that it no longer names.
    pub fn save(&mut self, ledger: Ledger) -> Result<()> {
        write_json(&self.folder.join(FILE), &ledger)?;
        let versions = ledger.changes.values().chain(ledger.merged.values()).flatten();
        let needed: HashSet<_> = versions.map(|it| it.hash.as_str()).collect();
        for entry in self.folder.read_dir_utf8()?.flatten() {
            if entry.file_name().strip_suffix(CONTENT).is_some_and(|it| !needed.contains(it)) {
                fs::remove_file(entry.path())?;
            }
        }
        self.ledger = ledger;
        Ok(())
    }

    /// The version of a path in the base.
    pub fn original(&self, path: &str) -> io::Result<Option<Version>> {
        let Some(item) = self.base.index.get(path) else { return Ok(None) };
        Version::of(item.mode, item.read(self.base.contents()?)?, &mut io::sink()).map(Some)
    }

    pub fn has(&self, version: &Version) -> bool {
        self.place_of(version).exists()
    }

    /// Stores some content.
    pub fn keep(&self, mode: u32, content: impl Read) -> io::Result<Version> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        let version = Version::of(mode, content, &mut draft)?;
        draft.as_file().sync_data()?;
        draft.persist(self.place_of(&version))?;
        Ok(version)
    }

    /// The content of one of a path's versions, which is the ledger's or else the base's.
    pub fn read(&self, path: &str, version: &Version) -> io::Result<Box<dyn Read>> {
        match self.base.index.get(path) {
            Some(item)
                if !self.has(version)
                    && self.original(path)?.is_some_and(|it| it.hash == version.hash) =>
            {
                Ok(Box::new(item.read(self.base.contents()?)?))
            }
            _ => Ok(Box::new(File::open(self.place_of(version))?)),
        }
    }

    fn place_of(&self, version: &Version) -> Utf8PathBuf {
        self.folder.join(format!("{}{CONTENT}", version.hash))
    }
}

/// Some content whole, if it is text and has no more than this many bytes.
pub fn text(version: &Version, content: impl Read, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    if version.size > limit {
        return Ok(None);
    }
    content.take(limit).read_to_end(&mut bytes)?;
    Ok(Some(bytes).filter(|it| !it.contains(&0)))
}

pub fn write_json(path: &Utf8Path, data: &impl Serialize) -> Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    draft.write_all(&serde_json::to_vec(&Versioned { version: FORMAT, data })?)?;
    draft.as_file().sync_data()?;
    draft.persist(path).map_err(io::Error::from)?;
    Ok(())
}

pub fn read_json<T: DeserializeOwned>(path: &Utf8Path) -> Result<T> {
    let read = || {
        let Versioned { version, data } =
            serde_json::from_slice::<Versioned<Value>>(&fs::read(path)?)?;
        if version != FORMAT {
            return Err(Code::Failed.error(format!("it has format {version}, from another DASHR")));
        }
        Ok(serde_json::from_value(data)?)
    };
    read().map_err(|error| error.context(format!("the branch cannot be read from {path}")))
}
