//! `dashr session export`.

use std::process::ExitCode;

use anyhow::Context;
use camino::Utf8PathBuf;
use clap::ValueEnum;
use dashr_sdk::sessions::Sessions;
use dashr_transcript::export;

use crate::{launch, stdout};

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

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Markdown
    Md,
    /// One self-contained page
    Html,
    /// A Jupyter notebook
    Ipynb,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let format = match args.format {
        Some(Format::Md) => Some(export::Format::Markdown),
        Some(Format::Html) => Some(export::Format::Html),
        Some(Format::Ipynb) => Some(export::Format::Notebook),
        None => args.output.as_deref().and_then(export::Format::of),
    };
    let format = format.unwrap_or(export::Format::Markdown);
    let store = launch::store(&dashr_host::paths(None)?).await?;
    let text = export::render(&*store.service::<dyn Sessions>().await?, &args.id, format).await;
    store.close().await;
    match args.output {
        Some(path) => {
            std::fs::write(&path, text?).with_context(|| format!("cannot write {path}"))?
        }
        None => stdout::write(text?.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}
