//! Files that go into a session, and the session as a file.

use std::io::ErrorKind;

use dashr_host::protocol::{Request, Status};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Header;
use dashr_transcript::export;

use crate::api::{Download, Json, Upload};
use crate::app::App;

/// In the session's own folder, which cells can read and cannot write.
const FOLDER: &str = "uploads";
const MAX_NAME_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    id: String,
    /// The file's name, with no folder.
    #[schemars(length(min = 1, max = 200))]
    name: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Kept {
    /// Its name, with a number in front if that was taken.
    name: String,
    /// Where a cell finds it.
    path: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Export {
    id: String,
    format: Format,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    Html,
    Md,
    Ipynb,
}

pub async fn upload(app: Arc<App>, Named { id, name }: Named, bytes: Upload) -> Result<Json<Kept>> {
    check(&name)?;
    let folder = folder(&app, &app.find(&id).await?.root).await?;
    std::fs::create_dir_all(&folder)?;
    let (file, mut draft) = tempfile::NamedTempFile::new_in(&folder)?.into_parts();
    bytes.write_to(&mut file.into()).await?;
    let (mut free, mut number) = (name.clone(), 1);
    loop {
        let path = folder.join(&free);
        match draft.persist_noclobber(&path) {
            Ok(()) => return Ok(Json(Kept { name: free, path: path.into() })),
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => draft = taken.path,
            Err(failed) => {
                return Err(Error::from(failed.error).context(format!("cannot keep {name}")));
            }
        }
        number += 1;
        free = format!("{number}-{name}");
    }
}

/// The paths of earlier uploads.
pub async fn uploaded(app: &App, root: &Header, names: &[String]) -> Result<Vec<Utf8PathBuf>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let folder = folder(app, root).await?;
    names.iter().map(|name| check(name).map(|()| folder.join(name))).collect()
}

pub async fn export(app: Arc<App>, Export { id, format }: Export, (): ()) -> Result<Download> {
    let id = app.find(&id).await?.agent.id;
    let (format, extension) = match format {
        Format::Html => (export::Format::Html, "html"),
        Format::Md => (export::Format::Markdown, "md"),
        Format::Ipynb => (export::Format::Notebook, "ipynb"),
    };
    let text = export::render(&*app.sessions, &id, format).await?;
    let plain = id.replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    Ok(Download { name: format!("dashr-{plain}.{extension}"), text })
}

async fn folder(app: &App, root: &Header) -> Result<Utf8PathBuf> {
    let own = match app.ask_if_live(root, Request::Status).await? {
        Some(Status { folder, .. }) => folder,
        None => app.sessions.view(&root.id).await?.folder().await?,
    };
    Ok(own.join(FOLDER))
}

fn check(name: &str) -> Result<()> {
    let is_plain =
        Utf8Path::new(name).file_name() == Some(name) && !name.contains(char::is_control);
    (is_plain && name.len() <= MAX_NAME_BYTES).then_some(()).ok_or_else(|| {
        Code::InvalidArgs
            .error(format!("name the file with no folder, in {MAX_NAME_BYTES} bytes at most"))
    })
}
