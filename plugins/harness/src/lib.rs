//! The Continual Harness: notes, memories, skills and subagent specs.
