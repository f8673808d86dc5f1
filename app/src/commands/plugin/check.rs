//! `dashr plugin check`.

use std::process::ExitCode;

use anyhow::Result;
use camino::Utf8PathBuf;
use dashr_distro::check::{Candidate, Outcome, Verdict};
use dashr_sdk::host::Paths;

use crate::{diagnostics, stdout};

pub async fn run(
    paths: &Paths,
    candidate: &Candidate,
    cores: &[Utf8PathBuf],
    as_json: bool,
) -> Result<ExitCode> {
    let mut verdicts = if cores.is_empty() { candidate.check(paths).await? } else { Vec::new() };
    for core in cores {
        verdicts.extend(candidate.check_in(core).await);
    }
    if as_json {
        stdout::json(&verdicts)?;
    } else {
        verdicts
            .iter()
            .try_for_each(|verdict| stdout::line(describe(verdict, !cores.is_empty())))?;
    }
    // The report may be going to a file, and an exit that is not 0 has its cause on stderr.
    if let Some(first) = verdicts.iter().find(|verdict| verdict.outcome != Outcome::Pass) {
        let cause = first.reason.as_deref().and_then(|it| it.lines().next()).unwrap_or_default();
        diagnostics::line(format_args!("error: {} did not pass: {cause}", first.name));
    }
    let has = |outcome| verdicts.iter().any(|verdict| verdict.outcome == outcome);
    Ok(if has(Outcome::Fail) {
        diagnostics::FAILED.into()
    } else if has(Outcome::Refused) || has(Outcome::NotRun) {
        diagnostics::USAGE.into()
    } else {
        ExitCode::SUCCESS
    })
}

fn describe(verdict: &Verdict, names_core: bool) -> String {
    let outcome = match verdict.outcome {
        Outcome::Pass => "pass",
        Outcome::Fail => "FAIL",
        Outcome::Refused => "REFUSED",
        Outcome::NotRun => "NOT RUN",
    };
    let core = if names_core { format!(" in {}", verdict.core) } else { String::new() };
    let mut lines = vec![format!("{outcome}: {}{core}", verdict.name)];
    lines.extend(
        (!verdict.passed.is_empty()).then(|| format!("  ok: {}", verdict.passed.join(", "))),
    );
    lines.extend(verdict.reason.iter().flat_map(|it| it.lines()).map(|line| format!("  {line}")));
    lines.extend(verdict.notes.iter().map(|note| format!("  {note}")));
    lines.join("\n")
}
