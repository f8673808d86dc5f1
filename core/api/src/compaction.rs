//! Summaries that stand in for old context.
