//! Layers merged into one preset, and its record in a session.

use std::collections::HashMap;

use camino::Utf8PathBuf;
use dashr_sdk::Result;
use dashr_sdk::text::{clip, inert};
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::layer::{Draft, Layer};
use crate::node::Node;
use crate::origin::{Origin, suggest};
use crate::{Found, Variables, variables, yaml};

const RECORD_VERSION: u64 = 1;

/// Every layer of a preset in one. Its variables are not expanded yet.
#[derive(Clone, Debug)]
pub struct Preset {
    name: String,
    description: String,
    file: Option<Utf8PathBuf>,
    pub(crate) rows: IndexMap<String, Draft>,
    warnings: Vec<String>,
}

/// One config value from the command line.
#[derive(Clone, Debug)]
pub struct Setting {
    row: String,
    key: String,
    value: Value,
    origin: Origin,
}

impl Setting {
    /// Reads the `ROW.KEY=VALUE` of `--set`. The value is YAML, and dots in the key go deeper.
    pub fn parse(text: &str) -> Result<Self> {
        let parts = text.split_once('=').and_then(|(path, it)| Some((path.split_once('.')?, it)));
        let Some(((row, key), value)) = parts.filter(|((_, key), _)| !key.is_empty()) else {
            let origin = Origin::named(format!("--set {}", clip(text, 80)));
            return Err(origin.error("write it as ROW.KEY=VALUE, such as subagent.max_depth=2"));
        };
        // The value may be a secret, so it is no part of the name.
        let name = format!("--set {row}.{key}");
        let value = Node::parse(&name, value)?.to_value();
        Ok(Self { row: row.into(), key: key.into(), value, origin: Origin::named(name) })
    }

    /// The value of a flag, which is taken as it is, `${` included.
    pub fn literal(flag: &str, row: &str, key: &str, value: Value) -> Self {
        let value = variables::escape(value);
        Self { row: row.into(), key: key.into(), value, origin: Origin::named(flag) }
    }

    /// The row's id, the key and the value.
    pub fn parts(&self) -> (&str, &str, &Value) {
        (&self.row, &self.key, &self.value)
    }
}

impl Preset {
    /// Its `name`, else that of its file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its `description`, which is not inherited.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The absolute path of its last layer, unless that is shipped.
    pub fn file(&self) -> Option<&camino::Utf8Path> {
        self.file.as_deref()
    }

    /// What is valid in it, but may not be meant.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether it has a row with this id, enabled or not.
    pub fn has_row(&self, id: &str) -> bool {
        self.rows.contains_key(id)
    }

    /// A top-level config value as it is written.
    pub fn value(&self, row: &str, key: &str) -> Option<Value> {
        self.rows.get(row)?.config.as_ref()?.child(key).map(Node::to_value)
    }

    /// Lays a setting over the preset. Its row must be there, and enabled.
    pub fn set(&mut self, setting: &Setting, variables: &Variables) -> Result<()> {
        let Setting { row: id, key, value, origin } = setting;
        let name = &self.name;
        let Some(row) = self.rows.get(id).filter(|row| !row.is_group) else {
            let ids = self.rows.values().filter(|row| !row.is_group).map(|row| &*row.id.text);
            let hint = suggest(id, ids);
            return Err(origin.error(format!("the preset `{name}` has no row `{id}`; {hint}")));
        };
        if let Some(switch) = self.disabled_by(row, variables)? {
            return Err(origin.error(format!("the row `{id}` is disabled at {switch}")));
        }
        if key.split('.').count() > yaml::MAX_DEPTH {
            return Err(origin.error("the key is nested too deeply"));
        }
        let nested = key.rsplit('.').fold(value.clone(), |value, key| json!({ key: value }));
        merge_config(&mut self.rows[id].config, Some(Node::from_value(&nested, origin)));
        Ok(())
    }

    /// The preset as a session stores it: one layer, with its variables unexpanded.
    pub fn record(&self) -> Value {
        let plugins = record_rows(&self.members(), None);
        let preset =
            json!({ "name": self.name, "description": self.description, "plugins": plugins });
        json!({ "version": RECORD_VERSION, "file": self.file, "preset": preset })
    }

    /// The preset that [`Self::record`] was called on.
    pub fn from_record(record: &Value) -> Result<Self> {
        let origin = Origin::named("the session's preset");
        if record["version"].as_u64() != Some(RECORD_VERSION) {
            return Err(origin.error(
                "it is in a format that this dashr does not know; upgrade dashr, or pass --preset",
            ));
        }
        let layer = Layer::read(Node::from_value(&record["preset"], &origin))?;
        let file = record["file"].as_str().map(Utf8PathBuf::from);
        Ok(Self { file, ..Self::merged(Found::Shipped("recorded"), [layer])? })
    }

    pub(crate) fn merged(found: Found, layers: impl IntoIterator<Item = Layer>) -> Result<Self> {
        let stem = match &found {
            Found::Shipped(name) => name,
            Found::File(path) => path.file_stem().unwrap_or_default(),
        };
        let file = found.path().and_then(|path| camino::absolute_utf8(path).ok());
        let (description, rows, warnings) = Default::default();
        let mut preset = Self { name: stem.into(), description, file, rows, warnings };
        for layer in layers {
            preset.name = layer.name.map_or_else(|| stem.into(), |name| name.text);
            preset.description = layer.description.map(|it| it.text).unwrap_or_default();
            layer.rows.into_iter().try_for_each(|row| preset.add(row))?;
        }
        // A record nests two levels for each group, and has to be read back.
        let limit = yaml::MAX_DEPTH / 4;
        if let Some(row) = preset.rows.values().find(|row| preset.lineage(row).nth(limit).is_some())
        {
            let problem = format!("its groups contain one another, or nest {limit} deep");
            return Err(row.id.origin.error(problem));
        }
        Ok(preset)
    }

    /// A row, and then the groups around it.
    pub(crate) fn lineage<'a>(&'a self, row: &'a Draft) -> impl Iterator<Item = &'a Draft> {
        std::iter::successors(Some(row), |row| self.rows.get(row.group.as_ref()?))
    }

    /// The rows of each group, and under `None` those at the top.
    pub(crate) fn members(&self) -> Members<'_> {
        let mut members = Members::new();
        for row in self.rows.values() {
            members.entry(row.group.as_deref()).or_default().push(row);
        }
        members
    }

    /// Where the row, or a group around it, is switched off.
    pub(crate) fn disabled_by<'a>(
        &'a self,
        row: &'a Draft,
        variables: &Variables,
    ) -> Result<Option<&'a Origin>> {
        let switches: Vec<_> = self.lineage(row).filter_map(|it| it.disabled.as_ref()).collect();
        for switch in switches.into_iter().rev() {
            match variables.expand(switch, &json!({ "type": "boolean" }))? {
                Value::Bool(true) => return Ok(Some(&switch.origin)),
                Value::Bool(false) => {}
                _ => return Err(switch.origin.error("`disabled` must be `true` or `false`")),
            }
        }
        Ok(None)
    }

    fn add(&mut self, later: Draft) -> Result<()> {
        self.warnings
            .extend(self.rows.get(&later.id.text).and_then(|row| replacement(row, &later)));
        let row = self.rows.entry(later.id.text.clone()).or_insert_with(|| Draft {
            plugin: None,
            config: None,
            ..later.clone()
        });
        let (id, origin) = (&later.id.text, &later.id.origin);
        if later.is_group && !row.is_group {
            return Err(origin.error(format!(
                "`{id}` is a plugin's row at {}; give this group another id",
                row.id.origin
            )));
        }
        if row.is_group && (later.plugin.is_some() || later.config.is_some()) {
            return Err(origin.error(format!(
                "`{id}` is a group, so it takes no `plugin` or `config`; put a row in its `plugins`"
            )));
        }
        if let Some(plugin) = later.plugin {
            // One plugin's config means nothing to another.
            row.config.take_if(|_| plugin.text != row.plugin.as_ref().unwrap_or(&row.id).text);
            row.plugin = Some(plugin);
        }
        merge_config(&mut row.config, later.config);
        row.group = later.group.or(row.group.take());
        row.disabled = later.disabled.or(row.disabled.take());
        row.isolate = later.isolate.or(row.isolate.take());
        Ok(())
    }
}

pub(crate) type Members<'a> = HashMap<Option<&'a str>, Vec<&'a Draft>>;

/// A row that is named after its plugin may lose its place to a new one by accident.
fn replacement(row: &Draft, later: &Draft) -> Option<String> {
    let (id, old, new) = (&row.id.text, &row.plugin().text, &later.plugin.as_ref()?.text);
    (old == id && new != old).then(|| {
        inert(&format!(
            "{}: this row has the id `{id}`, so `{new}` replaces the plugin `{old}` of {}, with its \
             tools; to keep both give it another id, and to keep only yours also disable `{id}`",
            later.id.origin, row.id.origin
        ))
    })
}

fn merge_config(config: &mut Option<Node>, later: Option<Node>) {
    match (config.as_mut(), later) {
        (Some(config), Some(later)) => config.merge(later),
        (None, later) => *config = later,
        (_, None) => {}
    }
}

fn record_rows(members: &Members<'_>, group: Option<&str>) -> Value {
    let record = |row: &&Draft| {
        let plugin = row.plugin.as_ref().or(row.disabled.as_ref().map(|_| &row.id));
        let isolate = row.isolate.as_ref().map(|all| all.iter().map(|it| &*it.text).collect());
        let fields = [
            ("id", Some(row.id.text.as_str().into())),
            ("plugin", plugin.filter(|_| !row.is_group).map(|it| it.text.as_str().into())),
            ("config", row.config.as_ref().map(Node::to_value)),
            ("disabled", row.disabled.as_ref().map(Node::to_value)),
            ("isolate", isolate),
            ("plugins", row.is_group.then(|| record_rows(members, Some(&row.id.text)))),
        ];
        fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect::<Value>()
    };
    members.get(&group).into_iter().flatten().map(record).collect()
}
