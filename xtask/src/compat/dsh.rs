//! The table of dsh's plugins: each in the working tree's sidecar, on each release of dsh.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use dashr_testbed::Bed;

use super::builds::{Core, WORKING_TREE};
use super::matrix::Row;
use super::report::Report;
use super::{Cell, Outcome, Verdict, in_parallel};

pub(super) fn report(
    releases: &[String],
    rows: &[&Row],
    cores: &[Core],
    is_strict: bool,
) -> Result<Report> {
    let own = cores.iter().find(|core| core.name == WORKING_TREE);
    let binary = own.and_then(|core| core.binary.as_ref().ok()).context("there is no binary")?;
    let jobs: Vec<_> =
        rows.iter().flat_map(|row| releases.iter().map(move |release| (*row, release))).collect();
    let cells = in_parallel(&jobs, |(row, release)| check(binary, row, release, is_strict));
    Ok(Report { cores: releases.to_vec(), cells })
}

fn check(binary: &Path, row: &Row, release: &str, is_strict: bool) -> Cell {
    let (started, bed) = (Instant::now(), Bed::new(binary).with_npm());
    let mut check = bed.command(&["plugin", "check", "--json", "--dsh", release, &row.name()]);
    let run = bed.spawn(&mut check).wait_for_ever();
    let (outcome, reason) = match serde_json::from_str::<[Verdict; 1]>(&run.stdout) {
        Ok([Verdict { outcome, reason, notes, .. }]) => (
            outcome,
            reason.map(|reason| format!("{reason}. {}", notes.join(" ")).trim_end().into()),
        ),
        Err(_) => (Outcome::Fail, Some(format!("there was no verdict: {}", run.stderr))),
    };
    Cell {
        row: row.name(),
        core: release.into(),
        outcome,
        is_expected: outcome == Outcome::NotRun && !is_strict
            || row.expects(outcome, reason.as_deref(), release),
        reason,
        incompatible: row.incompatible.get(release).cloned(),
        seconds: started.elapsed().as_secs_f64(),
    }
}
