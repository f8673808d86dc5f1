//! The Python client's wheel, with the binary added as its one script.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::project::{self, root};

/// No wheel is tagged for an older one.
const OLDEST_GLIBC: u32 = 17;

/// Packs the binary and the licences in `contents`, and returns the wheel, which is in `scratch`.
pub fn pack(contents: &Path, scratch: &Path) -> Result<PathBuf> {
    let [tools, pure, unpacked, packed] =
        ["tools", "pure", "unpacked", "packed"].map(|it| scratch.join(it));
    project::run(Command::new("python3").args(["-m", "venv"]).arg(&tools))?;
    let tool = |name: &str| Command::new(tools.join("bin").join(name));
    project::run(tool("pip").args(["install", "--quiet", "wheel"]))?;
    let client = root().join("clients/python");
    project::run(tool("pip").args(["wheel", "--quiet", "--no-deps", "-w"]).arg(&pure).arg(client))?;
    project::run(tool("wheel").arg("unpack").arg(only_entry(&pure)?).arg("--dest").arg(&unpacked))?;

    let folder = only_entry(&unpacked)?;
    let name = folder.file_name().unwrap_or_default().display().to_string();
    let (scripts, info) =
        (folder.join(format!("{name}.data/scripts")), folder.join(format!("{name}.dist-info")));
    fs::create_dir_all(&scripts)?;
    fs::copy(contents.join("dashr"), scripts.join("dashr"))?;
    for licence in ["LICENSE", "THIRD-PARTY.txt"] {
        fs::copy(contents.join(licence), info.join(licence))?;
    }
    let tag = platform(&fs::read(scripts.join("dashr"))?);
    let about = format!(
        "Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: py3-none-{tag}\n"
    );
    fs::write(info.join("WHEEL"), about)?;
    fs::create_dir(&packed)?;
    project::run(tool("wheel").arg("pack").arg(&folder).arg("--dest-dir").arg(&packed))?;
    only_entry(&packed)
}

/// On Linux the tag has the newest version of glibc that the binary asks for.
fn platform(binary: &[u8]) -> String {
    if OS == "macos" {
        return format!("macosx_11_0_{}", if ARCH == "aarch64" { "arm64" } else { ARCH });
    }
    let names = binary.split(|byte| *byte == 0).filter_map(|text| text.strip_prefix(b"GLIBC_2."));
    let minors =
        names.filter_map(|rest| str::from_utf8(rest).ok()?.split('.').next()?.parse().ok());
    format!("manylinux_2_{}_{ARCH}", minors.fold(OLDEST_GLIBC, u32::max))
}

fn only_entry(folder: &Path) -> Result<PathBuf> {
    let entry = fs::read_dir(folder)?.next();
    Ok(entry.with_context(|| format!("nothing was made in {}", folder.display()))??.path())
}
