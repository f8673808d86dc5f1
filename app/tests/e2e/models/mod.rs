//! Providers, retries, compaction and recall.

mod compaction;
mod llama;
mod providers;
mod recall;
mod scripted;

use dashr_testbed::{Bed, Reply, Request, Scenario, call, json, say, team};

const SUMMARY: &str = "Several files were read.";

/// Flat tools, so that no test waits for Python, and a trigger about five pages above the prompt.
const SMALL: [&str; 6] = [
    "--preset=standard",
    "--set=tools.mask=[bash, write, edit, glob, grep]",
    "--set=compaction.recency_window_tokens=10000",
    "--set=compaction.retain_tokens=1500",
    "--set=retry.first_delay_ms=1",
    "--set=retry.max_retries=1",
];

/// Writes a file of about 1,000 tokens, too few to be pruned, and returns the call that reads it.
fn page(bed: &Bed, number: usize) -> Reply {
    read(bed, &format!("page-{number}.txt"), &format!("mark-{number}; {}", "lorem ".repeat(660)))
}

fn read(bed: &Bed, name: &str, text: &str) -> Reply {
    bed.write(name, text);
    call("read", json!({ "file_path": name }))
}

/// These steps and then an answer, with one reply to every request for a summary.
fn summarising(steps: impl IntoIterator<Item = Reply>, summary: Reply) -> Scenario {
    let steps = steps.into_iter().chain([say("Done.")]).collect();
    team([("root", steps), ("compaction", vec![summary])])
}

fn summaries(requests: &[std::sync::Arc<Request>]) -> Vec<&Request> {
    requests.iter().map(|it| &**it).filter(|it| it.purpose() == "compaction").collect()
}
