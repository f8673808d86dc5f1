//! The system prompt, and facts that arrive as messages.
