//! A smoke scenario: what to seed, what the scripted model says, and what must come of it.

use std::collections::BTreeMap;
use std::time::Duration;

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use dashr_preset::{Row, yaml};
use dashr_sdk::host::Paths;
use dashr_sdk::{Code, Result, text};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::{Ran, last_lines, run_logged};
use crate::files;

const RUN_TIME_LIMIT: Duration = Duration::from_secs(600);
/// The plugins that read `~/.claude/settings.json`.
const READ_SETTINGS: [&str; 2] = ["hooks", "permissions"];

/// For whatever brings no scenario: one turn, in which the model answers at once.
const DEFAULT: &str = "{script: {replies: [{say: Ready.}]}, expect: {answer: Ready.}}";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Scenario {
    pub preset: Option<String>,
    pub config: Map<String, Value>,
    pub plugins: Vec<Value>,
    flags: Vec<String>,
    files: BTreeMap<Utf8PathBuf, String>,
    home: BTreeMap<Utf8PathBuf, String>,
    prompt: Option<String>,
    script: Option<Value>,
    expect: Expected,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expected {
    status: Option<String>,
    answer: String,
    files: BTreeMap<Utf8PathBuf, String>,
    events: Vec<String>,
    output: Vec<String>,
}

impl Scenario {
    pub fn parse(text: &str) -> Result<Self> {
        yaml::parse("the smoke scenario", if text.is_empty() { DEFAULT } else { text })
    }

    /// Writes its files and its script, and returns the name of the scripted model.
    pub fn seed(&self, paths: &Paths, scratch: &Utf8Path) -> Result<String> {
        for (folder, seeds) in [(&paths.workspace, &self.files), (&paths.home, &self.home)] {
            for (path, content) in seeds {
                // The scratch home's `presets` is a link to the person's own.
                let is_linked = *folder == paths.home && path.starts_with("presets");
                if is_linked || !path.components().all(|it| matches!(it, Utf8Component::Normal(_)))
                {
                    return Err(Code::Config.error(format!(
                        "the smoke scenario seeds {path}, which is outside its scratch folders"
                    )));
                }
                files::replace(&folder.join(path), content.as_bytes())?;
            }
        }
        let script =
            self.script.clone().unwrap_or_else(|| json!({ "replies": [{ "say": "Ready." }] }));
        let path = scratch.join("script.yml");
        files::replace(&path, &serde_json::to_vec(&script)?)?;
        Ok(format!("script/{path}"))
    }

    /// Keeps the person's own hooks and rules out of the run, unless it is about such settings.
    pub fn ignore_own_settings(&mut self, rows: &[Row]) {
        if self.files.keys().any(|path| path.starts_with(".claude")) {
            return;
        }
        for row in rows.iter().filter(|it| READ_SETTINGS.contains(&&*it.plugin.manifest.name)) {
            self.flags.push(format!("--set={}.settings=false", row.id));
        }
    }

    /// Runs the real launcher, and compares.
    pub async fn run(
        &self,
        paths: &Paths,
        preset: &str,
        model: &str,
        scratch: &Utf8Path,
    ) -> Result<()> {
        let mut run = Command::new(&paths.launcher);
        run.args(["run", "--json", "--preset", preset, "--model", model]).args(&self.flags);
        run.args(["--", self.prompt.as_deref().unwrap_or("Say when you are ready.")]);
        let ran = run_logged(&mut run, &scratch.join("smoke"), RUN_TIME_LIMIT).await?;
        self.expect.compare(&ran, &paths.workspace).map_err(|it| Code::Failed.error(it))
    }
}

impl Expected {
    fn compare(&self, ran: &Ran, workspace: &Utf8Path) -> Result<(), String> {
        let events: Vec<Value> =
            ran.stdout.lines().filter_map(|it| serde_json::from_str(it).ok()).collect();
        let Some(result) = events.last().filter(|event| event["type"] == "result") else {
            return Err(format!(
                "the run gave no result ({}):\n{}",
                ran.status,
                last_lines(&ran.stderr)
            ));
        };
        let status = self.status.as_deref().unwrap_or("completed");
        if result["status"] != status || status == "completed" && !ran.status.success() {
            let (actual, said) = (&result["status"], last_lines(&ran.stderr));
            return Err(format!(
                "the run ended as {actual} ({}), not \"{status}\":\n{said}",
                ran.status
            ));
        }
        holds("the answer", result["text"].as_str().unwrap_or_default(), &self.answer)?;
        for (path, expected) in &self.files {
            let content = std::fs::read_to_string(workspace.join(path));
            holds(path.as_str(), &content.map_err(|error| format!("{path}: {error}"))?, expected)?;
        }
        if let Some(kind) =
            self.events.iter().find(|kind| events.iter().all(|it| it["type"] != **kind))
        {
            return Err(format!("the run logged no `{kind}` event"));
        }
        let is_printed = |text: &&String| {
            ran.stderr.contains(*text)
                || ran.stdout.contains(*text)
                || events.iter().any(|it| mentions(it, text))
        };
        match self.output.iter().find(|text| !is_printed(text)) {
            Some(text) => Err(format!("the run never printed {text:?}")),
            None => Ok(()),
        }
    }
}

fn holds(what: &str, actual: &str, expected: &str) -> Result<(), String> {
    if actual.contains(expected) {
        return Ok(());
    }
    Err(format!("{what} lacks {expected:?}; it is {:?}", text::clip(actual, 300)))
}

/// Finds a text that JSON would escape.
fn mentions(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| mentions(item, text)),
        Value::Object(entries) => entries.values().any(|entry| mentions(entry, text)),
        _ => false,
    }
}
