//! Undo, rewind, and what is stored for them.
