//! The pinned peers, and the Node that they run on, from npm.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::contender::Contender;
use crate::project;

pub const NODE: &str = "24.24.0";
pub const PI: &str = "1.11.0";
pub const DSH: &str = "0.1.0-rc.8";
pub const CODEX: &str = "0.177.4";
/// npm takes many minutes to resolve dsh, and pnpm takes seconds.
const PNPM: &str = "10.34.10";
const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };

pub struct Peers {
    pub folder: PathBuf,
}

impl Peers {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Installs whatever is missing, with install scripts off.
    pub fn install(&self) -> Result<()> {
        let tools = json!({ "dependencies": { format!("node-linux-{ARCH}"): NODE, "pnpm": PNPM } });
        self.package("tools", &tools, Command::new("npm").args(["--no-audit", "--no-fund", "i"]))?;
        // With newer releases of these five, this dsh does not start.
        let overrides = json!({
            "@deepseek-ai/cordis": "4.0.1",
            "@deepseek-ai/cordis-plugin-hmr": "1.0.16",
            "@deepseek-ai/cordis-plugin-include": "1.0.6",
            "@deepseek-ai/cordis-plugin-loader": "1.0.2",
            "@deepseek-ai/cordis-plugin-timer": "1.1.3",
        });
        let dsh = json!({ "@deepseek-ai/dsh": DSH });
        for (name, manifest) in [
            ("pi", json!({ "dependencies": { "@earendil-works/pi-coding-agent": PI } })),
            ("dsh", json!({ "dependencies": dsh, "pnpm": { "overrides": overrides } })),
            ("codex", json!({ "dependencies": { "@openai/codex": CODEX } })),
        ] {
            let mut pnpm = Command::new(self.node());
            pnpm.arg(self.folder.join("tools/node_modules/pnpm/bin/pnpm.cjs"));
            pnpm.args(["install", "--no-frozen-lockfile", "--config.node-linker=hoisted"]);
            self.package(name, &manifest, pnpm.arg("--store-dir").arg(self.folder.join("store")))?;
        }
        Ok(())
    }

    pub fn node(&self) -> PathBuf {
        self.folder.join(format!("tools/node_modules/node-linux-{ARCH}/bin/node"))
    }

    /// Codex without its Node wrapper.
    pub fn native_codex(&self) -> PathBuf {
        let target = format!("{}-unknown-linux-musl", std::env::consts::ARCH);
        let program = format!("@openai/codex-linux-{ARCH}/vendor/{target}/bin/codex");
        self.modules(Contender::Codex).join(program)
    }

    pub fn modules(&self, peer: Contender) -> PathBuf {
        let name = match peer {
            Contender::Pi => "pi",
            Contender::Codex => "codex",
            _ => "dsh",
        };
        self.folder.join(name).join("node_modules")
    }

    fn package(&self, name: &str, manifest: &Value, installer: &mut Command) -> Result<()> {
        let (folder, manifest) = (self.folder.join(name), manifest.to_string());
        let stamp = folder.join("installed.json");
        if fs::read_to_string(&stamp).is_ok_and(|installed| installed == manifest) {
            return Ok(());
        }
        eprintln!("installing {name} in {}", folder.display());
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("package.json"), &manifest)?;
        // Standard output is for the tables.
        installer.arg("--ignore-scripts").current_dir(&folder).stdout(std::io::stderr());
        project::run(installer)?;
        Ok(fs::write(stamp, manifest)?)
    }
}

/// The space that these take on the disk together.
pub fn megabytes(paths: &[&Path]) -> Result<f64> {
    let du = Command::new("du").arg("-sck").args(paths).output().context("cannot run `du`")?;
    ensure!(du.status.success(), "du failed: {}", String::from_utf8_lossy(&du.stderr));
    let sizes = String::from_utf8(du.stdout)?;
    let total = sizes.lines().last().and_then(|line| line.split('\t').next()?.parse::<f64>().ok());
    Ok(total.context("du printed no total")? * 1024.0 / 1e6)
}
