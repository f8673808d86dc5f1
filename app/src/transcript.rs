//! A log as a person reads it.
