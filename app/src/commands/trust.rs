//! `dashr trust`.

use std::io::IsTerminal;
use std::process::ExitCode;

use dashr_conventions::trust::Stored;
use dashr_host::setup;

use crate::{diagnostics, stdout};

#[derive(clap::Args)]
pub struct Args {
    /// Trust nothing here any more, and forget what you have allowed "always"
    #[arg(long)]
    revoke: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let survey = setup::survey(&dashr_host::paths(None)?);
    let project = survey.places.top();
    if args.revoke {
        Stored::change(&survey.places, |stored| *stored = Stored::default())?;
        diagnostics::line(format_args!("Nothing in {project} is trusted now."));
        return Ok(ExitCode::SUCCESS);
    }
    survey.unused.iter().for_each(|text| diagnostics::line(format_args!("warning: {text}")));
    let items = survey.untrusted(&Stored::read(&survey.places).trust);
    if items.is_empty() {
        let why = if survey.items.is_empty() { "needs trust" } else { "is still to be trusted" };
        diagnostics::line(format_args!("Nothing in {project} {why}."));
        return Ok(ExitCode::SUCCESS);
    }
    stdout::line(survey.describe(&items))?;
    let question = "\nHooks and servers run as you, outside the sandbox. Trust all of this?";
    if std::io::stdin().is_terminal() && !diagnostics::confirm(question)? {
        diagnostics::line("Nothing more is trusted.");
        return Ok(diagnostics::FAILED.into());
    }
    setup::trust(&survey, &items)?;
    diagnostics::line("That is trusted, until it changes. `dashr trust --revoke` takes it back.");
    Ok(ExitCode::SUCCESS)
}
