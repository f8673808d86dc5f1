//! A snapshot on disk: `manifest.json`, and beside it the chunks of each large variable.
//!
//! Files never change, and the manifest is replaced by a rename, so a snapshot is always whole.

mod disk;
mod points;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};

use bytes::Bytes;
use dashr_sdk::kernels::Variable;
use dashr_sdk::prelude::*;
use dashr_sdk::text::Decoder;
use parking_lot::Mutex;

use self::disk::{Disk, MANIFEST};
pub use self::points::{Past, Span};
use crate::output::short_id;

const PIECE_BYTES: usize = 1 << 20;

pub struct Store {
    pub folder: Utf8PathBuf,
    disk: Arc<Disk>,
    manifest: Mutex<Arc<Manifest>>,
    /// Held while files are added, since a commit removes those that it does not name.
    pub writing: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub place: Place,
    /// In the order in which they must be loaded.
    pub variables: Vec<Entry>,
    /// Where it stands in a root's log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span: Option<Span>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The current directory, if it is not the workspace.
    pub cwd: Option<Utf8PathBuf>,
    /// What cells have added to `sys.path`.
    pub path: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub variable: Variable,
    /// `{chunks}`, `{file}`, `{inline}` or `{alias}`, which the kernel reads; or `{error}`.
    pub content: Value,
}

impl Store {
    /// The snapshot in a folder. One that cannot be read is moved aside, and the reason returned.
    /// Its chunks are shared with other snapshots through the folder `shared`.
    pub fn open(folder: Utf8PathBuf, shared: &Utf8Path) -> (Self, Option<String>) {
        let disk = Arc::new(Disk::new(folder.clone(), shared.to_owned()));
        let (manifest, fault) = match disk.read(MANIFEST) {
            Ok(manifest) => (manifest, None),
            Err(cause) => {
                let aside = folder.with_extension(format!("unread-{}", short_id()));
                let kept = if fs::rename(&folder, &aside).is_ok() { &aside } else { &folder };
                (Manifest::default(), Some(format!("{cause}; it is kept in {kept}")))
            }
        };
        (Self { folder, disk, manifest: Arc::new(manifest).into(), writing: Arc::default() }, fault)
    }

    pub fn manifest(&self) -> Arc<Manifest> {
        self.manifest.lock().clone()
    }

    /// The files that a writer need not send.
    pub async fn files(&self) -> io::Result<HashSet<String>> {
        let mut files = self.on_disk(|disk| Ok(disk.pinned())).await?;
        files.extend(self.manifest().files().map(str::to_owned));
        Ok(files)
    }

    /// The caller holds `writing`.
    pub async fn add_chunk(&self, name: String, bytes: Bytes) -> io::Result<()> {
        self.on_disk(move |disk| disk.add_chunk(&name, &bytes)).await
    }

    /// Makes a manifest the snapshot, durably. The caller holds `writing`.
    pub async fn commit(&self, manifest: Manifest) -> io::Result<()> {
        if *self.manifest() == manifest {
            return Ok(());
        }
        let manifest = Arc::new(manifest);
        let written = manifest.clone();
        self.on_disk(move |disk| {
            disk.write(MANIFEST, &written).and_then(|()| disk.sweep(&written))
        })
        .await?;
        *self.manifest.lock() = manifest;
        Ok(())
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Disk) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let disk = self.disk.clone();
        tokio::task::spawn_blocking(move || work(&disk)).await?
    }

    /// Adds variables, in place of any of the same names. The caller holds `writing`.
    pub async fn add(&self, entries: &[Entry], place: Option<Place>) -> io::Result<()> {
        let mut manifest = Manifest::clone(&self.manifest());
        let names: HashSet<_> = entries.iter().map(Entry::name).collect();
        manifest.variables.retain(|entry| !names.contains(entry.name()));
        manifest.variables.extend_from_slice(entries);
        manifest.place = place.unwrap_or(manifest.place);
        self.commit(manifest).await
    }

    /// Adds all that another snapshot holds, sharing its files. The caller holds our `writing`.
    pub async fn adopt(&self, other: &Self) -> io::Result<()> {
        let _unchanging = other.writing.lock().await;
        let manifest = other.manifest();
        let (source, linked) = (other.folder.clone(), manifest.clone());
        self.on_disk(move |disk| {
            fs::create_dir_all(&disk.folder)?;
            for file in linked.files() {
                let (from, to) = (source.join(file), disk.folder.join(file));
                if fs::hard_link(&from, &to).is_err() && !to.exists() {
                    fs::copy(from, to)?;
                }
            }
            Ok(())
        })
        .await?;
        self.add(&manifest.variables, Some(manifest.place.clone())).await
    }

    /// Copies a file's text in, as UTF-8, and returns the copy's name. The caller holds `writing`.
    pub async fn decode(&self, mut source: File) -> Result<String> {
        let (folder, name) = (self.folder.clone(), format!("{}.txt", short_id()));
        let decoding = tokio::task::spawn_blocking(move || {
            fs::create_dir_all(&folder)?;
            let mut copy = tempfile::NamedTempFile::new_in(&folder)?;
            let (mut decoder, mut piece) = (Decoder::default(), vec![0; PIECE_BYTES]);
            loop {
                let count = source.read(&mut piece)?;
                copy.write_all(decoder.decode(&piece[..count], count == 0)?.as_bytes())?;
                if count == 0 {
                    copy.persist(folder.join(&name)).map_err(io::Error::from)?;
                    return Ok(name);
                }
            }
        });
        decoding.await?
    }

    /// Makes a decoded file the content of a variable. The caller still holds `writing`.
    pub async fn add_text(&self, name: &str, file: String) -> io::Result<Entry> {
        let copy = tokio::fs::File::open(self.folder.join(&file)).await?;
        copy.sync_data().await?;
        let size = format!("{} bytes", copy.metadata().await?.len());
        let content = json!({ "file": file, "text": true, "decoded": true });
        let entry = Entry { variable: Variable::new(name, "str").with_summary(size), content };
        self.add(std::slice::from_ref(&entry), None).await?;
        Ok(entry)
    }
}

impl Manifest {
    pub fn described(&self) -> Vec<Variable> {
        self.variables.iter().map(|entry| entry.variable.clone()).collect()
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().flat_map(Entry::files)
    }
}

impl Entry {
    pub fn name(&self) -> &str {
        &self.variable.name
    }

    /// The files of the snapshot that hold it, in order, if it is large.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let chunks = self.content["chunks"].as_array().into_iter().flatten();
        chunks
            .chain([&self.content["file"]])
            .filter_map(Value::as_str)
            .filter(|it| is_data_file(it))
    }

    pub fn is_too_large(&self) -> bool {
        self.content["tooLarge"] == true
    }

    /// Why it was not saved.
    pub fn error(&self) -> Option<&str> {
        self.content["error"].as_str()
    }
}

/// Whether a name is one that we give to a variable's file. The kernel proposes these names.
fn is_data_file(name: &str) -> bool {
    let is_hex = |stem: &str| !stem.is_empty() && stem.bytes().all(|it| it.is_ascii_hexdigit());
    name.split_once('.')
        .is_some_and(|(stem, kind)| is_hex(stem) && ["chunk", "pickle", "txt"].contains(&kind))
}
