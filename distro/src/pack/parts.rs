//! Finding a pack's parts, and those that DASHR cannot use.

use camino::{Utf8Path, Utf8PathBuf};
use dashr_conventions::hooks::EVENTS;
use dashr_sdk::{Code, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::definition::Definition;
use crate::files::{read_json, within};
use crate::market;

const HOOKS: &str = "hooks/hooks.json";
const SERVERS: &str = ".mcp.json";
const SKILL: &str = "SKILL.md";
/// What Claude Code has and DASHR lacks: the manifest's key, the usual place, and its name.
const FOREIGN: [(&str, &str, &str); 7] = [
    ("lspServers", ".lsp.json", "language servers"),
    ("outputStyles", "output-styles", "output styles"),
    ("workflows", "workflows", "workflows"),
    ("monitors", "monitors", "monitors"),
    ("themes", "themes", "themes"),
    ("channels", "channels.json", "channels"),
    ("settings", "settings.json", "settings"),
];
/// Words in a hook's script that show that it counts on more of Claude Code than the protocol.
const HOOK_HABITS: [(&str, &str); 2] = [
    ("CLAUDE_ENV_FILE", "what its hooks would write to `CLAUDE_ENV_FILE`"),
    ("transcript_path", "hooks that read the transcript, since DASHR's log has another format"),
];

/// Paths start from the pack's root.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Parts {
    pub skills: Vec<Utf8PathBuf>,
    pub commands: Vec<Utf8PathBuf>,
    pub agents: Vec<Utf8PathBuf>,
    pub hooks: std::collections::BTreeMap<String, Vec<Value>>,
    pub servers: Map<String, Value>,
    /// Each ends the sentence "DASHR cannot use".
    pub unused: Vec<String>,
}

/// Whether a folder with no manifest is a pack all the same.
pub(crate) fn has_parts(folder: &Utf8Path) -> bool {
    [SKILL, "skills", "commands", "agents", HOOKS, SERVERS]
        .iter()
        .any(|it| folder.join(it).exists())
}

impl Parts {
    pub fn find(root: &Utf8Path, definition: &Definition) -> Result<Self> {
        let mut parts = Self::default();
        if definition.is_agent_plugin {
            parts.find_agent_plugins(root, definition);
        } else {
            parts.find_claude_codes(root, definition)?;
        }
        parts.skills.retain(|it| count(&root.join(it), is_skill) > 0);
        parts.unused.dedup();
        Ok(parts)
    }

    pub fn is_empty(&self) -> bool {
        let paths = self.skills.len() + self.commands.len() + self.agents.len();
        paths + self.hooks.len() + self.servers.len() == 0
    }

    fn find_claude_codes(&mut self, root: &Utf8Path, definition: &Definition) -> Result<()> {
        let usual = |path: &str| Vec::from_iter(root.join(path).exists().then(|| path.into()));
        self.skills = self.paths(root, definition, "skills");
        // Several entries share a market's root, each with its own skills.
        if !(root.join(market::INDEX).exists() && definition.entry.contains_key("skills")) {
            self.skills.retain(|it| !it.starts_with("skills"));
            self.skills.extend(usual("skills"));
        }
        if self.skills.is_empty() && root.join(SKILL).is_file() {
            self.skills.push(Utf8PathBuf::new());
        }
        [self.commands, self.agents] =
            ["commands", "agents"].map(|key| match definition.values(key).next() {
                Some(_) => self.paths(root, definition, key),
                None => usual(key),
            });
        for (file, hooks) in self.documents(root, definition, "hooks", HOOKS)? {
            self.add_hooks(&hooks).ok_or_else(|| {
                Code::Config
                    .error(format!("in {file}, each event needs a list of {{\"hooks\": […]}}"))
            })?;
        }
        for (_, servers) in self.documents(root, definition, "mcpServers", SERVERS)? {
            servers.into_iter().for_each(|(name, server)| self.add_server(name, server));
        }
        for (word, what) in HOOK_HABITS {
            let scripts = root.join("hooks").read_dir_utf8().into_iter().flatten().flatten();
            let mut texts = scripts.filter_map(|it| std::fs::read_to_string(it.path()).ok());
            if !self.hooks.is_empty() && texts.any(|text| text.contains(word)) {
                self.unused.push(what.into());
            }
        }
        for (key, place, what) in FOREIGN {
            if root.join(place).exists() {
                self.unused.push(format!("its {what} ({place})"));
            } else if definition.values(key).next().is_some() {
                self.unused.push(format!("its {what} (`{key}`)"));
            }
        }
        for needed in definition.values("dependencies") {
            let name = word(needed.get("name").unwrap_or(needed));
            self.unused.push(format!("its dependency on `{name}`; add that yourself"));
        }
        Ok(())
    }

    /// In this format a bad part is passed over, and the rest loads.
    fn find_agent_plugins(&mut self, root: &Utf8Path, definition: &Definition) {
        let folders = root.join("skills").read_dir_utf8().into_iter().flatten().flatten();
        let skills = folders.filter(|it| it.path().join(SKILL).is_file());
        self.skills = skills.map(|it| Utf8Path::new("skills").join(it.file_name())).collect();
        self.skills.sort();
        self.unused
            .extend(definition.unknown_keys().map(|it| format!("the key `{it}` of plugin.json")));
        let path = root.join("mcp.json");
        let file = if path.exists() { read_json(&path, "mcp.json") } else { Ok(Value::Null) };
        let file = file.unwrap_or_else(|error| {
            self.unused.push(format!("its servers, as {error}"));
            Value::Null
        });
        for (name, server) in file["mcpServers"].as_object().into_iter().flatten() {
            match rooted(root, server.clone()) {
                Ok(server) => self.add_server(name.clone(), server),
                Err(error) => self.unused.push(format!("its server `{name}`, as {error}")),
            }
        }
    }

    /// The paths that a key gives, each once.
    fn paths(&mut self, root: &Utf8Path, definition: &Definition, key: &str) -> Vec<Utf8PathBuf> {
        let mut paths = Vec::new();
        for value in definition.values(key) {
            let given = value.as_str().ok_or_else(|| Code::Config.error("it is no path"));
            match given.and_then(|it| relative(root, it)) {
                Ok(path) if paths.contains(&path) => (),
                Ok(path) => paths.push(path),
                Err(error) => self.unused.push(format!("one of its `{key}`, as {error}")),
            }
        }
        paths
    }

    /// The usual file, and the files and objects that a key gives. In each, the key may wrap it all.
    fn documents(
        &mut self,
        root: &Utf8Path,
        definition: &Definition,
        key: &str,
        usual: &str,
    ) -> Result<Vec<(String, Map<String, Value>)>> {
        let mut files = Vec::from_iter(root.join(usual).exists().then(|| Utf8PathBuf::from(usual)));
        let mut documents = Vec::new();
        for value in definition.values(key) {
            match value {
                Value::Object(inline) => {
                    documents.push(("its manifest".to_owned(), inline.clone()))
                }
                other => match relative(root, &word(other)) {
                    Ok(file) if files.contains(&file) => (),
                    Ok(file) if file.extension() == Some("json") => files.push(file),
                    Ok(file) => self.unused.push(format!("{file}, which is no JSON file")),
                    Err(error) => self.unused.push(format!("some of its `{key}`, as {error}")),
                },
            }
        }
        for file in files {
            documents.push((file.to_string(), read_json(&root.join(&file), file.as_str())?));
        }
        for (_, document) in &mut documents {
            if let Some(Value::Object(inner)) = document.remove(key) {
                *document = inner;
            }
            document
                .retain(|key, it| !(it.is_string() && matches!(&**key, "description" | "$schema")));
        }
        Ok(documents)
    }

    /// Nothing, if they have another shape than hooks have.
    fn add_hooks(&mut self, events: &Map<String, Value>) -> Option<()> {
        for (event, groups) in events {
            for group in groups.as_array()? {
                let mut kept = Vec::new();
                for hook in group["hooks"].as_array()? {
                    let kind = hook["type"].as_str().unwrap_or("command");
                    if !EVENTS.contains(&event.as_str()) {
                        self.unused.push(format!("its hook on {event}, an event that it lacks"));
                    } else if kind != "command" {
                        self.unused.push(format!("its hook on {event} of type `{kind}`"));
                    } else {
                        hook["command"].as_str()?;
                        kept.push(hook.clone());
                    }
                }
                if !kept.is_empty() {
                    let mut group = group.clone();
                    group["hooks"] = kept.into();
                    self.hooks.entry(event.clone()).or_default().push(group);
                }
            }
        }
        Some(())
    }

    fn add_server(&mut self, name: String, mut server: Value) {
        let implied = if server["url"].is_string() { "http" } else { "stdio" };
        let kind = server["type"].as_str().unwrap_or(implied).replace("streamable-", "");
        let problem = match kind.as_str() {
            "stdio" if !server["command"].is_string() => "has no `command`".into(),
            "http" | "sse" if !server["url"].is_string() => "has no `url`".into(),
            "stdio" | "http" | "sse" => {
                server["type"] = kind.into();
                self.servers.insert(name, server);
                return;
            }
            other => format!("is of type `{other}`"),
        };
        self.unused.push(format!("its server `{name}`, which {problem}"));
    }
}

/// An Agent Plugin's server starts in the pack's root, and `./` is that root.
fn rooted(root: &Utf8Path, mut server: Value) -> Result<Value> {
    match server["type"].as_str() {
        None => return Err(Code::Config.error("it has no `type`")),
        Some("stdio") if server["cwd"].is_null() => server["cwd"] = json!("./"),
        Some(_) => (),
    }
    for key in ["command", "cwd"] {
        if let Some(path) = server[key].as_str().filter(|it| it.starts_with('.')) {
            server[key] = format!("${{PLUGIN_ROOT}}/{}", relative(root, path)?).into();
        }
    }
    Ok(server)
}

fn relative(root: &Utf8Path, path: &str) -> Result<Utf8PathBuf> {
    let real = within(root, path.strip_prefix("${CLAUDE_PLUGIN_ROOT}/").unwrap_or(path))?;
    Ok(real.strip_prefix(root).unwrap_or(&real).to_owned())
}

pub(super) fn is_skill(file: &Utf8Path) -> bool {
    file.file_name().is_some_and(|it| it.eq_ignore_ascii_case(SKILL))
}

pub(super) fn count(path: &Utf8Path, is_one: fn(&Utf8Path) -> bool) -> usize {
    match path.read_dir_utf8() {
        Ok(entries) => entries.flatten().map(|it| count(it.path(), is_one)).sum(),
        Err(_) => is_one(path).into(),
    }
}

pub(super) fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
