//! Puts the functions that every run calls side by side in a release binary.
//!
//! The system maps code 64 KB or more at a time, so scattered functions bring most of the binary
//! into memory. `cargo xtask hot-functions` writes the list. A stale one only saves less.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const HOT_FUNCTIONS: &str = include_str!("hot-functions.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=hot-functions.txt");
    if variable("PROFILE") != "release" || variable("TARGET") != "x86_64-unknown-linux-gnu" {
        return Ok(());
    }
    let sections = |start| format!(".text.{start}* .text.unlikely.{start}*\n");
    let sections: String = HOT_FUNCTIONS.lines().map(sections).collect();
    let script = PathBuf::from(variable("OUT_DIR")).join("hot.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.hot : {{ *({sections}) }} }} INSERT BEFORE .text;"),
    )?;
    if links_with(&script)? {
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
    Ok(())
}

/// The user may have chosen a linker that takes no script, such as mold.
fn links_with(script: &Path) -> io::Result<bool> {
    let source = script.with_file_name("empty.rs");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source).arg("-o").arg(source.with_extension(""));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.arg(format!("-Clink-arg=-T{}", script.display())).output()?.status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
