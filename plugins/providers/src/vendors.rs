//! The bundled providers, their dialects and their models, as data.

use crate::api::Api;
use crate::chat::{Dialect, Effort};

pub struct Vendor {
    pub name: &'static str,
    pub api: Api,
    pub base_url: Option<&'static str>,
    pub key: Key,
    pub default_model: Option<&'static str>,
    /// The longest side of an image, in pixels.
    pub image_edge: u32,
    /// Whether it drops the start of a prompt that is too long, and says nothing.
    pub cuts_silently: bool,
    /// Facts by the start of a model's name. The first match wins.
    models: &'static [(&'static str, Facts)],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Required(&'static str),
    Optional(&'static str),
    Unused,
}

#[derive(Clone, Copy)]
pub struct Facts {
    pub window: u64,
    /// What we ask for, which can be less than the model could write.
    pub output: u64,
    pub vision: bool,
    pub thinking: Thinking,
}

/// How a model is told to think.
#[derive(Clone, Copy, PartialEq)]
pub enum Thinking {
    ByEffort,
    /// By effort and always, and each thought is bound to all that came before it.
    Bound,
    ByBudget,
    Never,
}

/// A guess for a model that no table knows. If it is too high, the overflow error corrects it.
const UNKNOWN: Facts = blind(128_000, 16_384);

const BOUND: Facts = thinking(Thinking::Bound, 1_000_000, 64_000);

const COMPAT: Vendor = Vendor {
    name: "compat",
    api: Api::Chat(Dialect::PLAIN),
    base_url: None,
    key: Key::Optional("DASHR_API_KEY"),
    default_model: None,
    image_edge: 2048,
    cuts_silently: false,
    models: &[],
};

pub const ALL: &[Vendor] = &[
    Vendor {
        name: "deepseek",
        api: Api::Chat(Dialect {
            effort: Effort::Switched,
            needs_reasoning_back: true,
            ..Dialect::PLAIN
        }),
        base_url: Some("https://api.deepseek.com"),
        key: Key::Required("DEEPSEEK_API_KEY"),
        default_model: Some("deepseek-flash"),
        models: &[
            ("deepseek-flash", sighted(1_000_000, 64_000)),
            ("deepseek-v4-flash", sighted(1_000_000, 64_000)),
            ("deepseek-v4", blind(1_000_000, 64_000)),
            ("deepseek-chat", blind(128_000, 8_192)),
        ],
        ..COMPAT
    },
    Vendor {
        name: "openrouter",
        api: Api::Chat(Dialect {
            effort: Effort::Nested,
            marks_cache_for: Some("anthropic/"),
            ..Dialect::PLAIN
        }),
        base_url: Some("https://openrouter.ai/api/v1"),
        key: Key::Required("OPENROUTER_API_KEY"),
        default_model: Some("deepseek/deepseek-v4-flash"),
        image_edge: 1568,
        models: &[
            ("deepseek/deepseek-v4", blind(1_000_000, 64_000)),
            ("anthropic/", sighted(200_000, 32_000)),
            ("google/gemini", sighted(1_000_000, 64_000)),
            ("openai/gpt-5", sighted(272_000, 64_000)),
            ("openai/gpt-6", sighted(922_000, 64_000)),
        ],
        ..COMPAT
    },
    Vendor {
        name: "gemini",
        api: Api::Chat(Dialect { needs_signature: true, ..Dialect::PLAIN }),
        base_url: Some("https://generativelanguage.googleapis.com/v1beta/openai"),
        key: Key::Required("GEMINI_API_KEY"),
        default_model: Some("gemini-3.8-flash"),
        models: &[("gemini", sighted(1_048_576, 64_000))],
        ..COMPAT
    },
    Vendor {
        name: "anthropic",
        api: Api::Anthropic,
        base_url: Some("https://api.anthropic.com"),
        key: Key::Required("ANTHROPIC_API_KEY"),
        default_model: Some("claude-sonnet-5-5"),
        image_edge: 1568,
        models: &[
            ("claude-haiku-4-5", thinking(Thinking::ByBudget, 200_000, 32_000)),
            ("claude-sonnet-4-5", thinking(Thinking::ByBudget, 200_000, 32_000)),
            ("claude-opus-4-5", thinking(Thinking::ByBudget, 200_000, 32_000)),
            ("claude-3", thinking(Thinking::ByBudget, 200_000, 64_000)),
            ("claude-opus-4", sighted(1_000_000, 64_000)),
            ("claude-sonnet-4", sighted(1_000_000, 64_000)),
            // Thinking is bound from 5.5 on, and 5.0 has no minor number.
            ("claude-opus-5-", BOUND),
            ("claude-opus-5", sighted(1_000_000, 64_000)),
            ("claude-sonnet-5-", BOUND),
            ("claude-sonnet-5", sighted(1_000_000, 64_000)),
            ("claude", BOUND),
            ("", sighted(200_000, 32_000)),
        ],
        ..COMPAT
    },
    Vendor {
        name: "openai",
        api: Api::Responses,
        base_url: Some("https://api.openai.com/v1"),
        key: Key::Required("OPENAI_API_KEY"),
        default_model: Some("gpt-6.2-sol"),
        models: &[
            ("gpt-6", sighted(922_000, 64_000)),
            ("gpt-5.6", sighted(922_000, 64_000)),
            ("gpt-5", sighted(272_000, 64_000)),
            ("gpt-4.1", thinking(Thinking::Never, 1_000_000, 32_000)),
            ("gpt-4o", thinking(Thinking::Never, 128_000, 16_384)),
            ("", sighted(200_000, 32_000)),
        ],
        ..COMPAT
    },
    Vendor {
        name: "ollama",
        base_url: Some("http://127.0.0.1:11434/v1"),
        key: Key::Unused,
        cuts_silently: true,
        models: &[("", blind(32_768, 8_192))],
        ..COMPAT
    },
    COMPAT,
];

impl Vendor {
    pub fn facts(&self, model: &str) -> Facts {
        self.models.iter().find(|(start, _)| model.starts_with(start)).map_or(UNKNOWN, |it| it.1)
    }
}

const fn thinking(thinking: Thinking, window: u64, output: u64) -> Facts {
    Facts { window, output, vision: true, thinking }
}

const fn sighted(window: u64, output: u64) -> Facts {
    thinking(Thinking::ByEffort, window, output)
}

const fn blind(window: u64, output: u64) -> Facts {
    Facts { vision: false, ..sighted(window, output) }
}
