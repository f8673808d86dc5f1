//! The bundled plugins, the plugin store and lockfiles.

mod bundled;
