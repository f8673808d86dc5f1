//! Files, commands and their confinement.
