//! MCP servers as `.mcp.json` has them. `$DASHR_HOME/mcp.json` has the user's in the same form.

use dashr_sdk::prelude::*;
use dashr_sdk::text::inert;
use dashr_sdk::user::Notice;
use serde_json::Map;

use crate::files::{lock, read_json, texts, write_json};
use crate::trust::{Item, Kind};
use crate::{Places, Settings, Variables};

const KEY: &str = "mcpServers";
const OWN_FILE: &str = "mcp.json";
/// The version of the user's file.
const VERSION: u64 = 1;

#[derive(Clone)]
pub struct Server {
    pub name: String,
    pub entry: Value,
    pub file: Utf8PathBuf,
}

impl Server {
    /// The project's, nearest first, and then the user's. A file that cannot be used is an error.
    pub fn all(places: &Places, settings: &[Settings]) -> Vec<Result<Self>> {
        let files = places.project.iter().rev().map(|folder| folder.join(".mcp.json"));
        let mut servers = Vec::new();
        for file in files.chain([places.home.join(OWN_FILE)]) {
            let is_wanted = |name: &String| {
                !places.is_projects(&file)
                    || settings.iter().all(|it| !it.disabled_servers.contains(name))
            };
            match entries(&file) {
                Err(error) => servers.push(Err(error)),
                Ok(entries) => servers.extend(
                    (entries.into_iter().filter(|(name, _)| is_wanted(name)))
                        .map(|(name, entry)| Ok(Self { name, entry, file: file.clone() })),
                ),
            }
        }
        servers
    }

    /// Stores an entry for the user, or with none removes it. Says whether there was one.
    pub fn store(places: &Places, name: &str, entry: Option<Value>) -> Result<bool> {
        let (_lock, file) = (lock(&places.home)?, places.home.join(OWN_FILE));
        let mut entries = entries(&file)?;
        let old = match entry {
            Some(entry) => entries.insert(name.into(), entry),
            None => entries.shift_remove(name),
        };
        write_json(&file, &json!({ "version": VERSION, KEY: entries })).map(|()| old.is_some())
    }

    /// Its command line or its address, as it is written.
    pub fn line(&self) -> String {
        let words = ["url", "command", "args"].into_iter().flat_map(|key| texts(&self.entry[key]));
        let quoted = |word: String| match word.contains(char::is_whitespace) {
            true => format!("{word:?}"),
            false => word,
        };
        words.map(quoted).collect::<Vec<_>>().join(" ")
    }

    /// What must be trusted for it to start.
    pub fn item(&self, places: &Places) -> Option<Item> {
        let mut rest = self.entry.as_object().cloned().unwrap_or_default();
        rest.retain(|key, value| {
            ["env", "headers", "cwd"].contains(&key.as_str()) && *value != json!({})
        });
        let rest = if rest.is_empty() { String::new() } else { format!(" with {}", json!(rest)) };
        let text = format!("{}: {}{rest}", self.name, self.line());
        places.is_projects(&self.file).then(|| Item::new(Kind::Server, &self.file, text))
    }

    /// Starts them side by side. One that cannot start costs only its tools.
    pub async fn mount_all(ctx: &Context, servers: Vec<Self>, variables: &Variables) {
        futures::future::join_all(servers.iter().map(|server| server.mount(ctx, variables))).await;
    }

    async fn mount(&self, ctx: &Context, variables: &Variables) {
        let warn = |what: String| {
            ctx.emit(Notice::warning(inert(&format!("the MCP server {} {what}", self.name))))
        };
        let mounting = async {
            let (config, unset) = self.config(variables)?;
            if !unset.is_empty() {
                warn(format!("names {}, which is not set", unset.join(" and "))).await;
            }
            crate::mount(ctx, &self.name, "mcp", config).await
        };
        if let Err(error) = mounting.await {
            warn(format!("is left out: {error}")).await;
        }
    }

    /// The config of an `mcp` row, and the variables that it names and that are not set.
    pub fn config(&self, variables: &Variables) -> Result<(Value, Vec<String>)> {
        let (mut config, mut unset) = (json!({}), Vec::new());
        let keys: &[&str] = match self.entry["type"].as_str().map(str::to_lowercase).as_deref() {
            None | Some("stdio") if self.entry["url"].is_null() => {
                &["command", "args", "env", "cwd"]
            }
            None | Some("http" | "streamable-http" | "streamablehttp") => &["url", "headers"],
            Some("sse") => {
                config["sse"] = true.into();
                &["url", "headers"]
            }
            Some(other) => {
                return Err(
                    Code::Config.error(format!("its type `{other}` is not stdio, http or sse"))
                );
            }
        };
        for key in keys.iter().filter(|key| !self.entry[**key].is_null()) {
            config[key] = expand_all(&self.entry[key], variables, &mut unset);
        }
        // A name with a dot is no environment variable's.
        let exported = variables.iter().filter(|(name, _)| !name.contains('.'));
        for (name, value) in exported.filter(|_| keys.contains(&"env")) {
            if config["env"].is_null() || config["env"].is_object() && config["env"][name].is_null()
            {
                config["env"][name] = json!(value);
            }
        }
        Ok((config, unset))
    }
}

/// Many files leave out the object around their servers.
fn entries(file: &Utf8Path) -> Result<Map<String, Value>> {
    let content = read_json(file)?.unwrap_or_default();
    if content["version"].as_u64() > Some(VERSION) && file.ends_with(OWN_FILE) {
        return Err(Code::Config.error(format!("{file} is from a newer dashr; upgrade this one")));
    }
    let mut entries = match content.get(KEY).unwrap_or(&content) {
        Value::Object(entries) => entries.clone(),
        Value::Null => Map::new(),
        _ => {
            let remedy = r#"write it as {"NAME": {"command": …}}"#;
            return Err(Code::Config
                .error(format!("{file} is not used, as `{KEY}` is no object; {remedy}")));
        }
    };
    entries.retain(|_, entry| entry.is_object());
    Ok(entries)
}

fn expand_all(value: &Value, variables: &Variables, unset: &mut Vec<String>) -> Value {
    match value {
        Value::String(text) => expand(text, variables, unset).into(),
        Value::Array(items) => items.iter().map(|it| expand_all(it, variables, unset)).collect(),
        Value::Object(entries) => {
            entries.iter().map(|(key, it)| (key, expand_all(it, variables, unset))).collect()
        }
        other => other.clone(),
    }
}

/// Replaces `${NAME}` and `${NAME:-default}`. One that is not set stays as it is.
fn expand(mut text: &str, variables: &Variables, unset: &mut Vec<String>) -> String {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inner, after)) = rest.split_once('}')
    {
        let (name, default) = inner.split_once(":-").map_or((inner, None), |it| (it.0, Some(it.1)));
        let value = variables.get(name).cloned().or_else(|| std::env::var(name).ok());
        let value = value.filter(|it| !it.is_empty() || default.is_none());
        expanded += before;
        expanded += &value.or(default.map(String::from)).unwrap_or_else(|| {
            unset.push(name.into());
            format!("${{{inner}}}")
        });
        text = after;
    }
    expanded + text
}
