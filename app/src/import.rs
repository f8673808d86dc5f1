//! `dashr session import`: a log of dsh becomes a session.
//!
//! [`rows`] reads the file, and [`events`] turns each row into what our own loop would have logged.

mod error;
mod events;
mod messages;
mod rows;

use std::process::ExitCode;

use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Import, Logged, Sessions};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use self::error::ImportError;
use self::events::Translator;
use self::messages::Pictures;
use self::rows::Rows;
use crate::run::Signals;
use crate::{diagnostics, launch, stdout};

/// How much of the log is in memory at a time.
const BATCH_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A session.jsonl or session.jsonl.zstd from under ~/.dsh/sessions
    file: Utf8PathBuf,
}

struct Source {
    rows: Rows,
    translator: Translator,
    is_done: bool,
}

pub async fn run(Args { file }: Args) -> anyhow::Result<ExitCode> {
    let in_file = |error: Error| error.context(format!("cannot import {file}"));
    let (rows, header) = Rows::open(&file).map_err(|error| in_file(error.into()))?;
    let paths = dashr_host::paths(None)?;
    let cwd = header.cwd.filter(|cwd| cwd.is_absolute()).unwrap_or(paths.workspace.clone());
    let translator = Translator::new(cwd.clone(), header.created_at, Pictures::beside(&file));
    let source = Arc::new(Mutex::new(Source { rows, translator, is_done: false }));

    // The store removes what it has written when it gets an error, so a signal becomes one.
    let (mut signals, stop) = (Signals::listen()?, Cancel::new());
    let more =
        Callback::with((source.clone(), stop.clone()), |(source, stop), folder| async move {
            stop.run(spawn_blocking(move || source.lock().more(folder))).await??
        });
    let signal = tokio::spawn(async move {
        let _stop = stop.guard();
        signals.next().await
    });
    let store = launch::store(&paths).await?;
    let past = Import::new(cwd, header.created_at, more);
    let imported = async { store.service::<dyn Sessions>().await?.import(past).await }.await;
    store.close().await;
    let id = match imported {
        Err(error) if error.code == Code::Cancelled => return Ok((128 + signal.await?).into()),
        imported => imported.map_err(in_file)?,
    };
    source.lock().warn_of_losses();
    stdout::line(id)?;
    Ok(ExitCode::SUCCESS)
}

impl Source {
    fn more(&mut self, folder: Utf8PathBuf) -> Result<Vec<Logged>> {
        let enough = self.rows.bytes + BATCH_BYTES;
        while !self.is_done && (self.translator.ready.is_empty() || self.rows.bytes < enough) {
            match self.rows.read()? {
                Some(row) => self.translator.add(row, &folder).map_err(|error| {
                    ImportError::Damaged { line: self.rows.line, cause: error.message }
                })?,
                None => {
                    self.is_done = true;
                    self.translator.finish()?;
                }
            }
        }
        Ok(std::mem::take(&mut self.translator.ready))
    }

    fn warn_of_losses(&self) {
        if self.rows.is_cut {
            diagnostics::line(format_args!(
                "warning: the log is cut short after line {}; everything up to there is imported",
                self.rows.line
            ));
        }
        let missing = self.translator.pictures.missing;
        if missing > 0 {
            diagnostics::line(format_args!(
                "warning: {missing} of its pictures could not be copied; set DSH_HOME to dsh's \
                 folder and import it again to get them"
            ));
        }
    }
}
