//! Reading and writing small files.

use std::io::{ErrorKind, Read};
use std::os::unix::fs::DirBuilderExt;

use dashr_sdk::prelude::*;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// A file's text with LF line ends, or nothing if there is no such file.
pub fn read(path: &Utf8Path) -> Result<Option<String>> {
    let unusable = |why: String| Code::Config.error(format!("{path} is not used, as {why}"));
    // A clone can put a link to a device or a pipe where a file is expected.
    match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Ok(found) if !found.is_file() => return Err(unusable("it is no plain file".into())),
        Ok(found) if found.len() > MAX_FILE_BYTES => {
            return Err(unusable("it is over 1 MiB".into()));
        }
        _ => {}
    }
    let mut bytes = Vec::new();
    let reading = std::fs::File::open(path);
    let reading = reading.and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    reading.map_err(|error| unusable(format!("it cannot be read: {error}")))?;
    let text = dashr_sdk::text::decode(&bytes).map_err(|why| unusable(why.to_string()))?;
    Ok(Some(text.replace("\r\n", "\n").replace('\r', "\n")))
}

/// A file's JSON object. A blank file is no file.
pub fn read_json(path: &Utf8Path) -> Result<Option<Value>> {
    let unusable = |why: &str| Code::Config.error(format!("{path} is not used, as {why}"));
    // An error of syntax quotes nothing of the file, which may hold secrets.
    let parse = |text: String| match text.parse() {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err(unusable("it is no JSON object; put its keys in { }")),
        Err(error) => Err(unusable(&format!(
            "it is no JSON object ({error}); correct it, and leave out comments and code fences"
        ))),
    };
    read(path)?.filter(|text| !text.trim().is_empty()).map(parse).transpose()
}

/// The items of a list as text, so that `8080` is not lost. One value counts as a list of one.
pub fn texts(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
    items.iter().filter(|item| !item.is_null()).map(text).collect()
}

/// A number or a switch, whether or not it is in quotes.
pub fn unquoted(value: &Value) -> Value {
    let parsed = value.as_str().and_then(|text| text.to_lowercase().parse().ok());
    parsed.unwrap_or_else(|| value.clone())
}

/// Replaces a file with one that only the user can read.
pub fn write_json(path: &Utf8Path, content: &impl Serialize) -> Result<()> {
    let written = || {
        let (folder, name) = (path.with_file_name(""), path.file_name().unwrap_or_default());
        // The sandbox hides a draft of this name along with the file.
        let draft = tempfile::NamedTempFile::with_prefix_in(format!("{name}."), folder)?;
        serde_json::to_writer_pretty(&draft, content)?;
        draft.as_file().sync_all()?;
        draft.persist(path).map(drop).map_err(|error| error.error)
    };
    written().map_err(|error| Code::Failed.error(format!("cannot write {path}: {error}")))
}

/// Keeps other processes from changing a folder's files until the result is dropped.
pub fn lock(folder: &Utf8Path) -> Result<std::fs::File> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = std::fs::File::open(folder)?;
    Ok(folder.lock().map(|()| folder)?)
}
