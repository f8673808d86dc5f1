//! Compaction and recall. These measure retrieval, not whether a model chooses to recall.

mod corpus;
mod long_session;
mod real_text;

use super::Benchmark;

pub const ALL: &[Benchmark] =
    &[("recall-long-session", long_session::run), ("recall-real-text", real_text::run)];
