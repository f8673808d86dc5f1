//! A snapshot on disk: `manifest.json`, and beside it a file for each large variable.
//!
//! Files never change, and the manifest is replaced by a rename, so a snapshot is always whole.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};

use dashr_sdk::kernels::Variable;
use dashr_sdk::prelude::*;
use dashr_sdk::text::Decoder;
use parking_lot::Mutex;

use crate::output::short_id;

const MANIFEST: &str = "manifest.json";
const VERSION: u32 = 1;
const PIECE_BYTES: usize = 1 << 20;

pub struct Store {
    pub folder: Utf8PathBuf,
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
    /// `{file}`, `{inline}` or `{alias}`, which the kernel reads; or `{error}`.
    pub content: Value,
}

#[derive(Serialize, Deserialize)]
struct Versioned<M> {
    version: u32,
    #[serde(flatten)]
    manifest: M,
}

impl Store {
    /// The snapshot in a folder. One that cannot be read is moved aside, and the reason returned.
    pub fn open(folder: Utf8PathBuf) -> (Self, Option<String>) {
        let (manifest, fault) = match read(&folder.join(MANIFEST)) {
            Ok(manifest) => (manifest, None),
            Err(cause) => {
                let aside = folder.with_extension(format!("unread-{}", short_id()));
                let kept = if fs::rename(&folder, &aside).is_ok() { &aside } else { &folder };
                (Manifest::default(), Some(format!("{cause}; it is kept in {kept}")))
            }
        };
        (Self { folder, manifest: Arc::new(manifest).into(), writing: Arc::default() }, fault)
    }

    pub fn manifest(&self) -> Arc<Manifest> {
        self.manifest.lock().clone()
    }

    /// Makes a manifest the snapshot, durably. The caller holds `writing`.
    pub async fn commit(&self, manifest: Manifest) -> io::Result<()> {
        if *self.manifest() == manifest {
            return Ok(());
        }
        let (folder, manifest) = (self.folder.clone(), Arc::new(manifest));
        let written = manifest.clone();
        tokio::task::spawn_blocking(move || write(&folder, &written)).await??;
        *self.manifest.lock() = manifest;
        Ok(())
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
        for file in manifest.files() {
            let (from, to) = (other.folder.join(file), self.folder.join(file));
            fs::create_dir_all(&self.folder)?;
            if !to.exists() && fs::hard_link(&from, &to).is_err() {
                tokio::fs::copy(from, to).await?;
            }
        }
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
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().filter_map(Entry::file)
    }
}

impl Entry {
    pub fn name(&self) -> &str {
        &self.variable.name
    }

    /// The file of the snapshot that holds it, if it is large.
    pub fn file(&self) -> Option<&str> {
        self.content["file"].as_str().filter(|file| is_data_file(file))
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
pub fn is_data_file(name: &str) -> bool {
    let is_hex = |stem: &str| !stem.is_empty() && stem.bytes().all(|it| it.is_ascii_hexdigit());
    name.split_once('.')
        .is_some_and(|(stem, kind)| is_hex(stem) && ["pickle", "txt"].contains(&kind))
}

fn read(path: &Utf8Path) -> Result<Manifest, String> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Manifest::default()),
        read => read.map_err(|error| format!("the snapshot cannot be read ({error})"))?,
    };
    let damaged = |error| format!("the snapshot is damaged ({error})");
    let stored: Versioned<Value> = serde_json::from_slice(&bytes).map_err(damaged)?;
    if stored.version != VERSION {
        return Err(format!("the snapshot has format {}, from another DASHR", stored.version));
    }
    serde_json::from_value(stored.manifest).map_err(damaged)
}

fn write(folder: &Utf8Path, manifest: &Manifest) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(&Versioned { version: VERSION, manifest })?)?;
    file.as_file().sync_data()?;
    file.persist(folder.join(MANIFEST))?;
    let needed: HashSet<_> = manifest.files().chain([MANIFEST]).collect();
    let mut unneeded: Vec<_> = folder.read_dir_utf8()?.flatten().collect();
    unneeded.retain(|entry| !needed.contains(entry.file_name()));
    if !unneeded.is_empty() {
        // After a power cut, the old manifest must not come back without its files.
        File::open(folder)?.sync_all()?;
    }
    unneeded.iter().for_each(|entry| drop(fs::remove_file(entry.path())));
    Ok(())
}
