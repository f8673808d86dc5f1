//! What the three wire protocols have in common.

use dashr_sdk::llm::{Delta, Model, Preamble, Reply, Setback, Usage};
use dashr_sdk::message::{Block, Message, Opaque, ToolCall};
use dashr_sdk::prelude::*;
use serde_json::Map;

use crate::config::Settings;
use crate::history::{self, Turn};
use crate::images::Pictures;
use crate::vendors::Thinking;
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

/// A reply that is being read.
#[derive(Default)]
pub struct Draft {
    /// Each block, with what its provider needs back beside it.
    pub parts: Vec<(Block, Value)>,
    pub usage: Usage,
    pub is_cut: bool,
    /// Whether the model has said all that it will.
    pub is_whole: bool,
    /// Whether the stream has nothing more to tell, usage included.
    pub is_closed: bool,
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
        // Gateways hide state in the ids of chat completions, so those go back as they came.
        let has_plain_ids = !matches!(self, Self::Chat(_));
        let turns: Vec<Turn> =
            history::repair(prompt.messages, &prompt.model.id(), self.name(), has_plain_ids);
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

impl Draft {
    /// Adds a block, and returns its place.
    pub fn open(&mut self, block: Block, state: Value) -> usize {
        self.parts.push((block, state));
        self.parts.len() - 1
    }

    /// Lengthens a block's text or arguments, and returns the piece as a person should see it.
    pub fn extend(&mut self, place: usize, piece: &str) -> Option<Delta> {
        let (whole, delta): (_, fn(String) -> Delta) = match &mut self.parts.get_mut(place)?.0 {
            Block::Text { text } => (text, Delta::Text),
            Block::Reasoning { text } => (text, Delta::Reasoning),
            Block::ToolCall(call) => (&mut call.arguments, Delta::Arguments),
            _ => return None,
        };
        whole.push_str(piece);
        (!piece.is_empty()).then(|| delta(piece.to_owned()))
    }

    /// The reply, or why this is none.
    pub fn finish(mut self, model: &Model, api: Api) -> Result<Reply> {
        let usage = self.usage;
        let failure = |code: Code, message: &str| {
            let usage = (usage.total() > 0).then_some(usage);
            Err(Setback::new().with_usage(usage).attach(code.error(message)))
        };
        if !self.is_whole {
            return failure(Code::Transient, "the reply broke off before its end");
        }
        if self.is_cut && self.parts.is_empty() && usage.output == 0 {
            return failure(Code::Overflow, "the request left no room for a reply");
        }
        self.parts.retain(|(block, _)| match block {
            Block::Text { text } => !text.is_empty(),
            Block::ToolCall(call) => !self.is_cut && *call != ToolCall::new(&call.id, "", ""),
            _ => true,
        });
        let (content, states): (Vec<_>, Vec<_>) = self.parts.into_iter().unzip();
        let mut message = Message::assistant(content);
        complete_calls(&mut message);
        if message.calls().any(|call| call.name.is_empty()) {
            return failure(Code::Transient, "the reply holds a call with no name");
        }
        if !self.is_cut && message.calls().next().is_none() && message.text().trim().is_empty() {
            return failure(Code::Transient, "the reply was empty");
        }
        if states.iter().any(|state| !state.is_null()) {
            message.opaque = Some(Opaque::new(model.id(), api.name(), Value::Array(states)));
        }
        Ok(Reply::new(message).with_usage(usage).with_is_cut(self.is_cut))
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

/// An id for a call that came without one.
pub fn invent_id() -> String {
    format!("call_{:016x}", fastrand::u64(..))
}

fn complete_calls(message: &mut Message) {
    let mut ids = std::collections::HashSet::new();
    for block in &mut message.content {
        let Block::ToolCall(call) = block else { continue };
        if call.id.is_empty() || !ids.insert(call.id.clone()) {
            call.id = invent_id();
        }
        if call.arguments.trim().is_empty() {
            call.arguments = "{}".into();
        }
    }
}
