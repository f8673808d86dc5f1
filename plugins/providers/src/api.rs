//! What the three wire protocols have in common.

use dashr_sdk::llm::{Delta, Dollars, Model, Preamble, Usage};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use serde_json::Map;

use crate::config::Settings;
use crate::draft::Draft;
use crate::facts::Thinking;
use crate::history::{self, Ids, Turn};
use crate::images::Pictures;
use crate::{anthropic, chat, responses};

#[derive(Clone, Copy)]
pub enum Api {
    Chat(chat::Dialect),
    Anthropic,
    Responses,
}

/// All that goes into a request.
pub struct Prompt<'a> {
    pub session: &'a str,
    pub model: &'a Model,
    pub preamble: &'a Preamble,
    pub messages: &'a [Arc<Message>],
    pub pictures: &'a Pictures,
    pub max_output_tokens: u64,
    pub thinking: Thinking,
    pub settings: &'a Settings,
    /// Whether no later request will begin with these messages, so that caching them is a waste.
    pub is_single: bool,
    /// Whether a ChatGPT plan pays for it, and so limits its fields.
    pub is_on_plan: bool,
}

/// Reads the events of one reply.
pub trait Reader: Send {
    /// Takes the next event, and adds what a person should see of it.
    fn read(&mut self, event: &Value, deltas: &mut Vec<Delta>) -> Result<()>;

    /// Takes `[DONE]`, which vouches for a reply in chat completions alone.
    fn done(&mut self) {
        self.draft().is_closed = true;
    }

    /// The reply so far.
    fn draft(&mut self) -> &mut Draft;
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat(_) => "chat-completions",
            Self::Anthropic => "anthropic-messages",
            Self::Responses => "openai-responses",
        }
    }

    pub fn path(self) -> &'static [&'static str] {
        match self {
            Self::Chat(_) => &["chat", "completions"],
            Self::Anthropic => &["v1", "messages"],
            Self::Responses => &["responses"],
        }
    }

    pub fn headers(self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let (name, prefix, mut headers) = match self {
            Self::Anthropic => ("x-api-key", "", vec![("anthropic-version", "2023-06-01".into())]),
            _ => ("authorization", "Bearer ", Vec::new()),
        };
        headers.extend(key.map(|key| (name, format!("{prefix}{key}"))));
        headers
    }

    /// The body of a request. The history is written straight from borrowed text.
    pub fn write(self, prompt: &Prompt) -> Result<Vec<u8>> {
        let ids = if let Self::Chat(dialect) = self { dialect.ids } else { Ids::Plain };
        let turns: Vec<Turn> =
            history::repair(prompt.messages, &prompt.model.id(), self.name(), ids);
        Ok(match self {
            Self::Chat(dialect) => chat::write(dialect, prompt, &turns),
            Self::Anthropic => anthropic::write(prompt, &turns),
            Self::Responses => responses::write(prompt, &turns),
        }?)
    }

    pub fn reader(self) -> Box<dyn Reader> {
        match self {
            Self::Chat(_) => Box::<chat::Chunks>::default(),
            Self::Anthropic => Box::<anthropic::Events>::default(),
            Self::Responses => Box::<responses::Events>::default(),
        }
    }
}

impl Prompt<'_> {
    /// The fields beside the history, under those of the preset.
    pub fn options(&self, ours: Value) -> Map<String, Value> {
        let Value::Object(mut fields) = ours else { return Map::new() };
        fields.extend(self.settings.body.clone());
        fields.retain(|_, value| !value.is_null());
        fields
    }
}

/// A field's text. Null, absent and empty are alike.
pub fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

/// A field's count, or 0.
pub fn count(field: &Value) -> u64 {
    field.as_u64().unwrap_or_default()
}

/// Splits a count of input that includes the cache's part.
pub fn inclusive_usage(prompt: u64, cached: u64, written: u64, output: u64) -> Usage {
    let cached = cached.min(prompt);
    // OpenRouter can count what was written among what was cached, which shows as an excess.
    let written = written.min(prompt);
    let read = if cached.saturating_add(written) > prompt {
        cached.saturating_sub(written)
    } else {
        cached
    };
    let fresh = prompt.saturating_sub(read).saturating_sub(written);
    Usage::new()
        .with_input(fresh)
        .with_cache_read(read)
        .with_cache_write(written)
        .with_output(output)
}

/// A gateway's own figure. With the person's own key upstream, OpenRouter gives that part apart.
pub fn charged(usage: &Value) -> Option<Dollars> {
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64();
    let upstream = upstream.filter(|_| usage["is_byok"] != false).unwrap_or_default();
    let own = usage["cost"].as_f64().filter(|cost| *cost >= 0.0)?;
    Some((own + upstream).into())
}

/// The error for a part of a reply that would otherwise be lost in silence.
pub fn not_understood(what: &str, part: &Value) -> Error {
    let part = dashr_sdk::text::clip(&part.to_string(), 200);
    Code::Failed.error(format!("the reply holds {what} that DASHR cannot read: {part}"))
}
