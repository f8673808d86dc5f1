//! Real kernels: cells, tools as functions, interrupts, snapshots, forks and the environment.

mod cells;
mod children;
mod chunks;
mod edits;
mod environment;
mod frames;
mod functions;
mod interrupts;
mod patches;
pub mod person;
mod project;
mod results;
mod rewinding;
mod snapshots;
mod unsaved;

use std::path::{Path, PathBuf};

use dashr_testbed::{Bed, Reply, Request, Value, call, eventually, json};

const RESET: &str = "<ipython_kernel_reset>";

/// Runs each case's cell in one kernel, and compares its whole result.
#[track_caller]
fn check(bed: &Bed, cases: &[(&str, &str)]) {
    let sources: Vec<_> = cases.iter().map(|(source, _)| *source).collect();
    let results = bed.cells(&sources, &[]);
    assert_eq!(results.len(), cases.len());
    for ((source, expected), result) in cases.iter().zip(results) {
        assert_eq!(result, *expected, "the result of:\n{source}");
    }
}

/// Makes a virtual environment with no packages, and returns its `site-packages`.
fn venv(bed: &Bed, python: &str, folder: impl AsRef<Path>) -> PathBuf {
    let folder = bed.work.join(folder);
    bed.spawn(bed.program(python).args(["-m", "venv", "--without-pip"]).arg(&folder))
        .wait()
        .exits(0);
    let version = folder.join("lib").read_dir().unwrap().next().unwrap().unwrap();
    version.path().join("site-packages")
}

/// The default Python, and those that `DASHR_TEST_PYTHONS` lists with colons between.
fn pythons() -> Vec<String> {
    let more = std::env::var("DASHR_TEST_PYTHONS").unwrap_or_default();
    ["python3"].into_iter().chain(more.split_terminator(':')).map(str::to_owned).collect()
}

fn timed(source: &str, seconds: f64) -> Reply {
    call("ipython", json!({ "cell": source, "timeout": seconds }))
}

fn manifest_path(bed: &Bed, session: &str) -> PathBuf {
    bed.session_dir(session).join("kernel/manifest.json")
}

fn manifest(bed: &Bed, session: &str) -> Value {
    serde_json::from_str(&bed.read(manifest_path(bed, session))).unwrap()
}

/// Holds a reply back until the asking agent's snapshot names a variable.
fn once_saved(bed: &Bed, name: &str, reply: Reply) -> Reply {
    let (sessions, name) = (bed.home.join("sessions"), format!(r#""name":"{name}""#));
    Reply::from_fn(move |request: &Request| {
        let path = sessions.join(request.session()).join("kernel/manifest.json");
        eventually("a snapshot", || {
            std::fs::read_to_string(&path).is_ok_and(|it| it.contains(&name))
        });
        reply.clone()
    })
}
