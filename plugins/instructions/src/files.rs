//! Finding and reading the Markdown files that people write for agents.

use std::io::Read;
use std::time::SystemTime;

use dashr_conventions::{Variables, substitute};
pub use dashr_conventions::{project_folders, user_home};
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Access, Sandbox};
use dashr_sdk::text;

const MAX_FILE_BYTES: usize = 1 << 20;

/// Files and folders of one kind, nearest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    pub roots: Vec<Utf8PathBuf>,
    /// What goes before the name of each thing in them, such as a pack's `NAME:`.
    pub prefix: String,
    pub variables: Variables,
}

impl Source {
    pub fn of(roots: Vec<Utf8PathBuf>) -> Self {
        Self { roots, ..Self::default() }
    }

    /// The whole of one of its files, with its variables replaced.
    pub async fn read(&self, ctx: &Context, path: &Utf8Path) -> Result<String> {
        match read(ctx, path, MAX_FILE_BYTES).await? {
            Text { is_cut: true, .. } => {
                Err(Code::TooLarge.error("it is over 1 MiB; move the bulk to other files"))
            }
            Text { text, .. } => Ok(substitute(&text, &self.variables)),
        }
    }
}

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
