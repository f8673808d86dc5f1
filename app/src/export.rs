//! `dashr session export`: a session and its children, in a form that needs no DASHR.

mod document;
mod html;
mod markdown;
mod notebook;

use std::process::ExitCode;

use anyhow::Context;
use camino::{Utf8Path, Utf8PathBuf};
use clap::ValueEnum;
use dashr_sdk::sessions::Sessions;

use self::document::Document;
pub use self::document::encoded;
pub use self::markdown::fence;
use crate::{host, launch, stdout};

/// The arguments of `session export`.
#[derive(clap::Args)]
pub struct Args {
    /// The session's id, or a unique prefix of it
    id: String,
    /// By default, the one that FILE's extension names, or else Markdown
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<Utf8PathBuf>,
}

/// A kind of export. Its name is also its file's extension.
#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// Markdown
    Md,
    /// One self-contained page
    Html,
    /// A Jupyter notebook
    Ipynb,
}

/// Runs the command.
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let format = args.format.or_else(|| Format::of(args.output.as_ref()?)).unwrap_or(Format::Md);
    let store = launch::store(&host::paths(None)?).await?;
    let text = render(&*store.service::<dyn Sessions>().await?, &args.id, format).await;
    store.close().await;
    match args.output {
        Some(path) => {
            std::fs::write(&path, text?).with_context(|| format!("cannot write {path}"))?
        }
        None => stdout::write(text?.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The export of the session whose id starts with `id`.
pub async fn render(
    sessions: &dyn Sessions,
    id: &str,
    format: Format,
) -> dashr_sdk::Result<String> {
    let documents = Document::tree(sessions, id).await?;
    Ok(match format {
        Format::Md => markdown::render(&documents),
        Format::Html => html::render(&documents),
        Format::Ipynb => notebook::render(&documents)?,
    })
}

/// The export as Markdown.
pub async fn markdown(sessions: &dyn Sessions, id: &str) -> dashr_sdk::Result<String> {
    render(sessions, id, Format::Md).await
}

impl Format {
    /// The format that a file's extension names.
    pub fn of(path: &Utf8Path) -> Option<Self> {
        Self::from_str(path.extension()?, true).ok()
    }
}
