//! What a preset can change in the table of vendors.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use dashr_sdk::llm::Price;
use dashr_sdk::prelude::*;
use serde_json::Map;

use crate::facts::Told;
use crate::vendors::{self, Vendor};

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
    /// A shell line that prints the key. It is run again when the server refuses the key.
    pub key_command: Option<String>,
    /// For OpenAI and OpenRouter, where `dashr login --browser` signs in instead of their site.
    pub sign_in_url: Option<String>,
    /// More HTTP headers.
    pub headers: BTreeMap<String, String>,
    /// More fields of each request, such as `temperature`. Null removes one of ours.
    pub body: Map<String, Value>,
    /// In chat completions, the field that limits the output, such as `max_completion_tokens`.
    pub output_field: Option<String>,
    /// In chat completions, whether user messages in a row become one, as some templates demand.
    pub merge_user_messages: bool,
    /// Facts by the start of a model's name. The longest match wins, over the catalogue too.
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
    /// What it charges, in dollars for a million tokens.
    cost: Option<Cost>,
    /// The model that this name stands for, such as that of an Azure deployment.
    like: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Cost {
    /// For plain input.
    #[schemars(range(min = 0))]
    input: f64,
    /// For output.
    #[schemars(range(min = 0))]
    output: f64,
    /// For input that is read from the cache. The default is the price of plain input.
    #[schemars(range(min = 0))]
    cache_read: Option<f64>,
    /// For input that is written to the cache, likewise.
    #[schemars(range(min = 0))]
    cache_write: Option<f64>,
}

impl Default for Config {
    fn default() -> Self {
        Self { idle_timeout: IDLE_TIMEOUT, endpoints: BTreeMap::new() }
    }
}

impl Config {
    /// Every provider, in order. An added one takes the place of a bundled one of its name, as a
    /// later release may bundle any name.
    pub fn endpoints(self) -> Result<Vec<(String, &'static Vendor, Settings)>> {
        let (added, mut changed): (BTreeMap<_, _>, BTreeMap<_, _>) = (self.endpoints.into_iter())
            .partition(|(name, settings)| {
                settings.like.is_some() || vendors::named(name).is_none()
            });
        let mut bundled = |vendors: &'static [Vendor]| -> Vec<_> {
            let left = vendors.iter().filter(|vendor| !added.contains_key(vendor.name));
            left.map(|it| (it.name.to_owned(), it, changed.remove(it.name).unwrap_or_default()))
                .collect()
        };
        let (mut all, later) = (bundled(vendors::FIRST), bundled(vendors::LATER));
        for (name, settings) in added {
            let Some(vendor) = settings.like.as_deref().and_then(vendors::named) else {
                let names: Vec<_> = vendors::all().map(|vendor| vendor.name).collect();
                return Err(misfit(
                    &name,
                    &format!("needs `like`, as one of {}", names.join(", ")),
                ));
            };
            let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
            if name.is_empty() || !name.bytes().all(is_plain) {
                return Err(misfit(&name, "needs a name of small letters, digits and `-`"));
            }
            all.push((name, vendor, settings));
        }
        all.extend(later);
        Ok(all)
    }
}

impl Settings {
    /// The preset's facts about a model.
    pub fn told(&self, model: &str) -> Told {
        let price = |cost: &Cost| {
            Price::new(cost.input, cost.output)
                .with_cache_read(cost.cache_read)
                .with_cache_write(cost.cache_write)
        };
        Told {
            window: self.matching(model).find_map(|it| it.context_window).map(NonZeroU64::get),
            output: self.matching(model).find_map(|it| it.max_output_tokens).map(NonZeroU64::get),
            vision: self.matching(model).find_map(|it| it.vision),
            cost: self.matching(model).find_map(|it| it.cost.as_ref()).map(price),
        }
    }

    /// The name by which the catalogue knows a model.
    pub fn real_name<'a>(&'a self, model: &'a str) -> &'a str {
        self.matching(model).find_map(|it| it.like.as_deref()).unwrap_or(model)
    }

    /// From the longest match to the shortest.
    fn matching<'a>(&'a self, model: &'a str) -> impl Iterator<Item = &'a ModelSettings> {
        self.models.iter().rev().filter(|(start, _)| model.starts_with(*start)).map(|it| it.1)
    }
}

fn misfit(name: &str, remedy: &str) -> Error {
    Code::Config.error(format!("the provider `{name}` in `providers.endpoints` {remedy}"))
}
