//! Append-only session logs on disk.
