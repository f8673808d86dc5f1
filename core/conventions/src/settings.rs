//! `.claude/settings.json`, and `settings.local.json` beside it.

use dashr_sdk::prelude::*;

use crate::Places;
use crate::files::{read_json, texts};
use crate::hooks::Hook;
use crate::trust::{Item, Kind};

const NAMES: [&str; 2] = ["settings.json", "settings.local.json"];
/// Keys that a person would miss. The others are about another program's screen and account.
const UNUSED: [&str; 5] = [
    "/env",
    "/enabledPlugins",
    "/sandbox",
    "/permissions/additionalDirectories",
    "/permissions/defaultMode",
];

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
        let unused = UNUSED.into_iter().filter(|key| file.pointer(key).is_some());
        let mut unused = unused.map(|key| format!("`{}`", key[1..].replace('/', "."))).collect();
        let [allow, ask, deny] = ["allow", "ask", "deny"].map(|it| texts(&file["permissions"][it]));
        let hooks = Hook::all(&file["hooks"], &mut unused);
        let disables_hooks = file["disableAllHooks"] == true;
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
