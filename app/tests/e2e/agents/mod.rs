//! The launcher, the loop, sessions and subagents.
