//! Which preset to run, and the flags that are laid over it.

use dashr_preset::{Preset, Setting};
use dashr_sdk::Result;
use serde_json::Value;

/// From the narrowest to the widest.
const SANDBOX_MODES: [&str; 3] = ["read-only", "workspace-write", "danger-full-access"];

/// What the command line asks for.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// A name or a path, from `--preset` or `DASHR_PRESET`.
    pub preset: Option<String>,
    /// A resumed session's record, which is used when no preset is named.
    pub recorded: Option<Value>,
    /// The last layer, in order.
    pub overrides: Vec<Override>,
    /// Whether the preset's lockfile has to match.
    pub locked: bool,
}

/// One config value from a flag.
#[derive(Clone, Debug)]
pub struct Override {
    pub(crate) setting: Setting,
}

impl Selection {
    /// This preset, with no flags.
    pub fn of(preset: impl Into<String>) -> Self {
        Self { preset: Some(preset.into()), ..Self::default() }
    }
}

impl Override {
    /// Reads the `ROW.KEY=VALUE` of `--set`.
    pub fn set(text: &str) -> Result<Self> {
        Ok(Self { setting: Setting::parse(text)? })
    }

    /// The value that a flag, such as `--model`, gives to a row's key.
    pub fn flag(flag: &str, row: &str, key: &str, value: Value) -> Self {
        Self { setting: Setting::literal(flag, row, key, value) }
    }

    /// Whether a resumed session keeps it, given the preset that would be recorded without it.
    /// Of the rows `sandbox` and `budget`, only what narrows the sandbox is kept.
    pub(crate) fn is_recorded(&self, preset: &Preset) -> bool {
        let width = |mode: &Value| SANDBOX_MODES.iter().position(|it| mode == it);
        match self.setting.parts() {
            ("sandbox", "mode", mode) => {
                let before = preset.value("sandbox", "mode").and_then(|mode| width(&mode));
                width(mode).is_some_and(|width| width <= before.unwrap_or(1))
            }
            ("sandbox", "network", is_allowed) => *is_allowed == false,
            ("sandbox", key @ ("deny_read" | "allow_hosts" | "protect_git"), _) => {
                preset.value("sandbox", key).is_none()
            }
            ("sandbox" | "budget", ..) => false,
            _ => true,
        }
    }
}
