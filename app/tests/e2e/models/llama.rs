//! A real `llama-server`. The model gets no tools, so nothing that it writes is run.

use std::net::SocketAddr;

use dashr_testbed::Value;

use crate::{bed, has, lacks};

/// A tiny model tends to go round in circles, so each reply is stopped after one sentence.
const PRESET: &str = "
plugins:
  - {id: agent-loop}
  - {id: session}
  - {id: prompt, config: {persona: Answer with one short sentence. /no_think}}
  - {id: commands}
  - {id: tools, config: {mask: [compact, recall]}}
  - {id: llm, config: {max_output_tokens: 200}}
  - {id: providers, config: {endpoints: {compat: {body: {temperature: 0, stop: ['.']}}}}}
  - {id: compaction}
  - {id: recall}
";

#[test]
#[ignore = "needs llama-server with a context of 1,024 to 4,096 tokens at DASHR_TEST_LLAMA_URL"]
fn llama_server_streams_counts_and_overflows() {
    let url = std::env::var("DASHR_TEST_LLAMA_URL").expect("such as http://127.0.0.1:8080/v1");
    let address = url.strip_prefix("http://").and_then(|rest| rest.split('/').next()?.parse().ok());
    assert!(
        address.is_some_and(|it: SocketAddr| it.ip().is_loopback()),
        "{url} is not on loopback"
    );
    let bed = bed();
    bed.write("local.yml", PRESET);
    // The stated window is far too large, so only the server's own error can start a compaction.
    let flags =
        ["--preset=./local.yml", "--model=compat/local", "--context-window=100000", "--json"];
    let turn =
        |more: &[&str]| bed.dashr(&[&["run", "--base-url", &url], &flags[..], more].concat());
    let of_type =
        |events: &[Value], kind: &str| events.iter().rfind(|it| it["type"] == kind).cloned();

    let events = turn(&["What is the capital of France?"]).exits(0).events();
    let result = of_type(&events, "result").unwrap();
    has(result["text"].as_str().unwrap(), &["Paris"]);
    assert!(result["usage"]["output"].as_u64() > Some(0), "{result}");

    let note = "The keeper lit the lamp at dusk and counted the boats in the harbour. ".repeat(20);
    let summary = (1..=16).find_map(|number| {
        let prompt = format!("Note {number}: {note}\nWho lit the lamp?");
        let events = turn(&["--continue", &prompt]).exits(0).events();
        let usage = &of_type(&events, "assistant/message").unwrap()["data"]["usage"];
        let summary = of_type(&events, "compaction/summary");
        assert!(
            summary.is_some() || usage["cacheRead"].as_u64() > Some(0),
            "no cache hit: {usage}"
        );
        summary
    });
    let summary = summary.expect("the server never overflowed");
    assert_eq!(summary["data"]["reason"], "overflow");
    lacks(&summary["message"].to_string(), &["only an excerpt"]);
    has(&bed.dashr(&["session", "search", "capital of France"]).exits(0).stdout, &["request"]);

    has(
        &turn(&[&note.repeat(20)]).exits(1).stderr,
        &["exceeds the available context", "--context"],
    );
}
