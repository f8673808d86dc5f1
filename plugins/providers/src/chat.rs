//! Chat completions.

mod read;
mod write;

pub use read::Chunks;
pub use write::write;

use crate::history::Ids;

/// How one vendor's chat completions differ from the rest.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub effort: Effort,
    pub past_thinking: PastThinking,
    pub ids: Ids,
    pub output_field: &'static str,
    /// Whether it takes `stream_options`. If not, it counts without being asked.
    pub asks_for_usage: bool,
    /// Whether it refuses a user's message that directly follows a result.
    pub needs_reply_after_results: bool,
    /// Whether the first call of each past reply must come with a thought signature.
    pub needs_signature: bool,
    /// The start of the names of the models that cache only what is marked.
    pub marks_cache_for: Option<&'static str>,
}

/// Where the effort goes.
#[derive(Clone, Copy)]
pub enum Effort {
    /// In `reasoning_effort`.
    Flat,
    /// In `reasoning.effort`.
    Nested,
    /// `thinking.type` turns it on or off, and `reasoning_effort` has three levels.
    Switched,
}

/// How the thinking of an earlier reply goes back.
#[derive(Clone, Copy, PartialEq)]
pub enum PastThinking {
    /// In the field that it came in, if it came in one.
    AsItCame,
    /// Likewise, and every reply must have `reasoning_content`, if only an empty one.
    Always,
    /// Likewise, and what came in tags goes back in them.
    InTags,
    Never,
}

impl Dialect {
    pub const PLAIN: Self = Self {
        effort: Effort::Flat,
        past_thinking: PastThinking::AsItCame,
        ids: Ids::Any,
        output_field: "max_tokens",
        asks_for_usage: true,
        needs_reply_after_results: false,
        needs_signature: false,
        marks_cache_for: None,
    };
}
