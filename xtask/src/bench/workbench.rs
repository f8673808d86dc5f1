//! What many memories, many skills and a slow MCP server cost.

use std::time::Duration;

use anyhow::{Result, ensure};
use dashr_testbed::{Bed, DONE, Run, call, json, say, script};

use super::{Benchmark, Figure, Setup, gaps, median};

pub const ALL: &[Benchmark] = &[("memories", memories), ("skills", skills), ("mcp", slow_server)];

const STANDARD: [&str; 2] = ["--preset", "standard"];
const PROMPT: &str = "Why is the build of service 7 slow on the staging host?";
const LAUNCHES: usize = 7;
const SEARCHES: usize = 21;

fn memories(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, count) = (setup.bed(), setup.size(10_000));
    let empty = answer(&bed, &STANDARD).requests[0].raw.len();
    let seed = call("memory_add", json!({ "content": "A seed.", "scope": "global" }));
    bed.run([seed], &STANDARD);
    let store = bed.home.join("harness/global.jsonl");
    let mut line: serde_json::Value = serde_json::from_str(&bed.read(&store))?;
    let mut random = fastrand::Rng::with_seed(1);
    let lines = (0..count).map(|number| {
        let words: Vec<_> = (0..15).map(|_| format!("word{}", random.u32(..5_000))).collect();
        let content =
            format!("The build of service {number} on the staging host: {}", words.join(" "));
        let entry = &mut line["change"]["edits"][0]["after"];
        entry["id"] = json!(format!("g{number}"));
        (entry["title"], entry["content"]) = (json!(content[..79]), json!(content));
        format!("{line}\n")
    });
    bed.write(&store, lines.collect::<String>());

    // Every memory shares words with the query, which is the slowest case.
    let search = call("memory_search", json!({ "query": "staging build of service 0" }));
    let run = bed.run(vec![search; SEARCHES], &STANDARD);
    ensure!(run.results()[0].contains("service 0 "), "the search missed: {}", run.results()[0]);
    let name = format!("{count} memories");
    let mut figures = first_request(&bed, &name, empty);
    let step = median(gaps(&run.steps()));
    figures.push(Figure::time(format!("{name}: a step with a search"), step).at_most(20.0));
    Ok(figures)
}

fn skills(setup: &Setup) -> Result<Vec<Figure>> {
    let (bed, count) = (setup.bed(), setup.size(500));
    let empty = answer(&bed, &STANDARD).requests[0].raw.len();
    for number in 0..count {
        let description = format!("Repairs service {number}. {}", "Use it with care. ".repeat(12));
        let body = "Take the next step.\n".repeat(200);
        let text = format!("---\nname: fix-{number}\ndescription: {description}\n---\n{body}");
        bed.write(bed.home.join(format!("skills/fix-{number}/SKILL.md")), text);
    }
    let search = call("skill_search", json!({ "query": "repair service 0" }));
    let run = bed.run(vec![search; SEARCHES], &STANDARD);
    ensure!(run.results()[0].contains("\"fix-0\""), "the search missed: {}", run.results()[0]);
    let name = format!("{count} skills");
    let mut figures = first_request(&bed, &name, empty);
    figures.push(Figure::time(format!("{name}: a step with a search"), median(gaps(&run.steps()))));
    Ok(figures)
}

fn slow_server(setup: &Setup) -> Result<Vec<Figure>> {
    let bed = setup.bed();
    let row =
        |id| json!({ "id": id, "plugin": "mcp", "config": { "command": "sleep", "args": [60] } });
    let preset =
        json!({ "extends": "standard", "plugins": [row("one"), row("two"), row("three")] });
    bed.write("slow.yml", preset.to_string());
    let run = answer(&bed, &["--preset", "./slow.yml"]);
    ensure!(run.requests[0].raw.contains("`three` is still starting"), "no server was started");
    Ok(vec![
        Figure::time("3 silent MCP servers: to the first request", start(&run)).at_most(2_000.0),
    ])
}

/// How much the first request has grown from `empty` bytes, and how soon it is sent.
fn first_request(bed: &Bed, name: &str, empty: usize) -> Vec<Figure> {
    let runs: Vec<_> = (0..LAUNCHES).map(|_| answer(bed, &STANDARD)).collect();
    let added = runs[0].requests[0].raw.len() - empty;
    vec![
        Figure::new(format!("{name}: added to a request"), added as f64, "B").at_most(4096.0),
        Figure::time(format!("{name}: to the first request"), median(runs.iter().map(start))),
    ]
}

fn answer(bed: &Bed, flags: &[&str]) -> Run {
    bed.start_with(PROMPT, script([say(DONE)]), flags).wait().exits(0)
}

fn start(run: &Run) -> Duration {
    run.requests[0].arrived - run.started
}
