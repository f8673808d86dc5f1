//! The choice of model, and retries.
