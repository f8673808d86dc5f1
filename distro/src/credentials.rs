//! The keys in `$DASHR_HOME/credentials.yml`. No message here quotes a key or a line of the file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;

pub use dashr_sandbox::CREDENTIALS_FILE;
use dashr_sdk::prelude::*;

const VERSION: u32 = 1;
/// Several times the longest token that a gateway issues.
pub const MAX_KEY_BYTES: usize = 16 << 10;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Credentials {
    version: u32,
    /// By provider.
    keys: BTreeMap<String, String>,
    /// Tells a file in some other layout from an empty one.
    #[serde(flatten, skip_serializing)]
    unknown: BTreeMap<String, serde::de::IgnoredAny>,
}

/// The key that `dashr login` stored for a provider.
pub fn stored_key(home: &Utf8Path, provider: &str) -> Result<Option<String>> {
    let mut keys = read(&home.join(CREDENTIALS_FILE))?.keys.into_iter();
    let key = keys.find(|(name, _)| name.eq_ignore_ascii_case(provider));
    Ok(key.map(|(_, key)| key.trim().to_owned()).filter(|key| !key.is_empty()))
}

/// Stores a provider's key beside the others, in a file that only the user can read.
pub fn store(home: &Utf8Path, provider: &str, key: &str) -> Result<()> {
    let key = key.trim_start_matches('\u{feff}').trim();
    if key.is_empty() {
        return Err(usage("no key was given, so nothing was stored"));
    }
    if key.len() > MAX_KEY_BYTES || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(usage(
            "a key is one word of plain ASCII, and that is not; paste the key alone",
        ));
    }
    let path = home.join(CREDENTIALS_FILE);
    let cannot = |error: std::io::Error| {
        Code::Failed.error(format!("cannot write {path}: {error}; fix that, or set DASHR_HOME"))
    };
    fs::DirBuilder::new().recursive(true).mode(0o700).create(home).map_err(cannot)?;
    // Two logins at once must not lose each other's key.
    let lock = File::open(home).map_err(cannot)?;
    lock.lock().map_err(cannot)?;
    let mut credentials = Credentials { version: VERSION, ..read(&path)? };
    credentials.keys.retain(|name, _| !name.eq_ignore_ascii_case(provider));
    credentials.keys.insert(provider.to_owned(), key.to_owned());
    let text = serde_saphyr::to_string(&credentials)
        .map_err(|_| Code::Failed.error("that key cannot be written as YAML"))?;
    replace(&path, &text).map_err(cannot)
}

fn replace(path: &Utf8Path, text: &str) -> std::io::Result<()> {
    let real = path.canonicalize_utf8().unwrap_or_else(|_| path.to_owned());
    // The sandbox hides a draft of this name along with the file.
    let prefix = format!("{}.", real.file_name().unwrap_or_default());
    let mut draft = tempfile::NamedTempFile::with_prefix_in(prefix, real.with_file_name(""))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(real).map(drop).map_err(|error| error.error)
}

fn read(path: &Utf8Path) -> Result<Credentials> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|error| usage(format!("cannot read {path}: {error}")))?,
    };
    let damaged = |place: String| {
        usage(format!(
            "{path} is not as `dashr login` writes it{place}: it needs `keys:`, and below that an \
             indented `PROVIDER: KEY` for each. Fix it, or remove it and log in again"
        ))
    };
    let parsed =
        serde_saphyr::from_str::<Option<Credentials>>(&encoding_rs::UTF_8.decode(&bytes).0);
    let at =
        |error: serde_saphyr::Error| error.location().map(|it| format!(" (line {})", it.line()));
    match parsed.map_err(|error| damaged(at(error).unwrap_or_default()))?.unwrap_or_default() {
        Credentials { version: ..=VERSION, unknown, .. } if !unknown.is_empty() => {
            Err(damaged(String::new()))
        }
        credentials @ Credentials { version: ..=VERSION, .. } => Ok(credentials),
        _ => Err(usage(format!("{path} is from a newer dashr; upgrade this one"))),
    }
}

fn usage(message: impl Into<String>) -> Error {
    Code::Config.error(message)
}
