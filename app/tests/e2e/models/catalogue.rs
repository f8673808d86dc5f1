//! `dashr models`, and `dashr models update`.

use dashr_testbed::{Bed, Value, json, say};

use super::{KEY, ask, endpoints, lab, last_logged};
use crate::{bed, has, lacks};

fn listed(bed: &Bed, provider: &str, id: &str) -> Value {
    let all = bed.dashr(&["models", provider, "--json"]).exits(0).json();
    all.as_array().unwrap().iter().find(|it| it["id"] == id).cloned().unwrap_or_default()
}

#[test]
fn the_list_has_the_models_that_there_is_a_key_or_a_server_for() {
    let mut bed = bed();
    bed.env.insert("XAI_API_KEY".into(), KEY.into());
    let heron = json!({"context_window": 9000, "vision": true, "cost": {"input": 3, "output": 15}});
    endpoints(&bed, json!({"lab": lab(heron), "ollama": {}}));
    bed.model.serve("GET /v1/models", json!({"data": [{"id": "heron"}, {"id": "eg\u{1b}ret"}]}));
    let table = bed.dashr(&["models"]).exits(0).stdout;
    has(&table, &["xai/grok-", "lab/heron", "9000"]);
    lacks(&table, &["anthropic/", "\u{1b}"]);
    let expected = json!({"id": "lab/heron", "contextWindow": 9000, "maxOutputTokens": 2250,
        "vision": true, "efforts": [], "cost": {"input": 3.0, "output": 15.0}});
    assert_eq!(listed(&bed, "LAB", "lab/heron"), expected);
    assert_eq!(listed(&bed, "lab", "lab/eg\u{1b}ret").get("cost"), None);

    let asked = bed.model.asides().len();
    has(&bed.dashr(&["models", "anthropic"]).exits(0).stderr, &["dashr login anthropic"]);
    has(&bed.dashr(&["models", "antropic"]).exits(2).stderr, &["did you mean"]);
    assert_eq!(bed.model.asides().len(), asked);
}

#[test]
fn an_update_is_used_at_once_and_a_bad_one_changes_nothing() {
    let mut bed = bed();
    bed.env.insert("XAI_API_KEY".into(), KEY.into());
    endpoints(&bed, json!({"xai": {}}));
    let source = |window: u64| {
        json!({"sample_spec": {"mode": "any"}, "odd": 7, "xai/grok-99": {"litellm_provider": "xai", "mode": "chat",
            "max_input_tokens": window, "input_cost_per_token": 3e-6, "output_cost_per_token": 1.5e-5}})
    };
    bed.write("new.json", format!("\u{feff}{:#}", source(70_000)).replace('\n', "\r\n"));
    bed.dashr(&["models", "update", "--from=new.json"]).exits(0);
    assert_eq!(listed(&bed, "xai", "xai/grok-99")["cost"], json!({"input": 3.0, "output": 15.0}));

    bed.model.serve("GET /prices.json", source(80_000));
    let from = |path| format!("--from={}/{path}", bed.model.url());
    bed.dashr(&["models", "update", &from("prices.json")]).exits(0);
    bed.write("other.json", "{\"xai\": {\"models\": {}}}");
    for bad in ["--from=other.json", "--from=absent.json", "--from=/dev/zero", &from("moved.json")]
    {
        let run = bed.dashr(&["models", "update", bad]);
        has(&run.stderr, &["the catalogue is unchanged"]);
        assert_ne!(run.code, Some(0));
    }
    let window = |model| {
        let run = ask(&bed, model, [say("Yes.")], &[]).exits(0);
        (last_logged(&bed, &run, "request/header")["contextWindow"].as_u64().unwrap(), run.stderr)
    };
    assert_eq!([window("xai/grok-99").0, window("xai/grok-4.3").0], [80_000, 1_000_000]);

    bed.write(bed.home.join("catalogue.jsonl"), "<html>");
    let (bundled, said) = window("xai/grok-4.3");
    assert_eq!(bundled, 1_000_000);
    has(&said, &["is damaged", "dashr models update"]);
}
