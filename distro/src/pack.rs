//! Other agents' packs: a copy of the folder, and the list of its parts that `pack` mounts.

mod definition;
mod description;
mod parts;

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use dashr_sdk::host::Host;
use dashr_sdk::{Callback, Context, Manifest, Plugin, Result, text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use self::definition::Definition;
pub(crate) use self::definition::has_manifest;
use self::parts::Parts;
pub(crate) use self::parts::has_parts;
use crate::files::{self, FORMAT, RECORD, failed};
use crate::source::Listing;
use crate::stage::{self, Made, SOURCE, is_bundled};
use crate::{Added, bundled_plugin, contents};

/// The bundled plugin that mounts the parts.
const MOUNTER: &str = "pack";

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    /// What the names of its parts start with.
    name: String,
    parts: Parts,
    /// The keys of its row, as `userConfig` describes them.
    options: Map<String, Value>,
    files: Vec<Utf8PathBuf>,
}

/// Completes a folder that holds the source. `fallback` names a pack that does not name itself.
pub(crate) fn make(
    fallback: &str,
    listing: Option<&Listing>,
    folder: &Utf8Path,
    files: Vec<Utf8PathBuf>,
) -> Result<Made> {
    let root = folder.join(SOURCE);
    let read = Definition::read(&root, fallback, listing)
        .and_then(|definition| Ok((Parts::find(&root, &definition)?, definition)));
    let (parts, definition) = match read {
        Ok(read) => read,
        Err(error) => return Ok(Made::refused(&error.message)),
    };
    // A pack must not replace a bundled plugin by having its name.
    let row = definition.name.replace('.', "-");
    let row = if is_bundled(&row) { format!("{row}-pack") } else { row };
    let about = text::headline(definition.text("description").unwrap_or_default(), 200);
    let added = vec![Added::new(&row, definition.text("version").unwrap_or("0.0.0"), &about)];
    let refusal = parts.is_empty().then(|| "it has nothing that DASHR can use".into());
    let options = definition.values("userConfig").filter_map(Value::as_object).flatten();
    let options = options.map(|(key, option)| (key.clone(), option.clone())).collect();
    let record = Record { version: FORMAT, name: definition.name, parts, options, files };
    files::write_record(folder, &record)?;
    Ok(Made { added, notes: notes(folder)?, refusal })
}

/// The hash of what was added. Hooks and servers write caches beside their own code.
pub(crate) fn sha256(folder: &Utf8Path) -> Result<String> {
    let own = files::read_record::<Record>(folder)?.files;
    let own = own.iter().map(|file| Utf8Path::new(SOURCE).join(file));
    contents::checksum(folder, &own.chain([RECORD.into()]).collect::<Vec<_>>())
}

/// What it brings, each command line that it would run, and what of it cannot be used.
pub(crate) fn notes(folder: &Utf8Path) -> Result<Vec<String>> {
    let record: Record = files::read_record(folder)?;
    let mut notes = record.parts.describe(&folder.join(SOURCE));
    notes.extend(stage::listed("Its row must set", &record.required()));
    Ok(notes.iter().map(|note| on_one_line(note)).collect())
}

/// The notes on its hooks and servers.
pub(crate) fn programs(folder: &Utf8Path) -> Result<Vec<String>> {
    let notes = files::read_record::<Record>(folder)?.parts.programs();
    Ok(notes.iter().map(|note| on_one_line(note)).collect())
}

/// A line end in a command must not pass for the start of another note.
fn on_one_line(note: &str) -> String {
    text::inert(note).replace('\n', "␊")
}

/// The plugin in a stored folder, whose hash has been checked.
pub(crate) fn plugin(added: &Added, folder: &Utf8Path) -> Result<Plugin> {
    let record: Record = files::read_record(folder)?;
    let mounter = bundled_plugin(MOUNTER)?;
    let mut inject = mounter.manifest.inject.clone();
    inject.extend(Some("host".to_owned()).filter(|it| !inject.contains(it)));
    let smoke =
        stage::smoke_in(&folder.join(SOURCE))?.unwrap_or_else(|| record.smoke().to_string());
    let manifest = Manifest::new(&added.name, &added.version)
        .with_description(&added.description)
        .with_inject(inject)
        .with_config_schema(record.schema())
        .with_smoke(smoke);
    let state = std::sync::Arc::new((record, folder.canonicalize_utf8()?.join(SOURCE), mounter));
    let apply = Callback::with(state, |state, (ctx, config): (Context, Value)| async move {
        let (record, root, mounter) = &*state;
        let home = ctx.service::<dyn Host>().await?.paths().await?.home;
        let data = home.join("plugin-data").join(&record.name);
        std::fs::create_dir_all(&data).map_err(failed("make", &data))?;
        let config = record.config(root, &data, &config);
        mounter.apply.call((ctx, config)).await
    });
    Ok(Plugin::new(manifest, apply))
}

impl Record {
    fn required(&self) -> Vec<String> {
        let is_required =
            |option: &Value| option["required"] == true && option["default"].is_null();
        self.options.iter().filter(|(_, it)| is_required(it)).map(|(key, _)| key.clone()).collect()
    }

    fn schema(&self) -> Value {
        let property = |(key, option): (&String, &Value)| {
            let about = option["description"].as_str().unwrap_or_default();
            (key.clone(), json!({ "description": about }))
        };
        let properties: Map<_, _> = self.options.iter().map(property).collect();
        let required = self.required();
        json!({
            "type": "object", "properties": properties, "required": required,
            "additionalProperties": false,
        })
    }

    /// A turn with a command and a file in it, so that its hooks run.
    fn smoke(&self) -> Value {
        let config: BTreeMap<_, _> =
            self.required().into_iter().map(|it| (it, "placeholder")).collect();
        let calls = json!([
            { "name": "bash", "arguments": { "command": "true" } },
            { "name": "write", "arguments": { "file_path": "smoke.txt", "content": "Smoke.\n" } },
        ]);
        let replies = json!([{ "calls": calls }, { "say": "Ready." }]);
        json!({ "preset": "standard", "config": config, "script": { "replies": replies } })
    }

    /// What `pack` is mounted with. `given` is the config of this pack's row.
    fn config(&self, root: &Utf8Path, data: &Utf8Path, given: &Value) -> Value {
        let mut variables = BTreeMap::new();
        for prefix in ["", "CLAUDE_"] {
            variables.insert(format!("{prefix}PLUGIN_ROOT"), root.to_string());
            variables.insert(format!("{prefix}PLUGIN_DATA"), data.to_string());
        }
        for (key, option) in &self.options {
            let value = match given.get(key).unwrap_or(&option["default"]) {
                Value::Null => String::new(),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            variables.insert(format!("CLAUDE_PLUGIN_OPTION_{}", key.to_uppercase()), value.clone());
            variables.insert(format!("user_config.{key}"), value);
        }
        let Parts { skills, commands, agents, hooks, servers, .. } = &self.parts;
        let absolute = |paths: &[Utf8PathBuf]| Vec::from_iter(paths.iter().map(|it| root.join(it)));
        json!({
            "name": self.name, "root": root, "skills": absolute(skills),
            "commands": absolute(commands), "agents": absolute(agents),
            "hooks": hooks, "servers": servers, "variables": variables,
        })
    }
}
