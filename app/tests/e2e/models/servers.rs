//! Local servers are asked for their real window. These are stand-ins; see also `local_servers`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dashr_testbed::{Bed, Value, json, raw, say};

use super::{ask, endpoints, last_logged, metered};
use crate::{bed, has, lacks};

const TRAINED: u64 = 131_072;

fn serving(routes: &[(&str, Value)]) -> Bed {
    let bed = bed();
    endpoints(&bed, json!({"compat": {}, "ollama": {}}));
    routes.iter().for_each(|(route, body)| bed.model.serve(route, body.clone()));
    bed
}

/// It tells a model's window only once that is loaded.
fn ollama(window: u64) -> Bed {
    let info = json!({"general.architecture": "llama", "llama.context_length": TRAINED});
    let bed = serving(&[
        ("GET /api/tags", json!({"models": [{"name": "heron:latest"}]})),
        ("POST /api/show", json!({"model_info": info, "capabilities": ["completion", "vision"]})),
    ]);
    let is_loaded = Arc::new(AtomicBool::new(false));
    let loaded = is_loaded.clone();
    bed.model.route("POST /api/generate", move |_| {
        loaded.store(true, Ordering::SeqCst);
        raw(["{}"])
    });
    bed.model.route("GET /api/ps", move |_| {
        let model = json!({"name": "heron:latest", "context_length": window});
        let running = Vec::from_iter(is_loaded.load(Ordering::SeqCst).then_some(model));
        raw([json!({"models": running}).to_string()])
    });
    bed
}

fn window(bed: &Bed, model: &str, flags: &[&str]) -> Value {
    let run = ask(bed, model, [say("Yes.")], flags).exits(0);
    last_logged(bed, &run, "request/header")["contextWindow"].clone()
}

#[test]
fn each_server_is_recognised_by_get_requests_and_tells_its_real_window() {
    let listing = |entry| ("GET /v1/models", json!({"data": [entry]}));
    let instance = json!({"config": {"context_length": 24_000}});
    let cases = [
        vec![listing(json!({"id": "heron", "max_model_len": 24_000}))],
        vec![
            listing(json!({"id": "heron.gguf", "meta": {"n_ctx_train": TRAINED}})),
            ("GET /props", json!({"default_generation_settings": {"n_ctx": 24_000}})),
        ],
        vec![(
            "GET /api/v1/models",
            json!({"models": [{"key": "heron", "max_context_length": TRAINED, "loaded_instances": [instance]}]}),
        )],
        vec![(
            "GET /api/v0/models",
            json!({"data": [{"id": "heron", "state": "loaded", "loaded_context_length": 24_000}]}),
        )],
    ];
    for routes in cases {
        let bed = serving(&routes);
        assert_eq!(window(&bed, "compat/heron", &[]), 24_000, "{routes:?}");
        assert_eq!(window(&bed, "compat/heron", &["--context-window=20000"]), 20_000);
        assert_eq!(bed.dashr(&["models", "compat", "--json"]).json()[0]["contextWindow"], 24_000);
    }
    assert_eq!(window(&serving(&[]), "compat/heron", &[]), 128_000);
}

#[test]
fn ollama_loads_a_model_to_tell_its_window_but_not_to_list_it() {
    for model in ["ollama/heron", "compat/heron:latest"] {
        let bed = ollama(24_000);
        let listed = || bed.dashr(&["models", "ollama", "--json"]).json()[0].clone();
        assert_eq!((&listed()["contextWindow"], &listed()["vision"]), (&json!(4096), &json!(true)));
        assert_eq!(window(&bed, model, &[]), 24_000);
        assert_eq!(listed()["contextWindow"], 24_000);
    }
}

#[test]
fn a_window_that_is_too_small_and_a_prompt_that_was_cut_are_told() {
    let (bed, flags) = (ollama(4096), ["--preset=minimal", "--context-window=32768"]);
    let url = format!("--base-url={}/v1", bed.model.url());
    let said = |flags: &[&str], reply| {
        ask(&bed, "ollama/heron", [reply], &[&[&*url], flags].concat()).exits(0).stderr
    };
    has(&said(&flags[..1], say("Yes.")), &["only 4096 tokens", "OLLAMA_CONTEXT_LENGTH"]);
    let whole = said(&flags, say("Yes."));
    has(&whole, &["4096 tokens, and not 32768"]);
    lacks(&whole, &["cut the prompt"]);
    bed.write("AGENTS.md", "The keeper lit the lamp at dusk. ".repeat(750));
    has(&said(&flags, metered(json!({"prompt_tokens": 4096}))), &["cut the prompt"]);
}
