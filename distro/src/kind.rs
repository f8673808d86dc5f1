//! The kinds of plugin, and telling them apart.

use camino::Utf8Path;
use dashr_preset::yaml;
use dashr_sdk::{Code, Result};
use serde::{Deserialize, Serialize};

use crate::{pack, python};

/// What a plugin is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Rust, in a library.
    Native,
    /// One of dsh's npm plugins.
    Dsh,
    /// A folder with a `plugin.py`.
    Python,
    /// A Claude Code plugin or an Agent Plugin.
    Pack,
}

impl Kind {
    /// What is in a folder. What a market lists is a pack unless it is plainly something else.
    pub(crate) fn of(folder: &Utf8Path, is_listed: bool) -> Result<Self> {
        let says = |file: &str, word: &str| {
            yaml::read(&folder.join(file)).is_ok_and(|text| text.contains(word))
        };
        let has = |file: &str| folder.join(file).is_file();
        Ok(if says("Cargo.toml", "dashr") {
            Self::Native
        } else if says(python::MAIN, dashr_sidecar::python::LIBRARY) {
            Self::Python
        } else if !is_listed && says("package.json", "cordis") {
            Self::Dsh
        } else if pack::has_manifest(folder) {
            Self::Pack
        } else if says("package.json", "cordis") {
            Self::Dsh
        } else if is_listed {
            Self::Pack
        } else if has("Cargo.toml") {
            Self::Native
        } else if has(python::MAIN) {
            Self::Python
        } else if has(crate::market::INDEX) {
            return Err(Code::Config.error("it is a market; `dashr plugin market add` takes that"));
        } else if pack::has_parts(folder) {
            Self::Pack
        } else {
            return Err(Code::Config.error(
                "it has no Cargo.toml, plugin.py or manifest of a pack; `dashr plugin new` makes \
                 a plugin",
            ));
        })
    }

    /// What a person is told before anything of such a plugin runs.
    pub fn trust(self) -> &'static str {
        match self {
            Self::Native => {
                "A native plugin is trusted code: its build and its library run outside the \
                 sandbox, with all your rights."
            }
            Self::Dsh => {
                "A dsh plugin is trusted code: no install script runs, but the plugin is started \
                 now, outside the sandbox, to see what it needs."
            }
            Self::Python => {
                "A Python plugin runs inside the sandbox. Its dependencies are trusted code: they \
                 are installed outside it."
            }
            Self::Pack => {
                "A pack's hooks and servers are trusted code. Nothing of it runs until a preset \
                 has its row, or it is checked."
            }
        }
    }

    /// That of its file or folder in the store.
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Native => std::env::consts::DLL_EXTENSION,
            Self::Dsh => "npm",
            Self::Python => "python",
            Self::Pack => "pack",
        }
    }
}
