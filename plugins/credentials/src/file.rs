//! `$DASHR_HOME/credentials.yml`. No message here quotes a key or a line of the file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;

use dashr_sdk::credentials::Grant;
use dashr_sdk::prelude::*;
use dashr_sdk::text;

/// Its name in the home folder.
pub const CREDENTIALS_FILE: &str = "credentials.yml";
/// Version 2 adds `sign_ins`. A file with none is written as version 1, which 0.1.0 reads too.
const VERSION: u32 = 2;

#[derive(Clone)]
pub struct KeyFile {
    pub home: Utf8PathBuf,
    pub path: Utf8PathBuf,
}

/// The file's contents. Both maps are by account.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stored {
    version: u32,
    pub keys: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sign_ins: BTreeMap<String, Grant>,
    /// Tells a file in some other layout from an empty one.
    #[serde(flatten, skip_serializing)]
    unknown: BTreeMap<String, serde::de::IgnoredAny>,
}

impl Stored {
    pub fn key(&self, account: &str) -> Option<String> {
        let (_, key) = self.keys.iter().find(|(name, _)| name.eq_ignore_ascii_case(account))?;
        Some(key.trim().to_owned()).filter(|key| !key.is_empty())
    }

    /// Says whether there was anything to remove.
    pub fn remove(&mut self, account: &str) -> bool {
        let keys = self.keys.extract_if(.., |name, _| name.eq_ignore_ascii_case(account)).count();
        self.sign_ins.remove(account).is_some() || keys > 0
    }

    pub fn put(&mut self, account: &str, grant: Grant) {
        self.remove(account);
        match grant.expires {
            Some(_) => drop(self.sign_ins.insert(account.to_owned(), grant)),
            None => drop(self.keys.insert(account.to_owned(), grant.key)),
        }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let of_sign_ins = self.sign_ins.values().flat_map(|grant| {
            let state = grant.state.iter().filter_map(Value::as_object).flat_map(|it| it.values());
            state.filter_map(Value::as_str).chain([grant.key.as_str()])
        });
        self.keys.values().map(|key| key.trim()).chain(of_sign_ins)
    }
}

impl KeyFile {
    pub fn new(home: &Utf8Path) -> Self {
        Self { home: home.to_owned(), path: home.join(CREDENTIALS_FILE) }
    }

    pub fn read(&self) -> Result<Stored> {
        let path = &self.path;
        let unusable = |why: String| Code::Config.error(format!("{path} {why}"));
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Stored::default()),
            read => read.map_err(|error| unusable(format!("cannot be read: {error}")))?,
        };
        let damaged = |place: String| {
            unusable(format!(
                "is not as `dashr login` writes it{place}: it needs `keys:`, and below that an \
                 indented `PROVIDER: KEY` for each. Fix it, or remove it and log in again"
            ))
        };
        let text = text::decode(&bytes).map_err(|why| unusable(format!("is no text: {why}")))?;
        let parsed = serde_saphyr::from_str::<Option<Stored>>(&text).map_err(|error| {
            damaged(error.location().map(|it| format!(" (line {})", it.line())).unwrap_or_default())
        });
        match parsed?.unwrap_or_default() {
            stored if stored.version > VERSION => {
                Err(unusable("is from a newer dashr; upgrade this one".into()))
            }
            stored if stored.unknown.is_empty() => Ok(stored),
            _ => Err(damaged(String::new())),
        }
    }

    /// Keeps other processes from changing the file until the result is dropped.
    pub async fn lock(&self) -> Result<File> {
        let home = self.home.clone();
        let locking = tokio::task::spawn_blocking(move || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&home)?;
            let folder = File::open(home)?;
            folder.lock().map(|()| folder)
        });
        locking.await?.map_err(|error| self.cannot_write(&error))
    }

    /// Replaces the file with one that only the user can read. The caller holds the lock.
    pub fn write(&self, mut stored: Stored) -> Result<()> {
        stored.version = if stored.sign_ins.is_empty() { 1 } else { VERSION };
        let text = serde_saphyr::to_string(&stored)
            .map_err(|_| Code::Failed.error("that key cannot be written as YAML"))?;
        self.replace(&text).map_err(|error| self.cannot_write(&error))
    }

    fn replace(&self, text: &str) -> io::Result<()> {
        let real = self.path.canonicalize_utf8().unwrap_or_else(|_| self.path.clone());
        // The sandbox hides a draft of this name along with the file.
        let prefix = format!("{}.", real.file_name().unwrap_or_default());
        let mut draft = tempfile::NamedTempFile::with_prefix_in(prefix, real.with_file_name(""))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(real).map(drop).map_err(|error| error.error)
    }

    fn cannot_write(&self, error: &io::Error) -> Error {
        let path = &self.path;
        Code::Failed.error(format!("cannot write {path}: {error}; fix that, or set DASHR_HOME"))
    }
}
