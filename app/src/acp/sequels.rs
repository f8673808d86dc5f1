//! Which stored session an editor's id stands for, once a command has led from it to another.
//!
//! Without this, an editor that loads its session again would get back what was rewound.

use std::fs;

use dashr_sdk::prelude::*;

#[derive(Serialize, Deserialize)]
struct Sequel {
    version: u32,
    session: String,
}

pub fn get(home: &Utf8Path, id: &str) -> Option<String> {
    let sequel: Sequel = serde_json::from_slice(&fs::read(file(home, id)?).ok()?).ok()?;
    Some(sequel.session)
}

pub fn set(home: &Utf8Path, id: &str, session: &str) -> Result<()> {
    let Some(path) = file(home, id) else { return Ok(()) };
    let (draft, sequel) = (format!("{path}.new"), Sequel { version: 1, session: session.into() });
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(&draft, serde_json::to_vec(&sequel)?)?;
    Ok(fs::rename(draft, path)?)
}

pub fn forget(home: &Utf8Path, id: &str) {
    drop(file(home, id).map(fs::remove_file));
}

/// The id comes from the editor.
fn file(home: &Utf8Path, id: &str) -> Option<Utf8PathBuf> {
    let is_name = !id.is_empty() && id.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
    is_name.then(|| home.join(format!("editors/{id}.json")))
}
