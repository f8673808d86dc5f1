//! The part of the system prompt that teaches RLM mode.
