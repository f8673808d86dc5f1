//! Reads LiteLLM's `model_prices_and_context_window.json`, from which every edition is made.

use std::collections::BTreeMap;

use dashr_sdk::llm::{Price, Tier};
use dashr_sdk::prelude::*;
use serde_json::Map;

use super::{Entry, plain_name};
use crate::api::text;
use crate::facts::EFFORTS;
use crate::vendors::{self, Kind};

pub const URL: &str =
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";
pub const CREDIT: &str = "LiteLLM, copyright (c) 2023 Berri AI, under the MIT licence";

/// The models of the bundled providers that can call tools, sorted.
pub fn entries(source: &str) -> Result<Vec<Entry>> {
    let unfit = |why: String| {
        Code::Config.error(format!("{why}; give LiteLLM's model_prices_and_context_window.json"))
    };
    let all: Map<String, Value> = serde_json::from_str(source)
        .map_err(|error| unfit(format!("it is no JSON object ({error})")))?;
    let entries = all.iter().filter_map(|(key, fields)| entry(key, fields));
    let sorted: BTreeMap<_, _> = entries
        .map(|it| ((it.plain.clone(), rank(&it.provider), it.name.len(), it.name.clone()), it))
        .collect();
    match sorted.is_empty() {
        true => Err(unfit("it has no model of a provider that DASHR knows".into())),
        false => Ok(sorted.into_values().collect()),
    }
}

fn rank(provider: &str) -> Option<usize> {
    vendors::all().position(|vendor| vendor.name == provider)
}

fn entry(key: &str, fields: &Value) -> Option<Entry> {
    let theirs = text(&fields["litellm_provider"]);
    let vendor = vendors::named(theirs.trim_end_matches("_ai"))?;
    let name = key.strip_prefix(theirs).and_then(|it| it.strip_prefix('/')).unwrap_or(key);
    let is_wanted = match (vendor.kind, theirs) {
        (Kind::Server, _) | (_, "azure_ai") => false,
        // The rest are prices by region.
        (Kind::Azure, _) => !name.contains('/'),
        // The rest are short forms that only LiteLLM takes.
        (_, "fireworks_ai") => name.contains('/'),
        _ => !name.starts_with("ft:"),
    };
    let talks = matches!(text(&fields["mode"]), "chat" | "responses");
    // The hosts also have hundreds of old and small models, which say nothing of tools.
    let calls = fields["supports_function_calling"].as_bool().unwrap_or(vendor.kind != Kind::Host);
    if !(is_wanted && talks && calls) {
        return None;
    }
    let tokens = |field| fields[field].as_f64().map(|it| it as u64).filter(|it| *it > 0);
    let window = tokens("max_input_tokens")?;
    Some(Entry {
        plain: plain_name(name),
        provider: vendor.name.into(),
        name: name.into(),
        window,
        output: tokens("max_output_tokens").unwrap_or(vendor.guess.output),
        vision: fields["supports_vision"] == true,
        efforts: efforts(fields),
        cost: cost(fields),
        retires: fields["deprecation_date"].as_str().map(String::from),
    })
}

/// They are listed, or flagged where they differ from the usual three.
fn efforts(fields: &Value) -> Vec<String> {
    let flag = |effort: &str| fields[format!("supports_{effort}_reasoning_effort")].as_bool();
    let is_flagged = EFFORTS.into_iter().any(|effort| flag(effort).is_some());
    let can_stop =
        fields["supports_adaptive_thinking"] == true && fields["thinking_always_on"] != true;
    let is_usual =
        |effort| matches!(effort, "low" | "medium" | "high") || effort == "none" && can_stop;
    let is_taken = |effort: &&'static str| match fields["reasoning_effort_levels"].as_array() {
        Some(levels) => levels.iter().any(|level| level == effort),
        None => is_flagged && flag(effort).unwrap_or(is_usual(*effort)),
    };
    EFFORTS.into_iter().filter(is_taken).map(String::from).collect()
}

/// Prices for long requests come as a list of ranges, or as fields with a suffix.
fn cost(fields: &Value) -> Option<Price> {
    let ranges = fields["tiered_pricing"].as_array().map_or(&[][..], Vec::as_slice);
    let by_range = ranges
        .iter()
        .skip(1)
        .filter_map(|range| Some(Tier::new(range["range"][0].as_f64()? as u64, price(range, "")?)));
    let by_suffix = fields.as_object()?.keys().filter_map(|key| {
        let suffix = key.strip_prefix("input_cost_per_token")?;
        let thousands: u64 =
            suffix.strip_prefix("_above_")?.strip_suffix("k_tokens")?.parse().ok()?;
        Some(Tier::new(thousands.checked_mul(1000)?, price(fields, suffix)?))
    });
    let base = price(fields, "").or_else(|| price(ranges.first()?, ""))?;
    Some(base.with_tiers(by_range.chain(by_suffix).collect()))
}

fn price(fields: &Value, suffix: &str) -> Option<Price> {
    let rate = |field: &str| per_million(fields[format!("{field}{suffix}")].as_f64()?);
    let price = Price::new(rate("input_cost_per_token")?, rate("output_cost_per_token")?);
    // Where writing to the cache costs nothing extra, the source has 0.
    let write = rate("cache_creation_input_token_cost").filter(|rate| *rate > 0.0);
    Some(price.with_cache_read(rate("cache_read_input_token_cost")).with_cache_write(write))
}

/// From dollars a token, without the noise of floating point.
pub fn per_million(rate: f64) -> Option<f64> {
    (rate >= 0.0).then(|| (rate * 1e12).round() / 1e6)
}
