//! `dashr session search`: the original messages that hold a text, compacted or not.

use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::Result;
use dashr_host::stored::{self, Found};
use dashr_sdk::prelude::json;

use crate::{diagnostics, stdout};

#[derive(clap::Args)]
pub struct Args {
    /// What to find. Letter case and the kind of white space do not matter
    text: String,
    /// Only this session and its children; a unique prefix will do
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Print each whole message as a line of JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(Args { text, session, json }: Args) -> Result<ExitCode> {
    let (mut has_found, mut printed) = (false, Ok(()));
    let print = |Found { session, seq, kind, text, excerpt }| {
        has_found = true;
        printed = match json {
            true => {
                stdout::json(&json!({"session": session, "seq": seq, "kind": kind, "text": text}))
            }
            false => stdout::line(format_args!("{session}  seq {seq:<5} {kind:<7}  {excerpt}")),
        };
        if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let search = async |sessions: dashr_sdk::Handle<_>| {
        stored::search(&*sessions, &text, session, print).await
    };
    let faults = stored::with_sessions(&dashr_host::paths(None)?, None, search).await?;
    printed?;
    faults.iter().for_each(diagnostics::line);
    if !has_found {
        diagnostics::line("no message holds that text");
    }
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
