//! Providers, compaction and recall.
