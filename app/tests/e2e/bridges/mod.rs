//! Bridges to other agents: their logs come in, and our kernel goes out.

mod damaged_logs;
mod import;
mod mcp_server;

use dashr_testbed::{Bed, Run};

const TOOLS_LOG: &str = include_str!("samples/tools.jsonl");
const CODE_LOG: &str = include_str!("samples/code.jsonl");

/// Imports a file with these bytes, and checks that it is left as it was.
fn import(bed: &Bed, log: impl AsRef<[u8]>) -> Run {
    let path = bed.write("log", &log);
    let run = bed.dashr(&["session", "import", "log"]);
    assert!(std::fs::read(path).unwrap() == log.as_ref(), "the source was changed");
    run
}

/// Imports a log that must be sound, and returns the new id.
#[track_caller]
fn imported(bed: &Bed, log: impl AsRef<[u8]>) -> String {
    import(bed, log).exits(0).stdout.trim().to_owned()
}

fn show(bed: &Bed, id: &str) -> String {
    bed.dashr(&["session", "show", id]).exits(0).stdout
}

/// Every folder in the store, whether or not it holds a whole session.
fn folders(bed: &Bed) -> usize {
    std::fs::read_dir(bed.home.join("sessions")).map_or(0, Iterator::count)
}

/// A log as dsh compresses it: a frame with a checksum for each batch of lines.
fn frames(log: &str) -> Vec<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(1).unwrap();
    compressor.include_checksum(true).unwrap();
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let batches = std::iter::once(&lines[..1]).chain(lines[1..].chunks(4));
    batches.map(|batch| compressor.compress(batch.concat().as_bytes()).unwrap()).collect()
}
