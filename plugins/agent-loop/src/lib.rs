//! The agent loop and its inbox.
