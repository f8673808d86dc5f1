//! `cargo xtask compat`: every row of `compat-matrix/matrix.yml`, checked by every core.

mod builds;
mod dsh;
mod matrix;
mod report;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub use builds::{build_libraries, library_of};
pub use matrix::plugins_without_a_row;

use crate::project;
use builds::Core;
use matrix::{Matrix, Row, Subject};

#[derive(clap::Args)]
pub struct Args {
    /// Only the rows whose names hold one of these
    filters: Vec<String>,
    /// Take this binary as the working tree's, instead of building one
    #[arg(long, value_name = "PATH")]
    dashr: Option<PathBuf>,
    /// One more core: a dashr binary; repeatable
    #[arg(long, value_name = "PATH")]
    core: Vec<PathBuf>,
    /// Leave out a core of matrix.yml; repeatable
    #[arg(long, value_name = "NAME")]
    without: Vec<String>,
    /// Fail if a core's commit is missing, or a package cannot be had
    #[arg(long)]
    strict: bool,
    /// Also run the rows that are cloned from GitHub
    #[arg(long)]
    github: bool,
    /// Run dsh's plugins on this release, instead of those of matrix.yml; repeatable
    #[arg(long, value_name = "VERSION")]
    dsh: Vec<String>,
    /// Where to write matrix.json, matrix.md and junit.xml [default: target/compat/report]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Outcome {
    #[default]
    Pass,
    Fail,
    Refused,
    NotRun,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cell {
    row: String,
    core: String,
    outcome: Outcome,
    reason: Option<String>,
    /// What matrix.yml says of a row that does not work in this core.
    incompatible: Option<String>,
    is_expected: bool,
    seconds: f64,
}

/// A row, with what `plugin check` is given for it.
struct Line<'a> {
    name: String,
    row: &'a Row,
    argument: PathBuf,
}

/// What `plugin check --json` says of one plugin.
#[derive(Default, Deserialize)]
struct Verdict {
    name: String,
    outcome: Outcome,
    reason: Option<String>,
    #[serde(default)]
    notes: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let (matrix, started) = (Matrix::read()?, Instant::now());
    let cores = builds::cores(&matrix, &args)?;
    let is_wanted =
        |name: &str| args.filters.is_empty() || args.filters.iter().any(|it| name.contains(it));
    let lines = lines(&matrix, &cores, is_wanted)?;
    let packages: Vec<_> = matrix.dsh.rows.iter().filter(|row| is_wanted(&row.name())).collect();
    ensure!(lines.len() + packages.len() > 0, "no row's name holds any of {:?}", args.filters);
    let jobs: Vec<_> =
        lines.iter().flat_map(|line| cores.iter().map(move |core| (line, core))).collect();
    let cells = in_parallel(&jobs, |(line, core)| check(line, core, &args));

    let report =
        report::Report { cores: cores.iter().map(|core| core.name.clone()).collect(), cells };
    let out = args.out.clone().unwrap_or(builds::folder().join("report"));
    publish(&report, &out, started)?;

    let started = Instant::now();
    let releases = if args.dsh.is_empty() { &matrix.dsh.releases } else { &args.dsh };
    let dsh = dsh::report(releases, &packages, &cores, args.strict)?;
    publish(&dsh, &out.join("dsh"), started)?;
    ensure!(
        report.cells.iter().chain(&dsh.cells).all(|cell| cell.is_expected),
        "some cells are not as matrix.yml expects"
    );
    Ok(())
}

fn publish(report: &report::Report, out: &Path, started: Instant) -> Result<()> {
    report.write(out)?;
    if !report.cells.is_empty() {
        let (summary, elapsed) = (report.summary(), started.elapsed());
        println!("{}", report.table());
        println!("{summary} in {elapsed:.0?}. The reports are in {}", out.display());
    }
    Ok(())
}

/// Each crate is built against the working tree. Those that should work are also taken as each
/// released core built them, so that an old library meets a new core as well as the other way round.
fn lines<'a>(
    matrix: &'a Matrix,
    cores: &[Core],
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Line<'a>>> {
    let is_built = |row: &Row| matches!(row.subject, Subject::Crate(_)) && is_wanted(&row.name());
    let own = match matrix.rows.iter().any(is_built) {
        true => build_libraries(project::root(), &[])?,
        false => builds::Libraries::new(),
    };
    let mut lines = Vec::new();
    for row in &matrix.rows {
        if is_wanted(&row.name()) {
            let argument = match &row.subject {
                Subject::Plugin(name) | Subject::Preset(name) => name.into(),
                Subject::Crate(folder) => library_of(&own, folder)?,
                Subject::Folder(folder) => project::root().join("compat-matrix").join(folder),
                Subject::Library(package) => builds::own_library(package)?,
                Subject::Npm(_) => row.name().into(),
            };
            lines.push(Line { name: row.name(), row, argument });
        }
        for (core, libraries) in cores.iter().map(|core| (&core.name, &core.libraries)) {
            if let Some(Ok(argument)) =
                row.working_crate().map(|folder| library_of(libraries, folder))
            {
                lines.push(Line { name: format!("{} built by {core}", row.name()), row, argument });
            }
        }
    }
    lines.retain(|line| is_wanted(&line.name));
    Ok(lines)
}

fn check(line: &Line, core: &Core, args: &Args) -> Cell {
    let started = Instant::now();
    let is_left_out = line.row.on_github && !args.github;
    let left_out = Err("it is cloned from GitHub, which takes --github".to_owned());
    let Verdict { outcome, reason, .. } = match if is_left_out { &left_out } else { &core.binary } {
        Ok(binary) => ask(binary, &line.argument).unwrap_or_else(|error| Verdict {
            outcome: Outcome::Fail,
            reason: Some(format!("the core gave no verdict: {error}")),
            ..Verdict::default()
        }),
        Err(why) => {
            Verdict { outcome: Outcome::NotRun, reason: Some(why.clone()), ..Verdict::default() }
        }
    };
    let incompatible = line.row.incompatible.get(&core.name).cloned();
    // Another core may be older than a bundled plugin, and a shallow clone may lack the core.
    let may_be_missing = core.name != builds::WORKING_TREE || line.row.on_github && !args.strict;
    let is_excused = is_left_out || outcome == Outcome::NotRun && may_be_missing;
    let is_expected = is_excused || line.row.expects(outcome, reason.as_deref(), &core.name);
    let seconds = started.elapsed().as_secs_f64();
    Cell {
        row: line.name.clone(),
        core: core.name.clone(),
        outcome,
        reason,
        incompatible,
        is_expected,
        seconds,
    }
}

/// The worst verdict on the plugins of one source, in a home that has nothing of the person's.
fn ask(binary: &Path, argument: &Path) -> Result<Verdict> {
    let home = tempfile::tempdir()?;
    let cache = std::env::var_os("DASHR_CACHE")
        .map_or(project::target().join("debug/test-cache"), PathBuf::from);
    let mut check = Command::new(binary);
    check.args(["plugin", "check", "--json"]).arg(argument).current_dir(&home).stdin(Stdio::null());
    let output =
        check.env("DASHR_HOME", home.path().join("home")).env("DASHR_CACHE", cache).output()?;
    let mut verdicts: Vec<Verdict> = serde_json::from_slice(&output.stdout).unwrap_or_default();
    ensure!(
        !verdicts.is_empty(),
        "{}, {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let worst = verdicts.iter().position(|verdict| verdict.outcome != Outcome::Pass);
    let (is_one, mut verdict) = (verdicts.len() == 1, verdicts.swap_remove(worst.unwrap_or(0)));
    if !is_one {
        verdict.reason = verdict.reason.map(|reason| format!("{}: {reason}", verdict.name));
    }
    Ok(verdict)
}

/// The results are in the order of the jobs.
fn in_parallel<J: Sync, R: Send>(jobs: &[J], work: impl Fn(&J) -> R + Sync) -> Vec<R> {
    let (next, results) = (AtomicUsize::new(0), parking_lot::Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for index in claims.take_while(|index| *index < jobs.len()) {
                    let result = work(&jobs[index]);
                    results.lock().push((index, result));
                }
            });
        }
    });
    let mut results = results.into_inner();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
