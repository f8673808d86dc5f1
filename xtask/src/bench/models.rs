//! Compaction and recall. These measure retrieval, not whether a model chooses to recall.

pub mod corpus;
mod long_session;
mod real_text;
mod searches;

use super::Benchmark;

pub const ALL: &[Benchmark] = &[
    ("recall-long-session", long_session::run),
    ("recall-real-text", real_text::run),
    ("state-word-search", searches::words),
    ("state-session-search", searches::sessions),
];
