//! Instructions, skills, the harness, planning, the web and MCP.

mod conventions;
mod copies;
mod desk;
mod harness;
mod instructions;
pub mod mcp;
mod parity;
mod planning;
mod published_servers;
mod refine;
mod skills;
mod web;

use dashr_testbed::{Bed, Reply, Run, Value};

/// The preset with every tool flat, which starts no kernel.
const STANDARD: [&str; 2] = ["--preset", "standard"];

/// Runs replies in the `standard` preset.
#[track_caller]
fn flat(bed: &Bed, replies: impl IntoIterator<Item = Reply>, flags: &[&str]) -> Run {
    bed.run(replies, &[&STANDARD, flags].concat())
}

/// The value in the result of a direct call.
#[track_caller]
fn value(result: &str) -> Value {
    serde_json::from_str(result).unwrap_or_else(|_| panic!("the result is no value: {result}"))
}

/// What a new session is told before its first reply.
#[track_caller]
fn first_conversation(bed: &Bed) -> String {
    flat(bed, [], &[]).steps()[0].conversation()
}
