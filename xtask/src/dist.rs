//! `cargo xtask dist`: the wheel, the archive that `distro/install.sh` installs, and their checksums.

mod wheel;

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::project::{self, KERNEL_PINS, root};

#[derive(clap::Args)]
pub struct Args {
    /// Add the kernel's wheels, for machines with no package index
    #[arg(long)]
    offline_bundle: bool,
    /// The Python to fetch wheels for, which should match the other machine's; repeatable
    #[arg(long, value_name = "PROGRAM", default_value = "python3", requires = "offline_bundle")]
    python: Vec<PathBuf>,
    /// Pack this binary, instead of building a release
    #[arg(long, value_name = "PATH")]
    dashr: Option<PathBuf>,
    /// Link for glibc 2.17, with cargo-zigbuild
    #[arg(long, conflicts_with = "dashr")]
    portable: bool,
    /// Instead, package the crates under core/ and build each from its package alone
    #[arg(long, exclusive = true)]
    core_crates: bool,
    /// Where to write [default: target/dist]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    if args.core_crates {
        return package_core();
    }
    let binary = match args.dashr {
        Some(binary) => binary,
        None if args.portable => build_portable()?,
        None => project::build(true)?,
    };
    let out = args.out.unwrap_or(project::target().join("dist"));
    let suffix = if args.offline_bundle { "-offline" } else { "" };
    let name = format!("dashr-{}-{ARCH}-{OS}{suffix}", env!("CARGO_PKG_VERSION"));
    fs::create_dir_all(&out)?;
    let staging = tempfile::tempdir_in(&out)?;
    let contents = staging.path().join(&name);
    fs::create_dir(&contents)?;
    for (from, to) in [
        (binary, "dashr"),
        (root().join("LICENSE"), "LICENSE"),
        (root().join("distro/install.sh"), "install.sh"),
    ] {
        fs::copy(&from, contents.join(to))
            .with_context(|| format!("cannot copy {}", from.display()))?;
    }
    fs::write(contents.join("THIRD-PARTY.txt"), crate::licences::notices()?)?;
    if args.offline_bundle {
        args.python
            .iter()
            .try_for_each(|python| download_wheels(python, &contents.join("wheels")))?;
    }

    let file = format!("{name}.tar.gz");
    let (unfinished, archive) = (staging.path().join(&file), out.join(&file));
    project::run(
        Command::new("tar").arg("-czf").arg(&unfinished).arg("-C").arg(staging.path()).arg(&name),
    )?;
    publish(&unfinished, &out)?;
    let wheel = publish(&wheel::pack(&contents, staging.path())?, &out)?;
    fs::copy(contents.join("install.sh"), out.join("install.sh"))?;
    println!("sh {} {}", out.join("install.sh").display(), archive.display());
    println!("uv tool install {}", wheel.display());
    Ok(())
}

fn build_portable() -> Result<PathBuf> {
    let target = format!("{ARCH}-unknown-linux-gnu");
    let mut cargo = project::cargo();
    cargo.args([
        "zigbuild",
        "--package=dashr",
        "--profile=dist",
        &format!("--target={target}.2.17"),
    ]);
    project::run(&mut cargo)
        .context("`pip install cargo-zigbuild` brings what --portable needs")?;
    Ok(project::target().join(target).join("dist/dashr"))
}

/// Moves a finished file into a folder, with its checksum beside it.
fn publish(file: &Path, folder: &Path) -> Result<PathBuf> {
    let name = file.file_name().unwrap_or_default().display().to_string();
    let checksum = hex::encode(Sha256::digest(fs::read(file)?));
    fs::rename(file, folder.join(&name))?;
    fs::write(folder.join(format!("{name}.sha256")), format!("{checksum}  {name}\n"))?;
    Ok(folder.join(name))
}

fn package_core() -> Result<()> {
    let mut package = project::cargo();
    package.args(["package", "--allow-dirty"]);
    for entry in fs::read_dir(root().join("core"))? {
        package.arg("--package").arg(format!("dashr-{}", entry?.file_name().display()));
    }
    project::run(&mut package)
}

/// Wheels only: a source package would need an index for its build tools.
fn download_wheels(python: &Path, folder: &Path) -> Result<()> {
    let mut pip = Command::new(python);
    pip.args(["-m", "pip", "download", "--quiet", "--no-deps", "--only-binary", ":all:"]);
    project::run(pip.arg("--requirement").arg(root().join(KERNEL_PINS)).arg("--dest").arg(folder))
}
