//! Finding and reading the Markdown files that people write for agents.

use std::io::Read;
use std::time::SystemTime;

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Access, Sandbox};
use dashr_sdk::text;

/// What changes when a file or a folder does.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    modified: Option<SystemTime>,
    length: u64,
}

/// The start of a file.
pub struct Text {
    /// Without a BOM, and with LF line ends.
    pub text: String,
    /// Whether the file goes on.
    pub is_cut: bool,
}

impl Stamp {
    /// The stamp of what is at a path, if anything is.
    pub fn of(path: &Utf8Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::from)
    }
}

impl From<&std::fs::Metadata> for Stamp {
    fn from(metadata: &std::fs::Metadata) -> Self {
        Self { modified: metadata.modified().ok(), length: metadata.len() }
    }
}

/// The folders from the root of the repository down to the workspace, or the workspace alone.
pub fn project_folders(workspace: &Utf8Path) -> Vec<Utf8PathBuf> {
    let depth = workspace.ancestors().position(|folder| folder.join(".git").exists());
    let mut folders: Vec<_> =
        workspace.ancestors().take(depth.unwrap_or(0) + 1).map(Utf8PathBuf::from).collect();
    folders.reverse();
    folders
}

pub fn user_home() -> Option<Utf8PathBuf> {
    std::env::home_dir().and_then(|home| Utf8PathBuf::try_from(home).ok())
}

/// The first of these spellings that is a regular file in a folder.
pub fn find(folder: &Utf8Path, spellings: &[&str]) -> Option<(Utf8PathBuf, Stamp)> {
    spellings.iter().find_map(|name| {
        let path = folder.join(name);
        let metadata = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
        Some((path, Stamp::from(&metadata)))
    })
}

/// Reads up to `limit` bytes. The sandbox is asked first, as a cloned repository could link the
/// file to the user's keys.
pub async fn read(ctx: &Context, path: &Utf8Path, limit: usize) -> Result<Text> {
    let real = match ctx.optional::<dyn Sandbox>().await? {
        Some(sandbox) => sandbox.check(path.to_owned(), Access::Read).await?,
        None => path.to_owned(),
    };
    let mut bytes = Vec::new();
    std::fs::File::open(real)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    let is_cut = bytes.len() > limit;
    let text = text::Decoder::default().decode(&bytes[..bytes.len().min(limit)], !is_cut)?;
    Ok(Text { text: text.replace("\r\n", "\n").replace('\r', "\n"), is_cut })
}
