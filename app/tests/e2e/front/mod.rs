//! The terminal UI, editors, exports and replay.
