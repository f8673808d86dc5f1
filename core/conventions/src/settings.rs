//! `.claude/settings.json`, and `settings.local.json` beside it.

use dashr_sdk::prelude::*;

use crate::Places;
use crate::files::{read_json, texts, unquoted};
use crate::hooks::Hook;
use crate::trust::{Item, Kind};

const NAMES: [&str; 2] = ["settings.json", "settings.local.json"];
/// Keys that a person would miss. The others are about another program's screen and account.
const UNUSED: [&str; 3] = ["env", "enabledPlugins", "sandbox"];
const RULES: [&str; 3] = ["allow", "ask", "deny"];

pub struct Settings {
    pub path: Utf8PathBuf,
    /// The project's folder that it is in. The user's own is in none.
    pub project: Option<Utf8PathBuf>,
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    pub hooks: Vec<Hook>,
    pub disables_hooks: bool,
    /// The servers of `.mcp.json` that are not wanted.
    pub disabled_servers: Vec<String>,
    /// What DASHR cannot use of it.
    pub unused: Vec<String>,
}

impl Settings {
    /// The user's, and then the project's from its top down.
    pub fn all(places: &Places) -> Vec<Result<Self>> {
        let user = places.user.iter().map(|home| (home.join(".claude").join(NAMES[0]), None));
        let project = places.project.iter().flat_map(|folder| {
            NAMES.map(|name| (folder.join(".claude").join(name), Some(folder.clone())))
        });
        let read = |(path, project)| Self::read(path, project).transpose();
        user.chain(project).filter_map(read).collect()
    }

    fn read(path: Utf8PathBuf, project: Option<Utf8PathBuf>) -> Result<Option<Self>> {
        let Some(file) = read_json(&path)? else { return Ok(None) };
        let mut unused = unused_keys(&file);
        let [allow, ask, deny] = RULES.map(|it| texts(&file["permissions"][it]));
        let hooks = Hook::all(&file["hooks"], &mut unused);
        let disables_hooks = unquoted(&file["disableAllHooks"]) == true;
        let disabled_servers = texts(&file["disabledMcpjsonServers"]);
        Ok(Some(Self {
            path,
            project,
            allow,
            ask,
            deny,
            hooks,
            disables_hooks,
            disabled_servers,
            unused,
        }))
    }

    /// What must be trusted for one of its `allow` rules to count.
    pub fn allowing(&self, rule: &str) -> Option<Item> {
        self.project.as_ref().map(|_| Item::new(Kind::Rule, &self.path, rule.to_owned()))
    }

    /// What must be trusted for one of its hooks to run.
    pub fn running(&self, hook: &Hook) -> Option<Item> {
        self.project.as_ref().map(|_| hook.item(&self.path))
    }

    /// The hooks that are not switched off, each with its file. A project can switch off only its own.
    pub fn hooks_of(all: &[Self]) -> impl Iterator<Item = (&Self, &Hook)> {
        let is_off = |file: &Self| {
            all.iter()
                .any(|it| it.disables_hooks && (it.project.is_none() || file.project.is_some()))
        };
        let files = all.iter().filter(move |file| !is_off(file));
        files.flat_map(|file| file.hooks.iter().map(move |hook| (file, hook)))
    }
}

/// These include rules that are misspelt or misplaced, as their writer believes that they hold.
fn unused_keys(file: &Value) -> Vec<String> {
    let keys = |object: &Value| {
        Vec::from_iter(object.as_object().into_iter().flatten().map(|it| it.0.clone()))
    };
    let is_missed = |key: &String| match key.as_str() {
        "hooks" => false,
        "permissions" => !(file[key].is_object() || file[key].is_null()),
        _ if UNUSED.contains(&key.as_str()) || RULES.contains(&key.as_str()) => true,
        _ => ["hook", "permission"].contains(&key.to_lowercase().trim_end_matches('s')),
    };
    let inner = keys(&file["permissions"]).into_iter().filter(|it| !RULES.contains(&it.as_str()));
    let missed = keys(file).into_iter().filter(is_missed);
    missed
        .chain(inner.map(|key| format!("permissions.{key}")))
        .map(|key| format!("`{key}`"))
        .collect()
}
