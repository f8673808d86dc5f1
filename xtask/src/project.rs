//! Where the project is, and how its binary is built.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The versions of the kernel's packages, from the root.
pub const KERNEL_PINS: &str = "plugins/ipython/requirements.txt";

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new("."))
}

/// Cargo's target folder.
pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Cargo, at the root of the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root());
    // `cargo run` sets these for xtask. Build scripts that watch them would run again each time.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    cargo
}

/// Runs a command that must succeed.
pub fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let status =
        command.status().with_context(|| format!("cannot run `{name}`; is it installed?"))?;
    let arguments: Vec<_> =
        command.get_args().map(|argument| argument.display().to_string()).collect();
    ensure!(status.success(), "`{name} {}` failed ({status})", arguments.join(" "));
    Ok(())
}

/// Builds `dashr`, as it is shipped or for debugging, and returns its path.
pub fn build(as_shipped: bool) -> Result<PathBuf> {
    run(cargo()
        .args(["build", "--package", "dashr"])
        .args(as_shipped.then_some("--profile=dist")))?;
    Ok(target().join(if as_shipped { "dist/dashr" } else { "debug/dashr" }))
}
