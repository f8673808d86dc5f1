//! Records the workspace before each turn.
