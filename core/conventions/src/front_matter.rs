//! YAML front matter as people write it, in a text that has LF line ends.

use std::collections::BTreeMap;

use dashr_sdk::prelude::*;

use crate::files::texts;

/// Why a Markdown file cannot be used.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error(
        "it has no front matter; begin it with a `---` line, `name:`, `description:` and `---`"
    )]
    NoFrontMatter,
    #[error("its front matter does not end; close it with a `---` line")]
    Unclosed,
    #[error("it has no description; add `description:` with what it does and when to use it")]
    NoDescription,
}

/// The front matter and the body.
pub fn split(text: &str) -> Result<(String, &str), Fault> {
    let start = text.len() - text.trim_start().len();
    let (first, rest) = text[start..].split_once('\n').ok_or(Fault::NoFrontMatter)?;
    if first.trim_end() != "---" {
        return Err(Fault::NoFrontMatter);
    }
    let lines = rest.split_inclusive('\n');
    let length: usize = lines.take_while(|line| line.trim_end() != "---").map(str::len).sum();
    let (yaml, rest) = rest.split_at(length);
    let body = rest.strip_prefix("---").ok_or(Fault::Unclosed)?;
    // Text that is pasted from a web page brings spaces that YAML does not take for spaces.
    Ok((yaml.replace(['\u{a0}', '\u{202f}', '\u{3000}', '\t'], " "), body.trim()))
}

/// One value, on one line. People write front matter that is no YAML, and other agents accept it.
/// So each key is read by itself, and a value that YAML refuses or would cut is taken as it stands.
pub fn field(yaml: &str, wanted: &str) -> Option<String> {
    let is_wanted = |key: &str| key.trim().replace('_', "-").eq_ignore_ascii_case(wanted);
    let parsed = |yaml: &str| match parsed_value(yaml, is_wanted)? {
        Value::String(text) => Some(text),
        Value::Null => Some(String::new()),
        Value::Array(_) | Value::Object(_) => None,
        scalar => Some(scalar.to_string()),
    };
    let text = match written_value(yaml, is_wanted) {
        None => parsed(yaml)?,
        Some(written) if wanted == "description" && has_bare_hash(&written) => written,
        Some(written) => {
            parsed(&format!("{wanted}: {written}")).unwrap_or_else(|| unquote(&written))
        }
    };
    Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}

fn parsed_value(yaml: &str, is_wanted: impl Fn(&str) -> bool) -> Option<Value> {
    let fields: BTreeMap<String, Value> = serde_saphyr::from_str(yaml).ok()?;
    Some(fields.into_iter().find(|(key, _)| is_wanted(key))?.1)
}

/// What follows a key at the top level, up to the next such key.
fn written_value(yaml: &str, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
    fn entry(line: &str) -> Option<(&str, &str)> {
        let is_in_key = |it: char| it.is_alphanumeric() || "-_".contains(it);
        let (key, value) = line.split_once(':')?;
        let key = key.trim_end().trim_matches(['"', '\'']);
        key.chars().all(is_in_key).then_some((key, value))
    }
    let mut lines = yaml.lines().filter(|line| !line.starts_with('#'));
    let (_, first) = lines.find_map(|line| entry(line).filter(|(key, _)| is_wanted(key)))?;
    let rest = lines.take_while(|line| entry(line).is_none());
    Some(rest.fold(first.trim_start().to_owned(), |value, line| format!("{value}\n {line}")))
}

/// As in `Fixes issue #12`. A comment has a space after its `#`.
fn has_bare_hash(written: &str) -> bool {
    let mut words = written.split_whitespace();
    !written.starts_with(['"', '\'', '|', '>']) && words.any(|it| it.starts_with('#') && it != "#")
}

fn unquote(written: &str) -> String {
    let written = written.trim();
    let within = |quote| written.strip_prefix(quote)?.strip_suffix(quote);
    within('"').or(within('\'')).unwrap_or(written).to_owned()
}

/// As [`split`], for a file whose front matter is optional.
pub fn split_if_any(text: &str) -> Result<(String, &str), Fault> {
    match split(text) {
        Err(Fault::NoFrontMatter) => Ok((String::new(), text.trim())),
        split => split,
    }
}

/// Whether a key is set to yes, or to no.
pub fn switch(yaml: &str, key: &str) -> Option<bool> {
    Some(["true", "yes", "on", "1"].contains(&field(yaml, key)?.to_lowercase().as_str()))
}

/// A list of tools or rules: YAML's, or one text that is split at commas and spaces.
pub fn list(yaml: &str, wanted: &str) -> Option<Vec<String>> {
    let plain = |key: &str| key.trim().replace(['_', '-'], "").to_lowercase();
    let is_wanted = |key: &str| plain(key) == plain(wanted);
    let written =
        written_value(yaml, is_wanted).or_else(|| match parsed_value(yaml, is_wanted)? {
            Value::Null => None,
            Value::Array(items) if items.is_empty() => Some("[]".into()),
            value => Some(texts(&value).join(",")),
        })?;
    let (mut depth, mut is_comment) = (0_u32, false);
    let items = written.split(|character: char| {
        match character {
            '\n' => is_comment = false,
            _ if is_comment => {}
            '#' => is_comment = depth == 0,
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_comment || depth == 0 && (character.is_whitespace() || ",[]\"'".contains(character))
    });
    let items: Vec<_> = items.filter(|it| !matches!(*it, "" | "-" | "|" | ">" | ">-")).collect();
    (!written.trim().is_empty()).then(|| items.into_iter().map(String::from).collect())
}
