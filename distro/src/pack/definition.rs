//! What a pack's manifest and its market's entry say of it, in either format.

use camino::Utf8Path;
use dashr_sdk::{Code, Result, text};
use serde_json::{Map, Value};

use crate::files::read_json;
use crate::source::Listing;
use crate::stage::is_row_name;

const CLAUDE_MANIFEST: &str = ".claude-plugin/plugin.json";
const AGENT_MANIFEST: &str = "plugin.json";
const AGENT_SCHEMAS: &str = "https://agent-plugins.org/schemas/";
const AGENT_KEYS: [&str; 10] = [
    "$schema",
    "author",
    "description",
    "extensions",
    "homepage",
    "keywords",
    "license",
    "name",
    "repository",
    "version",
];

type Keys = Map<String, Value>;

pub(super) struct Definition {
    pub name: String,
    /// Whether it is an Agent Plugin, and not a Claude Code plugin.
    pub is_agent_plugin: bool,
    manifest: Keys,
    pub entry: Keys,
}

pub(crate) fn has_manifest(folder: &Utf8Path) -> bool {
    folder.join(CLAUDE_MANIFEST).is_file() || folder.join(AGENT_MANIFEST).is_file()
}

impl Definition {
    /// A folder that has both manifests is read as Claude Code's, which can hold more.
    pub fn read(root: &Utf8Path, fallback: &str, listing: Option<&Listing>) -> Result<Self> {
        let entry = listing.map(|it| it.entry.clone()).unwrap_or_default();
        let is_whole = entry.get("strict") == Some(&Value::Bool(false));
        let file = [CLAUDE_MANIFEST, AGENT_MANIFEST].into_iter().find(|it| root.join(it).is_file());
        let file = file.filter(|_| !is_whole);
        let manifest: Keys = file.map_or(Ok(Keys::new()), |it| read_json(&root.join(it), it))?;
        let name = match (manifest.get("name"), file) {
            (Some(Value::String(name)), _) => name.clone(),
            (_, Some(file)) => return Err(Code::Config.error(format!("{file} has no `name`"))),
            (_, None) => listing.map_or(fallback, Listing::name).replace(' ', "-"),
        };
        let schema = manifest.get("$schema").and_then(Value::as_str).unwrap_or_default();
        // A market may keep a Claude Code plugin's manifest at the root.
        let is_agent_plugin = file == Some(AGENT_MANIFEST)
            && (listing.is_none() || schema.starts_with(AGENT_SCHEMAS));
        if is_agent_plugin && schema != format!("{AGENT_SCHEMAS}1.0.0/plugin.schema.json") {
            return Err(Code::Config.error(format!(
                "the `$schema` of {AGENT_MANIFEST} must be {AGENT_SCHEMAS}1.0.0/plugin.schema.json"
            )));
        }
        if !name.starts_with(char::is_alphanumeric) || !is_row_name(&name.replace('.', "-")) {
            return Err(Code::Config.error(format!(
                "`{}` cannot name a pack; use letters, digits, `-`, `_` and `.`",
                text::headline(&name, 80)
            )));
        }
        Ok(Self { name, is_agent_plugin, manifest, entry })
    }

    /// The manifest's, and then the entry's. A list counts as its items.
    pub fn values(&self, key: &str) -> impl Iterator<Item = &Value> {
        let given = [self.manifest.get(key), self.entry.get(key)].into_iter().flatten();
        given.flat_map(|value| match value {
            Value::Array(items) => items.as_slice(),
            Value::Null => &[],
            one => std::slice::from_ref(one),
        })
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.values(key).find_map(Value::as_str)
    }

    /// The keys that its format does not have, if that wants them reported.
    pub fn unknown_keys(&self) -> impl Iterator<Item = &String> {
        self.manifest.keys().filter(|it| self.is_agent_plugin && !AGENT_KEYS.contains(&it.as_str()))
    }
}
