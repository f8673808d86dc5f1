//! Providers, their facts, prices and keys, retries, compaction and recall.

mod catalogue;
mod compaction;
mod doctor;
mod litellm;
mod local_servers;
mod money;
mod providers;
mod recall;
mod scripted;
mod secrets;
mod servers;
mod sign_in;
mod vendors;

use dashr_testbed::{
    Bed, Reply, Request, Run, Scenario, Value, call, json, raw, say, script, team,
};

const KEY: &str = "sk-test-5f1c9d27e3b84a60";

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

/// Writes the person's own preset, in which each of these providers is the scripted server.
fn endpoints(bed: &Bed, mut by_name: Value) {
    for settings in by_name.as_object_mut().unwrap().values_mut() {
        settings["base_url"] = format!("{}/v1", bed.model.url()).into();
    }
    let retry = json!({"id": "retry", "config": {"first_delay_ms": 1, "max_retries": 1}});
    let providers = json!({"id": "providers", "config": {"endpoints": by_name}});
    let preset = json!({"extends": "standard", "plugins": [retry, providers]});
    bed.write(bed.home.join("presets/default.yml"), preset.to_string());
}

/// An added provider, with these facts about its model `heron`.
fn lab(facts: Value) -> Value {
    json!({"like": "compat", "models": {"heron": facts}})
}

/// Runs a model of one of the `endpoints` on these replies.
fn ask(bed: &Bed, model: &str, replies: impl IntoIterator<Item = Reply>, flags: &[&str]) -> Run {
    bed.model.play(script(replies));
    bed.dashr(&[&["run", "--model", model], flags, &["Go on."]].concat())
}

fn events(events: &[Value]) -> Reply {
    raw(events.iter().map(|event| format!("data: {event}\n\n")))
}

/// An answer that reports this usage.
fn metered(usage: Value) -> Reply {
    let choice = json!({"delta": {"content": "Done."}, "finish_reason": "stop"});
    events(&[json!({"choices": [choice], "usage": usage})])
}

/// The data of the last event of a type in a run's log.
fn last_logged(bed: &Bed, run: &Run, kind: &str) -> Value {
    let log = bed.log(run.session());
    log.iter().rfind(|event| event["type"] == kind).expect(kind)["data"].clone()
}
