//! Presets, plugins and lockfiles.
