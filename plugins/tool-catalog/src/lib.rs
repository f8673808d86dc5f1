//! The tools of a kernel, as Python signatures in the system prompt.
