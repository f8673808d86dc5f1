//! The resolved tree as a person reads it, with each value's origin.

use dashr_sdk::Result;
use dashr_sdk::credentials::is_secret_name;
use dashr_sdk::text::inert;
use serde_json::Value;

use crate::layer::Draft;
use crate::merge::Members;
use crate::node::{Node, Shape};
use crate::origin::Origin;
use crate::secrets::public_text;
use crate::{Catalog, Preset, Variables, schema};

/// Everything under these keys is masked.
const SECRET_KEYS: [&str; 2] = ["env", "headers"];
const MASK: &str = "***";
const COMMENT_COLUMN: usize = 44;

impl Preset {
    /// YAML with a comment on each line that says where it was written. Secrets are masked.
    pub fn show(&self, catalog: &Catalog, variables: &Variables) -> Result<String> {
        self.resolve(catalog, variables)?;
        let mut text = format!("name: {}\n", scalar(&self.name().into()));
        if !self.description().is_empty() {
            text += &format!("description: {}\n", scalar(&self.description().into()));
        }
        text += "plugins:\n";
        let mut page = Page { preset: self, members: self.members(), catalog, variables, text };
        page.rows(None, 2)?;
        Ok(inert(&page.text))
    }
}

struct Page<'a> {
    preset: &'a Preset,
    members: Members<'a>,
    catalog: &'a Catalog,
    variables: &'a Variables,
    text: String,
}

impl<'a> Page<'a> {
    fn rows(&mut self, group: Option<&'a str>, indent: usize) -> Result<()> {
        for row in self.members.get(&group).cloned().unwrap_or_default() {
            let id = scalar(&row.id.text.as_str().into());
            self.line(indent, &format!("- id: {id}"), &row.id.origin);
            self.row(row, indent + 2)?;
        }
        Ok(())
    }

    fn row(&mut self, row: &'a Draft, indent: usize) -> Result<()> {
        if let Some(plugin) = &row.plugin {
            self.line(indent, &format!("plugin: {}", plugin.text), &plugin.origin);
        }
        if let Some(switch) = self.preset.disabled_by(row, self.variables)? {
            self.line(indent, "disabled: true", switch);
            return Ok(());
        }
        if let Some(services @ [first, ..]) = row.isolate.as_deref() {
            let names: Vec<_> = services.iter().map(|it| it.text.as_str()).collect();
            self.line(indent, &format!("isolate: [{}]", names.join(", ")), &first.origin);
        }
        if let Some((config, (plugin, _))) =
            row.config.as_ref().zip(self.catalog.get(&row.plugin().text))
        {
            self.entry(indent, "config", config, &plugin.manifest.config_schema, false)?;
        }
        if row.is_group {
            self.text += &format!("{:indent$}plugins:\n", "");
            self.rows(Some(&row.id.text), indent + 2)?;
        }
        Ok(())
    }

    fn entry(
        &mut self,
        indent: usize,
        key: &str,
        node: &Node,
        rules: &Value,
        is_masked: bool,
    ) -> Result<()> {
        let label = scalar(&key.into());
        let is_masked = is_masked || SECRET_KEYS.contains(&key);
        match &node.shape {
            Shape::Map(entries) if !entries.is_empty() => {
                self.text += &format!("{:indent$}{label}:\n", "");
                entries.iter().try_for_each(|(key, entry)| {
                    self.entry(indent + 2, key, &entry.node, schema::of_key(rules, key), is_masked)
                })
            }
            _ => {
                let value = self.masked(key, node, rules, is_masked)?;
                self.line(indent, &format!("{label}: {}", scalar(&value)), &node.origin);
                Ok(())
            }
        }
    }

    fn masked(&self, key: &str, node: &Node, rules: &Value, is_masked: bool) -> Result<Value> {
        let is_masked = is_masked || SECRET_KEYS.contains(&key);
        match &node.shape {
            Shape::List(items) => items
                .iter()
                .map(|it| self.masked(key, it, schema::of_items(rules), is_masked))
                .collect(),
            Shape::Map(entries) => entries
                .iter()
                .map(|(key, it)| {
                    Ok((key, self.masked(key, &it.node, schema::of_key(rules, key), is_masked)?))
                })
                .collect(),
            Shape::Scalar(_) if is_masked => Ok(MASK.into()),
            Shape::Scalar(written) => {
                let value = self.variables.expand(node, rules)?;
                let (Some(written), Some(text)) = (written.as_str(), value.as_str()) else {
                    return Ok(value);
                };
                // A variable that is named like a secret is shown by its name.
                let is_secret = is_secret_name(key);
                let shown = if is_secret || is_secret_name(written) { written } else { text };
                Ok(public_text(shown, is_secret).unwrap_or(MASK.into()).into())
            }
        }
    }

    fn line(&mut self, indent: usize, text: &str, origin: &Origin) {
        let width = COMMENT_COLUMN.saturating_sub(indent);
        self.text += &format!("{:indent$}{text:width$} # {origin}\n", "");
    }
}

/// JSON is YAML too, but a plain word reads better without its quotes.
fn scalar(value: &Value) -> String {
    let is_plain = |text: &&str| {
        text.starts_with(char::is_alphabetic)
            && !text.ends_with(' ')
            && text.chars().all(|it| it.is_alphanumeric() || " -_./,".contains(it))
            && !["true", "false", "null"].contains(&text.to_lowercase().as_str())
    };
    value.as_str().filter(is_plain).map_or_else(|| value.to_string(), str::to_owned)
}
