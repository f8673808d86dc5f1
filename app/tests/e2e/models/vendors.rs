//! The hosted providers, by name and usual key.

use dashr_testbed::{json, say};

use super::{KEY, ask, endpoints, events, last_logged};
use crate::{bed, has};

#[test]
fn a_key_alone_chooses_a_vendors_model() {
    for vendor in ["xai", "groq", "mistral", "moonshot", "zai", "together"] {
        let mut bed = bed();
        bed.env.insert(format!("{}_API_KEY", vendor.to_uppercase()), KEY.into());
        bed.model.play(dashr_testbed::script([say("Yes.")]));
        let run =
            bed.dashr(&["run", "--preset=minimal", "--base-url", &bed.model.url(), "Hi"]).exits(0);
        assert_eq!(run.requests[0].headers["authorization"], format!("Bearer {KEY}"));
        has(last_logged(&bed, &run, "request/header")["model"].as_str().unwrap(), &[vendor]);
        assert!(last_logged(&bed, &run, "assistant/message")["usage"]["cost"].as_f64() > Some(0.0));
        assert!(bed.model.asides().is_empty());
    }
}

#[test]
fn an_added_endpoint_keeps_a_name_and_a_default_that_are_now_bundled() {
    let mut bed = bed();
    bed.env.insert("XAI_API_KEY".into(), KEY.into());
    endpoints(&bed, json!({"xai": {}, "groq": {"like": "compat", "default_model": "heron"}}));
    bed.model.play(dashr_testbed::script([say("Yes.")]));
    assert_eq!(bed.dashr(&["run", "Hi"]).exits(0).requests[0].body()["model"], "heron");
}

#[test]
fn azure_works_in_both_forms_and_knows_what_a_deployment_is_like() {
    let mut bed = bed();
    bed.env.insert("AZURE_OPENAI_API_KEY".into(), KEY.into());
    bed.env.insert("AZURE_OPENAI_ENDPOINT".into(), format!("{}/", bed.model.url()));
    let request =
        &ask(&bed, "azure/mine", [say("Yes.")], &["--preset=minimal"]).exits(0).requests[0];
    assert_eq!(request.path, "/openai/v1/chat/completions");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert!(request.body()["max_completion_tokens"].is_u64());

    let dated = "/openai/deployments/mine/chat/completions?api-version=2025-04-01-preview";
    let flags = ["--preset=minimal", &format!("--base-url={}{dated}", bed.model.url())];
    ask(&bed, "azure/mine", [say("Yes.")], &flags).exits(0);
    let request = &ask(&bed, "azure/mine", [say("Yes.")], &["--continue"]).exits(0).requests[0];
    assert_eq!((&*request.path, &*request.headers["api-key"]), (dated, KEY));

    let item = json!({"type": "message", "content": [{"text": "Yes."}]});
    let reply = events(&[json!({"type": "response.completed", "response": {"output": [item]}})]);
    let like = "--set=providers.endpoints.azure.models.mine.like=gpt-6.2-sol";
    let run = ask(&bed, "azure/mine", [reply], &["--preset=minimal", like]).exits(0);
    assert_eq!(run.requests[0].path, "/openai/v1/responses");
    assert_eq!(last_logged(&bed, &run, "request/header")["contextWindow"], 922_000);
}

#[test]
fn openrouter_is_asked_about_a_model_that_the_catalogue_lacks() {
    let mut bed = bed();
    bed.env.insert("OPENROUTER_API_KEY".into(), KEY.into());
    endpoints(&bed, json!({"openrouter": {}}));
    ask(&bed, "openrouter/x-ai/grok-4.3", [say("Yes.")], &["--max-cost=1"]).exits(0);
    assert!(bed.model.asides().is_empty());

    let pricing = json!({"prompt": "0.000001", "completion": "0.000002"});
    bed.model.serve(
        "GET /v1/models",
        json!({"data": [{"id": "new/heron", "context_length": 77_000, "pricing": pricing}]}),
    );
    let run = ask(&bed, "openrouter/new/heron", [say("Yes.")], &["--max-cost=1"]).exits(0);
    assert_eq!(last_logged(&bed, &run, "request/header")["contextWindow"], 77_000);
}
