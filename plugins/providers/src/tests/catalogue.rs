use dashr_sdk::llm::Usage;

use crate::catalogue::{BUNDLED, entries_in, plain_name};
use crate::facts::{Facts, Thinking};
use crate::vendors;

fn facts(vendor: &str, model: &str) -> Facts {
    Facts::known(vendors::named(vendor).unwrap(), model, &entries_in(BUNDLED, model))
}

#[test]
fn every_spelling_of_a_name_has_one_plain_form() {
    for spelling in [
        "Claude-Sonnet-4.5",
        "claude-sonnet-4-5-20250929",
        "anthropic.claude-sonnet-4-5-20250929-v1:0",
        "us-gov.anthropic.claude-sonnet-4-5",
        "arn:aws:bedrock:eu-west-1:1:inference-profile/global.anthropic.claude-sonnet-4-5-v1:0",
        "claude-sonnet-4-5@20250929",
        "anthropic/claude-sonnet-4.5:thinking",
        "databricks-claude-sonnet-4-5",
    ] {
        assert_eq!(plain_name(spelling), "claude-sonnet-4-5", "{spelling}");
    }
    let others = ["gpt-5.4-2026-03-05", "deepseek-v2", "qwen3.8-max", "heron.gguf"].map(plain_name);
    assert_eq!(others, ["gpt-5-4", "deepseek-v2", "qwen3-8-max", "heron-gguf"]);
    assert!(Thinking::of("claude-sonnet-5-20260601") == Thinking::ByEffort);
    assert!(Thinking::of("eu.anthropic.claude-sonnet-5-5") == Thinking::Bound);
}

#[test]
fn each_default_model_has_its_facts_and_price() {
    for vendor in vendors::all() {
        let Some(model) = vendor.default_model else { continue };
        let is_own = entries_in(BUNDLED, model)
            .iter()
            .any(|it| it.provider == vendor.name && it.name == model);
        assert!(is_own && facts(vendor.name, model).cost.is_some(), "{}/{model}", vendor.name);
    }
}

#[test]
fn a_makers_facts_hold_at_a_gateway_and_its_price_only_at_a_reseller() {
    let of_maker = facts("xai", "grok-4.3");
    for (vendor, model, has_price) in [
        ("openrouter", "x-ai/grok-4.3", true),
        ("openrouter", "x-ai/grok-4.3:free", false),
        ("compat", "grok-4.3", false),
    ] {
        let facts = facts(vendor, model);
        assert_eq!((facts.window, facts.vision), (of_maker.window, true), "{model}");
        assert_eq!(facts.cost, of_maker.cost.clone().filter(|_| has_price), "{model}");
    }
}

#[test]
fn a_long_request_has_its_own_price() {
    let price = facts("openai", "gpt-6.2-sol").cost.unwrap();
    let rate =
        |input: u64| f64::from(price.of(&Usage::new().with_input(input))) * 1e6 / input as f64;
    let tier = &price.tiers[0];
    assert!((rate(tier.above) - price.input).abs() < 1e-6);
    assert!(
        (rate(tier.above + 1) - tier.price.input).abs() < 1e-6 && tier.price.input > price.input
    );
}

#[test]
fn an_effort_becomes_the_nearest_that_the_model_takes() {
    let mut facts = Facts::guess(1, 1, false);
    assert_eq!(facts.nearest_effort("minimal"), "minimal");
    facts.efforts = ["low", "high", "max"].map(String::from).into();
    let taken = ["none", "medium", "high", "xhigh"].map(|effort| facts.nearest_effort(effort));
    assert_eq!(taken, ["low", "high", "high", "max"]);
}
