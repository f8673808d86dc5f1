//! From a YAML preset to mounted rows.
