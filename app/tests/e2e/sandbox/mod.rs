//! The sandbox, the file and shell tools, keys, `doctor` and checkpoints.

mod checkpoints;
mod files;
mod keys;
mod macos;
mod policy;
mod processes;
mod saving;
mod search;
mod shell;
mod toolchains;
mod view;

use dashr_testbed::{Bed, Reply, Value, call, json};

/// The result of each direct call, in the preset that needs no kernel.
#[track_caller]
fn flat(bed: &Bed, calls: impl IntoIterator<Item = Reply>, flags: &[&str]) -> Vec<String> {
    bed.run(calls, &[&["--preset", "standard"], flags].concat()).results()
}

fn bash(command: &str) -> Reply {
    call("bash", json!({ "command": command }))
}

/// What a command prints in the sandbox.
#[track_caller]
fn sandboxed(bed: &Bed, command: &str, flags: &[&str]) -> String {
    flat(bed, [bash(command)], flags).remove(0)
}

fn read(path: impl Into<Value>) -> Reply {
    call("read", json!({ "file_path": path.into() }))
}

fn write(path: impl Into<Value>, content: &str) -> Reply {
    call("write", json!({ "file_path": path.into(), "content": content }))
}

/// Runs a script outside the sandbox, and returns what it prints.
#[track_caller]
pub fn prepare(bed: &Bed, script: &str) -> String {
    bed.spawn(bed.program("bash").args(["-ec", script])).wait().exits(0).stdout
}

pub const NEW_REPOSITORY: &str =
    "git init -q .; git config user.name T; git config user.email t@example.com";
const NO_VIEW: [&str; 2] = ["--set", "sandbox.private_view=false"];

/// The version of Landlock that this system has.
fn landlock_abi(bed: &Bed) -> u32 {
    let report = bed.dashr(&["doctor", "--preset", "minimal"]).stdout;
    let rest = report.split("Landlock ABI ").nth(1).expect("these tests need Landlock");
    rest.split(':').next().unwrap().parse().unwrap()
}
