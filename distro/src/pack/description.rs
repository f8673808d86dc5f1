//! A pack's parts, as a person is told of them.

use camino::Utf8Path;
use serde_json::Value;

use super::parts::{Parts, count, is_skill, word};

impl Parts {
    pub fn describe(&self, root: &Utf8Path) -> Vec<String> {
        let is_markdown: fn(&Utf8Path) -> bool = |it| it.extension() == Some("md");
        let kinds = [
            (&self.skills, is_skill as fn(&Utf8Path) -> bool, "skill"),
            (&self.commands, is_markdown, "command"),
            (&self.agents, is_markdown, "agent"),
        ];
        let counted = kinds.into_iter().filter_map(|(paths, is_one, noun)| {
            let number: usize = paths.iter().map(|it| count(&root.join(it), is_one)).sum();
            (number > 0).then(|| format!("{number} {noun}{}", if number > 1 { "s" } else { "" }))
        });
        let counted = counted.collect::<Vec<_>>().join(", ");
        let mut notes = Vec::from_iter((!counted.is_empty()).then(|| format!("It has {counted}.")));
        notes.extend(self.programs());
        notes.extend(self.unused.iter().map(|it| format!("DASHR cannot use {it}.")));
        notes.dedup();
        notes
    }

    /// A sentence for each hook and server.
    pub fn programs(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (event, groups) in &self.hooks {
            for group in groups {
                let matcher = group["matcher"].as_str().filter(|it| !matches!(*it, "" | "*"));
                let matcher = matcher.map(|it| format!(" of {it}")).unwrap_or_default();
                let hooks = group["hooks"].as_array().into_iter().flatten();
                notes.extend(hooks.map(|it| format!("On {event}{matcher} it runs: {}", line(it))));
            }
        }
        notes.extend(self.servers.iter().map(|(name, server)| match server["type"] == "stdio" {
            true => format!("Its server `{name}` runs: {}", line(server)),
            false => format!("Its server `{name}` is at {}", word(&server["url"])),
        }));
        notes
    }
}

/// The variables, command and arguments of a hook or a server.
fn line(program: &Value) -> String {
    let quoted = |it: &Value| match word(it) {
        plain if !plain.is_empty() && !plain.contains(char::is_whitespace) => plain,
        _ => it.to_string(),
    };
    let variables = program["env"].as_object().into_iter().flatten();
    let variables = variables.map(|(name, value)| format!("{name}={}", quoted(value)));
    let arguments = program["args"].as_array().into_iter().flatten().map(quoted);
    variables.chain([word(&program["command"])]).chain(arguments).collect::<Vec<_>>().join(" ")
}
