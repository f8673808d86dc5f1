//! What a preset can change in the table of vendors.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use dashr_sdk::prelude::*;
use serde_json::Map;

use crate::vendors::{self, Facts, Vendor};

const IDLE_TIMEOUT: NonZeroU32 = NonZeroU32::new(300).unwrap();

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Seconds of silence from a server after which an attempt has failed.
    pub idle_timeout: NonZeroU32,
    /// Settings by the provider's name. A new name, with `like`, adds a provider.
    endpoints: BTreeMap<String, Settings>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// For a new provider, the bundled one whose API it speaks. Its key is `<NAME>_API_KEY`.
    pub like: Option<String>,
    /// Where requests go.
    pub base_url: Option<String>,
    /// The model to use when none is named.
    pub default_model: Option<String>,
    /// More HTTP headers.
    pub headers: BTreeMap<String, String>,
    /// More fields of each request, such as `temperature`. Null removes one of ours.
    pub body: Map<String, Value>,
    /// In chat completions, the field that limits the output, such as `max_completion_tokens`.
    pub output_field: Option<String>,
    /// In chat completions, whether user messages in a row become one, as some templates demand.
    pub merge_user_messages: bool,
    /// Facts by the start of a model's name. The longest match wins, over the bundled table too.
    pub models: BTreeMap<String, ModelSettings>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// The most tokens in a request and its reply together.
    context_window: Option<NonZeroU64>,
    /// The most tokens in a reply.
    max_output_tokens: Option<NonZeroU64>,
    /// Whether the model is sent images.
    vision: Option<bool>,
}

impl Default for Config {
    fn default() -> Self {
        Self { idle_timeout: IDLE_TIMEOUT, endpoints: BTreeMap::new() }
    }
}

impl Config {
    /// The bundled providers, then the added ones.
    pub fn endpoints(mut self) -> Result<Vec<(String, &'static Vendor, Settings)>> {
        let mut all = Vec::new();
        for vendor in vendors::ALL {
            let settings = self.endpoints.remove(vendor.name).unwrap_or_default();
            if settings.like.is_some() {
                let name = vendor.name;
                return Err(misfit(name, "is bundled; remove `like`, or choose another name"));
            }
            all.push((vendor.name.to_owned(), vendor, settings));
        }
        for (name, settings) in self.endpoints {
            let like = settings.like.as_deref();
            let Some(vendor) = vendors::ALL.iter().find(|vendor| Some(vendor.name) == like) else {
                let names: Vec<_> = vendors::ALL.iter().map(|vendor| vendor.name).collect();
                let remedy = format!("is not bundled; set `like` to one of {}", names.join(", "));
                return Err(misfit(&name, &remedy));
            };
            let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
            if name.is_empty() || !name.bytes().all(is_plain) {
                return Err(misfit(&name, "needs a name of small letters, digits and `-`"));
            }
            all.push((name, vendor, settings));
        }
        Ok(all)
    }
}

impl Settings {
    /// The table's facts, under each matching entry from the shortest to the longest.
    pub fn facts(&self, vendor: &Vendor, model: &str) -> Facts {
        let mut facts = vendor.facts(model);
        for (_, entry) in self.models.iter().filter(|(start, _)| model.starts_with(*start)) {
            facts.window = entry.context_window.map_or(facts.window, NonZeroU64::get);
            facts.output = entry.max_output_tokens.map_or(facts.output, NonZeroU64::get);
            facts.vision = entry.vision.unwrap_or(facts.vision);
        }
        facts
    }
}

fn misfit(name: &str, remedy: &str) -> Error {
    Code::Config.error(format!("the provider `{name}` in `providers.endpoints` {remedy}"))
}
