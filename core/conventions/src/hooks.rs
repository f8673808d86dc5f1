//! The `hooks` object of a settings file, a pack or a row.

use dashr_sdk::prelude::*;

use crate::files::{texts, unquoted};
use crate::trust::{Item, Kind};

/// The events that DASHR has.
pub const EVENTS: [&str; 9] = [
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "UserPromptSubmit",
    "Stop",
    "SubagentStop",
    "SessionStart",
    "SessionEnd",
    "PreCompact",
];

#[derive(Clone)]
pub struct Hook {
    pub event: &'static str,
    pub matcher: String,
    pub command: String,
    /// With these there is no shell.
    pub args: Option<Vec<String>>,
    /// In seconds.
    pub timeout: Option<f64>,
    /// A permission rule that the call must fit.
    pub condition: Option<String>,
    pub is_async: bool,
}

impl Hook {
    /// The hooks that can be run. The others are described in `unused`.
    pub fn all(events: &Value, unused: &mut Vec<String>) -> Vec<Self> {
        let mut hooks = Vec::new();
        if !(events.is_object() || events.is_null()) {
            unused.push("`hooks`, which is no object of events".into());
        }
        for (name, groups) in events.as_object().into_iter().flatten() {
            let Some(event) = EVENTS.into_iter().find(|it| it.eq_ignore_ascii_case(name)) else {
                unused.push(format!("hooks on {name}"));
                continue;
            };
            for group in items(groups) {
                let matcher = texts(&group["matcher"]).join("|");
                for entry in group.get("hooks").map_or(std::slice::from_ref(group), items) {
                    match (entry["type"].as_str().unwrap_or("command"), entry["command"].as_str()) {
                        ("command", Some(command)) => hooks.push(Self {
                            event,
                            matcher: matcher.trim().into(),
                            command: command.into(),
                            args: entry.get("args").map(texts),
                            timeout: unquoted(&entry["timeout"]).as_f64().filter(|it| *it > 0.0),
                            condition: entry["if"].as_str().map(String::from),
                            is_async: unquoted(&entry["async"]) == true,
                        }),
                        ("command", None) => {
                            unused.push(format!("a {event} hook with no `command`"))
                        }
                        (kind, _) => unused.push(format!("a {event} hook of type `{kind}`")),
                    }
                }
            }
        }
        hooks
    }

    /// What it runs.
    pub fn line(&self) -> String {
        let quoted = |word: &String| shlex::try_quote(word).map_or(word.clone(), Into::into);
        let args = self.args.iter().flatten().map(quoted);
        std::iter::once(self.command.clone()).chain(args).collect::<Vec<_>>().join(" ")
    }

    pub fn item(&self, file: &Utf8Path) -> Item {
        let filters =
            [&self.matcher].into_iter().chain(&self.condition).filter(|it| !it.is_empty());
        let filters: String = filters.map(|filter| format!(" [{filter}]")).collect();
        Item::new(Kind::Hook, file, format!("{}{filters}: {}", self.event, self.line()))
    }
}

fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}
