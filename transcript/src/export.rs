//! A session and its children, in a form that needs no DASHR.

mod document;
mod html;
mod markdown;
mod notebook;

use camino::Utf8Path;
use dashr_sdk::Result;
use dashr_sdk::sessions::Sessions;

use self::document::Document;
pub use self::document::{encoded, missing};
pub use self::markdown::fence;

#[derive(Clone, Copy)]
pub enum Format {
    Markdown,
    Html,
    Notebook,
}

/// The export of the session whose id starts with `id`.
pub async fn render(sessions: &dyn Sessions, id: &str, format: Format) -> Result<String> {
    let documents = Document::tree(sessions, id).await?;
    Ok(match format {
        Format::Markdown => markdown::render(&documents),
        Format::Html => html::render(&documents),
        Format::Notebook => notebook::render(&documents)?,
    })
}

impl Format {
    /// The format that a file's extension names.
    pub fn of(path: &Utf8Path) -> Option<Self> {
        match path.extension()?.to_lowercase().as_str() {
            "md" => Some(Self::Markdown),
            "html" => Some(Self::Html),
            "ipynb" => Some(Self::Notebook),
            _ => None,
        }
    }
}
