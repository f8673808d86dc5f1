//! The tracked files when a branch began: all contents in one file, and an index.
//!
//! Neither ever changes, so branches of one moment share them by hard links.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom};

use dashr_sdk::prelude::*;

use crate::ledger;
use crate::tree::{Stamp, Tree};

const CONTENTS: &str = "base";
const INDEX: &str = "base.json";

#[derive(Clone)]
pub struct Base {
    folder: Utf8PathBuf,
    pub index: Arc<BTreeMap<String, Item>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Item {
    pub mode: u32,
    pub modified: i64,
    start: u64,
    pub size: u64,
}

#[derive(Serialize, Deserialize)]
struct Index {
    files: Arc<BTreeMap<String, Item>>,
}

impl Base {
    pub fn write(folder: &Utf8Path, tree: &mut Tree, files: &[(String, Stamp)]) -> Result<Self> {
        let (mut index, mut start) = (BTreeMap::new(), 0);
        let mut contents =
            BufWriter::with_capacity(1 << 20, File::create_new(folder.join(CONTENTS))?);
        for (path, Stamp { mode, modified, .. }) in files {
            let mut content = match tree.read(path, *mode) {
                // The parent's own processes could not read it either.
                Err(it)
                    if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
                {
                    continue;
                }
                opened => opened.map_err(|it| Error::from(it).context(path))?,
            };
            let size = io::copy(&mut content, &mut contents)?;
            index.insert(path.clone(), Item { mode: *mode, modified: *modified, start, size });
            start += size;
        }
        contents.into_inner().map_err(io::Error::from)?.sync_data()?;
        let index = Index { files: Arc::new(index) };
        ledger::write_json(&folder.join(INDEX), &index)?;
        Ok(Self { folder: folder.to_owned(), index: index.files })
    }

    pub fn open(folder: &Utf8Path) -> Result<Self> {
        let Index { files } = ledger::read_json(&folder.join(INDEX))?;
        Ok(Self { folder: folder.to_owned(), index: files })
    }

    /// The same base in another branch's folder.
    pub fn share(&self, folder: &Utf8Path) -> io::Result<Self> {
        for name in [CONTENTS, INDEX] {
            let (from, to) = (self.folder.join(name), folder.join(name));
            fs::hard_link(&from, &to).or_else(|_| fs::copy(from, to).map(drop))?;
        }
        Ok(Self { folder: folder.to_owned(), index: self.index.clone() })
    }

    pub fn contents(&self) -> io::Result<File> {
        File::open(self.folder.join(CONTENTS))
    }
}

impl Item {
    pub fn read<F: Read + Seek>(&self, mut contents: F) -> io::Result<io::Take<F>> {
        contents.seek(SeekFrom::Start(self.start))?;
        Ok(contents.take(self.size))
    }
}
