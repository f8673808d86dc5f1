//! A command's text, and the request that it gives for some arguments.

use dashr_sdk::prelude::*;
use dashr_sdk::text::headline;
use regex::{Captures, Regex};

use crate::skills::format::{self, Fault};

#[derive(Clone, PartialEq)]
pub struct Template {
    pub name: String,
    pub description: String,
    /// What may follow its name.
    pub hint: String,
    pub body: String,
    /// Its file, unless it is shipped.
    pub path: Option<Utf8PathBuf>,
}

impl Template {
    /// Reads a command's file, whose front matter is optional.
    pub fn parse(name: &str, text: &str) -> Result<Self, Fault> {
        let (yaml, body) = match format::split(text) {
            Err(Fault::NoFrontMatter) => (String::new(), text.trim()),
            split => split?,
        };
        let first = || body.lines().next().unwrap_or_default().trim_start_matches('#').to_owned();
        Ok(Self {
            name: name.into(),
            description: format::field(&yaml, "description").unwrap_or_else(first),
            hint: headline(&format::field(&yaml, "argument-hint").unwrap_or_default(), 40),
            body: body.into(),
            path: None,
        })
    }

    /// What is put in is not looked at again, so arguments stay text.
    pub fn fill(&self, arguments: &str) -> Result<String> {
        let placeholder = Regex::new(
            r"\\(\$\d)|\$ARGUMENTS\[(\d+)\]|\$(\d)\b|\$ARGUMENTS\b|\$\{CLAUDE_SKILL_DIR\}",
        );
        let placeholder = placeholder.map_err(|error| Code::Failed.error(error.to_string()))?;
        let plain = || arguments.split_whitespace().map(String::from).collect();
        let words: Vec<String> = shlex::split(arguments).unwrap_or_else(plain);
        // Most files mean the first word by `$1`, whatever their format's manual says.
        let first = usize::from(!self.body.contains("$0"));
        let mut has_taken = false;
        let text = placeholder.replace_all(&self.body, |found: &Captures| {
            let number = |group| found.get(group)?.as_str().parse::<usize>().ok();
            let value = match (&found[0], found.get(1)) {
                (_, Some(literal)) => return literal.as_str().to_owned(),
                ("${CLAUDE_SKILL_DIR}", _) => {
                    return self
                        .path
                        .as_deref()
                        .and_then(Utf8Path::parent)
                        .map(Utf8Path::to_string)
                        .unwrap_or_default();
                }
                ("$ARGUMENTS", _) => Some(arguments),
                _ => number(2)
                    .or_else(|| number(3)?.checked_sub(first))
                    .and_then(|at| Some(words.get(at)?.as_str())),
            };
            has_taken |= value.is_some();
            value.unwrap_or(&found[0]).to_owned()
        });
        Ok(if has_taken || arguments.is_empty() {
            text.into()
        } else {
            format!("{text}\n\nARGUMENTS: {arguments}")
        })
    }

    /// Whether it asks for a command's output to be put into it.
    pub fn has_shell_lines(&self) -> bool {
        self.body.split_whitespace().any(|word| word.starts_with("!`") || word == "```!")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_take_their_places_once() {
        let cases = [
            ("Fix $ARGUMENTS.", "$1 'a b'", "Fix $1 'a b'."),
            ("$2 then $1, not $3 or \\$1 or $10", "x 'a b'", "a b then x, not $3 or $1 or $10"),
            ("$0 and $1 and $ARGUMENTS[0]", "x it's", "x and it's and x"),
            ("---\nargument-hint: [a] [b]\n---\n\nGo.\n", "east", "Go.\n\nARGUMENTS: east"),
            ("Go.", "", "Go."),
        ];
        for (text, arguments, expected) in cases {
            assert_eq!(Template::parse("x", text).unwrap().fill(arguments).unwrap(), expected);
        }
    }
}
