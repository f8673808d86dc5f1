//! Limits on steps, tokens and repeated failures.
