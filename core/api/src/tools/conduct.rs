//! What a tool declares of itself, so that no policy and no front end need know its name.

use dashr_macros::data;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Spec;

const SUBJECT_WORDS: usize = 200;
const SUBJECT_CHARACTERS: usize = 200;

/// One kind of thing that a tool's calls may do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SideEffect {
    /// Reads or searches files, or other stored text.
    Read,
    /// Changes files, or anything else that is not DASHR's own.
    Write,
    /// Runs or stops a program.
    Run,
    /// Reaches another machine.
    Network,
    /// Calls a model, or reaches the agents that do.
    Model,
    /// Acts on the calling agent's own turns, context or person.
    Loop,
    /// An effect that this version does not know.
    #[serde(untagged)]
    Other(String),
}

/// How a tool's calls are shown.
#[data]
#[derive(Default, PartialEq)]
pub struct Shown {
    /// The arguments that say most about a call, best first. The default is its first text.
    #[optional]
    pub subject: Vec<String>,
    /// An argument that holds a program, which is shown whole.
    pub code: Option<String>,
    /// That program's language, such as `python`.
    #[optional]
    pub language: String,
    /// Whether to leave out a call that another tool makes, whose own call says the same.
    #[optional]
    pub hidden: bool,
}

/// How one call is shown. It is logged with the call, since a log is read with no tool mounted.
#[data]
#[derive(Default, PartialEq)]
pub struct Caption {
    /// What it is about, on one line.
    #[optional]
    pub subject: String,
    /// The file that it names.
    pub path: Option<String>,
    /// The argument that holds its program.
    pub code: Option<String>,
    /// That program's language.
    #[optional]
    pub language: String,
    /// What its tool declares that it may do.
    #[optional]
    pub effects: Vec<SideEffect>,
    /// Whether to leave it out if another tool made it.
    #[optional]
    pub hidden: bool,
}

impl Spec {
    /// How to show a call with these arguments, which need not be valid.
    pub fn caption(&self, arguments: &Value) -> Caption {
        // The key under which a text was given, which may be an alias, and the text.
        let given = |name: &String| {
            let aliases = self.aliases.iter().filter(|(_, real)| real == name).map(|it| &it.0);
            let mut keys = std::iter::once(name).chain(aliases);
            keys.find_map(|key| Some((key.clone(), arguments.get(key)?.as_str()?)))
        };
        let Shown { subject, code, language, hidden } = &self.shown;
        let subject = match self.parameters["properties"].as_object() {
            Some(properties) if subject.is_empty() => properties.keys().find_map(given),
            _ => subject.iter().find_map(given),
        };
        Caption {
            subject: subject.map(|(_, text)| one_line(text)).unwrap_or_default(),
            path: self.ordered_by.as_ref().and_then(given).map(|(_, path)| path.to_owned()),
            code: code.as_ref().and_then(given).map(|(key, _)| key),
            language: language.clone(),
            effects: self.effects.clone().unwrap_or_default(),
            hidden: *hidden,
        }
    }
}

fn one_line(text: &str) -> String {
    let mut line = text.split_whitespace().take(SUBJECT_WORDS).collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(SUBJECT_CHARACTERS) {
        line.replace_range(end.., "…");
    }
    line
}
