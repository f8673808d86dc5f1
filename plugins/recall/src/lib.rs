//! Archives compacted context, and gives it back word for word.
