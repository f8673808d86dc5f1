//! Graphs of child agents, and loops of fresh ones.
