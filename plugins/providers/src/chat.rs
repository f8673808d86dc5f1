//! Chat completions.

mod read;
mod write;

pub use read::Chunks;
pub use write::write;

/// How one vendor's chat completions differ from the rest.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub effort: Effort,
    /// Whether each past reply must come with `reasoning_content`, if only an empty one.
    pub needs_reasoning_back: bool,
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

impl Dialect {
    pub const PLAIN: Self = Self {
        effort: Effort::Flat,
        needs_reasoning_back: false,
        needs_signature: false,
        marks_cache_for: None,
    };
}
