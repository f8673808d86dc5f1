//! Which preset to run, and what the person has laid over it.

use dashr_distro::{Override, Plan, Selection};
use dashr_sdk::host::{Paths, Trust};
use dashr_sdk::prelude::*;

/// The keys of the row `llm` that describe one model.
const OF_ONE_MODEL: [&str; 4] = ["base_url", "context_window", "max_output_tokens", "vision"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    /// A name or a path.
    pub preset: Option<String>,
    /// A session's record of its preset, for when none is named.
    pub recorded: Option<Value>,
    /// Each as `ROW.KEY=VALUE`.
    pub set: Vec<String>,
    pub flags: Vec<Flag>,
    /// Whether the preset's lockfile has to match.
    pub locked: bool,
    /// Whether to trust the workspace for this run.
    pub trusts_workspace: bool,
    /// What that came to when the session began.
    pub lent_trust: Option<Trust>,
}

/// The value that a flag, such as `--model`, gives to a row's key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    pub name: String,
    pub row: String,
    pub key: String,
    pub value: Value,
}

impl Flag {
    pub fn new(name: &str, row: &str, key: &str, value: Value) -> Self {
        Self { name: name.into(), row: row.into(), key: key.into(), value }
    }
}

impl Choice {
    /// This preset or the default one, with nothing laid over it.
    pub fn of(preset: Option<String>) -> Self {
        Self { preset, ..Self::default() }
    }

    /// Whether a flag says which model to use, or how hard it should think.
    pub(crate) fn names_a_model(&self) -> bool {
        let is_set = |key| self.set.iter().any(|it| it.starts_with(&format!("llm.{key}=")));
        let is_flagged = |key| self.flags.iter().any(|it| it.row == "llm" && it.key == key);
        ["model", "effort"].into_iter().any(|key| is_set(key) || is_flagged(key))
    }

    /// A record takes the place of the defaults in the environment, and gives way to flags.
    pub fn selection(&self, paths: &Paths) -> Result<Selection> {
        let default = |variable| {
            std::env::var(variable).ok().filter(|it| !it.is_empty() && self.recorded.is_none())
        };
        let mut overrides = Vec::new();
        if let Some(model) = default("DASHR_MODEL") {
            overrides.push(Override::flag("DASHR_MODEL", "llm", "model", json!(model)));
        }
        for text in &self.set {
            overrides.push(Override::set(text)?);
        }
        let flag = |it: &Flag| Override::flag(&it.name, &it.row, &it.key, it.value.clone());
        overrides.extend(self.flags.iter().map(flag));
        let preset = self.preset.clone().or_else(|| default("DASHR_PRESET"));
        let preset =
            preset.or_else(|| self.recorded.is_none().then(|| self.projects_preset(paths))?);
        Ok(Selection { preset, recorded: self.recorded.clone(), overrides, locked: self.locked })
    }

    /// A preset's URL and limits describe its own model. When the flags choose another provider,
    /// those are dropped, or that provider's key would be sent to the wrong server.
    pub async fn plan(&self, paths: &Paths) -> Result<Plan> {
        let mut selection = self.selection(paths)?;
        let plan = dashr_distro::plan(paths, &selection).await?;
        let llm = |plan: &Plan| plan.config("llm").cloned().unwrap_or_default();
        let provider = |llm: &Value| Some(llm["model"].as_str()?.split('/').next()?.to_lowercase());
        let unflagged = Selection { overrides: Vec::new(), locked: false, ..selection.clone() };
        let may_have_own = unflagged.preset.is_some()
            || unflagged.recorded.is_some()
            || dashr_distro::finder(paths).own("default").is_some();
        if selection.overrides.is_empty() || !may_have_own {
            return Ok(plan);
        }
        // A preset that is whole only with its flags has no model of its own to differ from.
        let own = dashr_distro::plan(paths, &unflagged).await;
        let own = own.map(|plan| llm(&plan)).unwrap_or_default();
        if provider(&own).is_none() || provider(&own) == provider(&llm(&plan)) {
            return Ok(plan);
        }
        let dropped = OF_ONE_MODEL.map(|key| Override::flag("--model", "llm", key, Value::Null));
        selection.overrides.splice(..0, dropped);
        dashr_distro::plan(paths, &selection).await
    }
}
