//! Children on a copy of the workspace.

mod attempts;
mod isolation;
mod merging;

use dashr_testbed::{Bed, DONE, Run, cell, say, team};

/// Starts the child `kid` and waits for it.
const BRANCH: &str = "kid = await rlm('fork', 'ROLE=kid', isolate=True, run_in_background=False)";
const MERGE: &str = "await agent_merge(kid['subagentId'])";
const COMMIT: &str = "git -c user.name=T -c user.email=t@example.invalid commit -qm";

/// What a shell script prints in the workspace.
#[track_caller]
fn sh(bed: &Bed, script: &str) -> String {
    bed.spawn(bed.program("bash").args(["-ec", script])).wait().exits(0).stdout
}

fn make_repository(bed: &Bed) {
    sh(bed, &format!("git init -q; git add -A; {COMMIT} Start"));
}

/// Runs the root's cells and the child's.
#[track_caller]
fn play(bed: &Bed, root: &[&str], kid: &[&str], flags: &[&str]) -> Run {
    let role = |cells: &[&str]| cells.iter().map(|it| cell(it)).chain([say(DONE)]).collect();
    bed.start(team([("root", role(root)), ("kid", role(kid))]), flags).wait().exits(0)
}

fn kids_results(run: &Run) -> Vec<String> {
    run.results_of(&format!("{}.1", run.session()))
}
