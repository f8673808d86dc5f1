//! Whole sessions through a real LiteLLM proxy, in each API. The scripted model is behind it.

use dashr_testbed::{Bed, call, error, json, say};

use super::local_servers::{Server, picture};
use super::{KEY, SMALL, SUMMARY, page, summaries, summarising};
use crate::{bed, has};

/// Each of these keeps it from fetching something.
const OFFLINE: [&str; 5] = [
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
];

fn proxy(bed: &Bed) -> Server {
    let behind = json!({"model": "hosted_vllm/heron", "api_base": format!("{}/v1", bed.model.url()),
        "use_chat_completions_api": true, "input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6});
    let config = json!({
        "model_list": [{"model_name": "heron", "litellm_params": behind}],
        "litellm_settings": {"include_cost_in_streaming_usage": true},
        "router_settings": {"num_retries": 0, "disable_cooldowns": true},
        "general_settings": {"master_key": KEY, "forward_client_headers_to_llm_api": true},
    });
    let config = bed.write(bed.root.join("litellm.yml"), config.to_string());
    Server::start(bed, "Uvicorn running", |port| {
        let mut command = bed.program("litellm");
        command
            .args(["--host=127.0.0.1", &format!("--port={port}"), "--telemetry=False", "--config"])
            .arg(config);
        command.envs(OFFLINE.map(|name| (format!("LITELLM_LOCAL_{name}"), "True")));
        command
    })
}

#[test]
#[ignore = "needs litellm, with its proxy"]
fn each_api_calls_sees_overflows_and_goes_on_through_litellm() {
    let mut bed = bed();
    let proxy = proxy(&bed);
    bed.env.insert("GATE_API_KEY".into(), KEY.into());
    picture(&bed, "red.png", [255, 0, 0]);
    for (like, path) in [("compat", "/v1"), ("anthropic", ""), ("openai", "/v1")] {
        let gate = json!({"like": like, "base_url": format!("{}{path}", proxy.url), "models": {"heron": {"vision": true}}});
        let gate = format!("--set=providers.endpoints={}", json!({"gate": gate}));
        has(&bed.dashr(&["models", "gate", &gate]).exits(0).stdout, &["gate/heron"]);

        let look = call("read_image", json!({"file_path": "red.png"})).thinking("Hm, a picture.");
        let overflow = error(400, "This model's maximum context length is 9000 tokens.");
        let steps = [look.and(page(&bed, 0)), page(&bed, 1), page(&bed, 2), overflow];
        bed.model.play(summarising(steps, say(SUMMARY)));
        let flags =
            [&["run", "--model=gate/heron", "--json", &gate, "Go on."], &SMALL[..]].concat();
        let run = bed.spawn(&mut bed.command(&flags)).wait_for_ever().exits(0);
        has(&run.requests[1].raw, &["data:image/png;base64,", "mark-0"]);
        assert_eq!(summaries(&run.requests).len(), 1, "{like}");
        has(&run.requests.last().unwrap().raw, &[SUMMARY]);
        has(&run.stdout, &["Hm, a picture.", "\"reason\":\"overflow\""]);
        let result = run.events().pop().unwrap();
        assert_eq!(result["text"], "Done.", "{like}");
        let count = |name: &str| result["usage"][name].as_f64().unwrap();
        let charged = result["cost"].as_f64().expect(like);
        assert!((charged * 1e6 - count("input") - 2.0 * count("output")).abs() < 1.0, "{result}");
    }
}
