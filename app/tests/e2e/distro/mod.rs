//! Presets, plugins and the installer.

mod installer;
mod plugins;
mod presets;

use std::path::{Path, PathBuf};

/// Cargo runs a test in its package's folder.
fn checkout() -> PathBuf {
    Path::new("..").canonicalize().unwrap()
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}
