//! The bundled providers and their dialects, as data.

use crate::api::Api;
use crate::chat::{Dialect, Effort, PastThinking};
use crate::facts::{Facts, UNKNOWN};
use crate::history::Ids;

pub struct Vendor {
    pub name: &'static str,
    pub title: &'static str,
    pub kind: Kind,
    pub api: Api,
    pub base_url: Option<&'static str>,
    /// Where its key is looked for.
    pub variables: &'static [&'static str],
    pub default_model: Option<&'static str>,
    /// The longest side of an image, in pixels.
    pub image_edge: u32,
    /// What is assumed of a model that nobody can tell about.
    pub guess: &'static Facts,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It makes its models, so a name of theirs means the same wherever it is served.
    Maker,
    /// It serves open models at prices of its own.
    Host,
    /// It passes on the makers' models at their prices, and lists the facts of each.
    Reseller,
    /// Each customer has an address, and gives the models their names.
    Azure,
    /// It is the person's own, needs no key, and is asked what it is.
    Server,
}

const COMPAT: Vendor = Vendor {
    name: "compat",
    title: "A server with OpenAI's API",
    kind: Kind::Server,
    api: Api::Chat(Dialect::PLAIN),
    base_url: None,
    variables: &["DASHR_API_KEY"],
    default_model: None,
    image_edge: 2048,
    guess: &UNKNOWN,
};

static LARGE_AND_SIGHTED: Facts = Facts::guess(200_000, 32_000, true);
static SMALL: Facts = Facts::guess(32_768, 8_192, false);

const SWITCHED: Api = Api::Chat(Dialect {
    effort: Effort::Switched,
    past_thinking: PastThinking::Always,
    ..Dialect::PLAIN
});

/// A key of one of these chooses the default model before an added provider does.
pub const FIRST: &[Vendor] = &[
    Vendor {
        kind: Kind::Maker,
        api: SWITCHED,
        default_model: Some("deepseek-flash"),
        ..host("deepseek", "DeepSeek", "https://api.deepseek.com", &["DEEPSEEK_API_KEY"])
    },
    Vendor {
        kind: Kind::Reseller,
        api: Api::Chat(Dialect {
            effort: Effort::Nested,
            marks_cache_for: Some("anthropic/"),
            ..Dialect::PLAIN
        }),
        default_model: Some("deepseek/deepseek-v4-flash"),
        image_edge: 1568,
        ..host("openrouter", "OpenRouter", "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"])
    },
    Vendor {
        kind: Kind::Maker,
        api: Api::Chat(Dialect { needs_signature: true, ..Dialect::PLAIN }),
        default_model: Some("gemini-3.8-flash"),
        ..host(
            "gemini",
            "Gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            &["GEMINI_API_KEY"],
        )
    },
    Vendor {
        kind: Kind::Maker,
        api: Api::Anthropic,
        default_model: Some("claude-sonnet-5-5"),
        image_edge: 1568,
        guess: &LARGE_AND_SIGHTED,
        ..host("anthropic", "Anthropic", "https://api.anthropic.com", &["ANTHROPIC_API_KEY"])
    },
    Vendor {
        kind: Kind::Maker,
        api: Api::Responses,
        default_model: Some("gpt-6.2-sol"),
        guess: &LARGE_AND_SIGHTED,
        ..host("openai", "OpenAI", "https://api.openai.com/v1", &["OPENAI_API_KEY"])
    },
    Vendor {
        kind: Kind::Server,
        guess: &SMALL,
        ..host("ollama", "Ollama", "http://127.0.0.1:11434/v1", &["OLLAMA_API_KEY"])
    },
    COMPAT,
];

/// These come after the added providers, whose default they must not displace.
pub const LATER: &[Vendor] = &[
    Vendor {
        kind: Kind::Maker,
        default_model: Some("grok-4.7"),
        ..host("xai", "xAI", "https://api.x.ai/v1", &["XAI_API_KEY"])
    },
    Vendor {
        kind: Kind::Maker,
        api: Api::Chat(Dialect {
            past_thinking: PastThinking::Never,
            ids: Ids::NineCharacters,
            asks_for_usage: false,
            needs_reply_after_results: true,
            ..Dialect::PLAIN
        }),
        default_model: Some("mistral-large-4"),
        ..host("mistral", "Mistral", "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"])
    },
    Vendor {
        kind: Kind::Maker,
        api: Api::Chat(Dialect { past_thinking: PastThinking::Always, ..Dialect::PLAIN }),
        default_model: Some("kimi-k3"),
        ..host("moonshot", "Moonshot", "https://api.moonshot.ai/v1", &["MOONSHOT_API_KEY"])
    },
    Vendor {
        kind: Kind::Maker,
        api: SWITCHED,
        default_model: Some("glm-5.3"),
        ..host("zai", "Z.ai", "https://api.z.ai/api/paas/v4", &["ZAI_API_KEY", "ZHIPU_API_KEY"])
    },
    Vendor {
        kind: Kind::Maker,
        api: Api::Chat(Dialect { past_thinking: PastThinking::InTags, ..Dialect::PLAIN }),
        default_model: Some("MiniMax-M3"),
        ..host("minimax", "MiniMax", "https://api.minimax.io/v1", &["MINIMAX_API_KEY"])
    },
    Vendor {
        kind: Kind::Maker,
        default_model: Some("qwen3.8-max"),
        ..host(
            "dashscope",
            "Alibaba Model Studio",
            "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
            &["DASHSCOPE_API_KEY"],
        )
    },
    Vendor {
        api: Api::Chat(Dialect { past_thinking: PastThinking::Never, ..Dialect::PLAIN }),
        default_model: Some("openai/gpt-oss-120b"),
        ..host("groq", "Groq", "https://api.groq.com/openai/v1", &["GROQ_API_KEY"])
    },
    Vendor {
        default_model: Some("gpt-oss-120b"),
        ..host("cerebras", "Cerebras", "https://api.cerebras.ai/v1", &["CEREBRAS_API_KEY"])
    },
    Vendor {
        default_model: Some("zai-org/GLM-5.3"),
        ..host("together", "Together", "https://api.together.ai/v1", &["TOGETHER_API_KEY"])
    },
    Vendor {
        default_model: Some("accounts/fireworks/models/kimi-k3"),
        ..host(
            "fireworks",
            "Fireworks",
            "https://api.fireworks.ai/inference/v1",
            &["FIREWORKS_API_KEY"],
        )
    },
    host("deepinfra", "DeepInfra", "https://api.deepinfra.com/v1/openai", &["DEEPINFRA_API_KEY"]),
    Vendor {
        name: "azure",
        title: "Azure OpenAI",
        kind: Kind::Azure,
        api: Api::Chat(Dialect { output_field: "max_completion_tokens", ..Dialect::PLAIN }),
        variables: &["AZURE_OPENAI_API_KEY", "AZURE_API_KEY"],
        ..COMPAT
    },
];

pub fn all() -> impl Iterator<Item = &'static Vendor> {
    FIRST.iter().chain(LATER)
}

pub fn named(name: &str) -> Option<&'static Vendor> {
    all().find(|vendor| vendor.name == name)
}

const fn host(
    name: &'static str,
    title: &'static str,
    base_url: &'static str,
    variables: &'static [&'static str],
) -> Vendor {
    Vendor { name, title, kind: Kind::Host, base_url: Some(base_url), variables, ..COMPAT }
}
