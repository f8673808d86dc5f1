//! A setup brought from another agent: trust, rules, hooks, agent files and MCP servers.

mod agents;
mod approvals;
mod hiding;
mod hooks;
mod hosts;
mod rules;
mod servers;
mod slips;
mod trust;

use dashr_testbed::{Bed, Reply, Run, Value, call, json};

const FLAT: [&str; 2] = ["--preset", "standard"];
const TRUSTED: &str = "--trust-workspace";

#[track_caller]
fn flat(bed: &Bed, replies: impl IntoIterator<Item = Reply>, flags: &[&str]) -> Run {
    bed.run(replies, &[&FLAT, flags].concat())
}

fn bash(command: &str) -> Reply {
    call("bash", json!({ "command": command }))
}

fn write(path: &str, content: &str) -> Reply {
    call("write", json!({ "file_path": path, "content": content }))
}

fn project_settings(bed: &Bed, settings: Value) {
    bed.write(".claude/settings.json", settings.to_string());
}

fn user_settings(bed: &Bed, settings: Value) {
    bed.write("../user/.claude/settings.json", settings.to_string());
}

/// One hook, as an event's list.
fn on(matcher: &str, command: &str) -> Value {
    json!([{ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] }])
}

/// The lines of a file in the workspace, which then starts afresh.
fn taken(bed: &Bed, file: &str) -> Vec<String> {
    let text = std::fs::read_to_string(bed.work.join(file)).unwrap_or_default();
    drop(std::fs::remove_file(bed.work.join(file)));
    text.lines().map(String::from).collect()
}

#[track_caller]
fn prepare(bed: &Bed, script: &str) -> String {
    bed.spawn(bed.program("bash").args(["-ec", script])).wait().exits(0).stdout
}
