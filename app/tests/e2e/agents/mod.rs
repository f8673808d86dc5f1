//! The launcher, the loop, sessions and subagents.

mod children;
mod eval;
mod family;
mod launcher;
mod programs;
mod prompt;
mod queries;
mod sessions;
mod turns;

use dashr_testbed::{Reply, Value, call, json};

/// The flags of a run that needs no kernel.
const FLAT: &[&str] = &["--preset", "standard"];

fn flat<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [FLAT, more].concat()
}

fn bash(command: &str) -> Reply {
    call("bash", json!({ "command": command }))
}

/// A direct call that starts a child and waits for it.
fn ask(prompt: &str) -> Reply {
    call("subagent", json!({ "prompt": prompt, "run_in_background": false }))
}

fn types(log: &[Value]) -> Vec<&str> {
    log.iter().map(|event| event["type"].as_str().unwrap()).collect()
}
