//! A command's text, and the request that it gives for some arguments.

use std::ops::Range;

use dashr_conventions::commands::allowed_tools;
use dashr_conventions::front_matter::{Fault, field, split_if_any};
use dashr_conventions::{Variables, substitute};
use dashr_sdk::prelude::*;
use dashr_sdk::text::headline;
use regex::{Captures, Regex};

#[derive(Clone, PartialEq)]
pub struct Template {
    pub name: String,
    pub description: String,
    /// What may follow its name.
    pub hint: String,
    pub body: String,
    /// The rules that it allows for its turn.
    pub allowed: Vec<String>,
    /// Its file, unless it is shipped.
    pub path: Option<Utf8PathBuf>,
}

/// What a place in a text asks for.
enum Placeholder<'a> {
    Literal(&'a str),
    All,
    /// One word, from 0.
    Word(Option<usize>),
}

impl Template {
    /// Reads a command's file, whose front matter is optional.
    pub fn parse(name: &str, text: &str) -> Result<Self, Fault> {
        let (yaml, body) = split_if_any(text)?;
        let first = || body.lines().next().unwrap_or_default().trim_start_matches('#').to_owned();
        Ok(Self {
            name: name.into(),
            description: field(&yaml, "description").unwrap_or_else(first),
            hint: headline(&field(&yaml, "argument-hint").unwrap_or_default(), 40),
            body: body.into(),
            allowed: allowed_tools(&yaml),
            path: None,
        })
    }

    /// The request, with the outputs of its shell lines in their places. What is put in is not
    /// looked at again, so arguments and outputs stay text.
    pub fn fill(
        &self,
        arguments: &str,
        variables: &Variables,
        outputs: Vec<(Range<usize>, String)>,
    ) -> Result<String> {
        let (words, end) = (words(arguments), self.body.len());
        let (mut text, mut at, mut has_taken) = (String::new(), 0, false);
        for (place, output) in outputs.into_iter().chain([(end..end, String::new())]) {
            let piece = substitute(&self.body[at..place.start], variables);
            text += &self.replace(&piece, |placeholder| {
                let value = match placeholder {
                    Placeholder::Literal(literal) => return Some(literal.to_owned()),
                    Placeholder::All => Some(arguments),
                    Placeholder::Word(index) => words.get(index?).map(String::as_str),
                };
                has_taken |= value.is_some();
                value.map(String::from)
            })?;
            text += &output;
            at = place.end;
        }
        Ok(match has_taken || arguments.is_empty() {
            true => text,
            false => format!("{text}\n\nARGUMENTS: {arguments}"),
        })
    }

    /// A shell line, to which the arguments are the shell's own parameters, and never its code.
    pub fn script(&self, line: &str, arguments: &str) -> Result<String> {
        let (words, mut has_taken) = (words(arguments), false);
        let line = self.replace(line, |placeholder| {
            let parameter = match placeholder {
                Placeholder::Literal(_) => None,
                Placeholder::All => Some("$*".to_owned()),
                Placeholder::Word(index) => {
                    index.filter(|it| *it < words.len()).map(|it| format!("${{{}}}", it + 1))
                }
            };
            has_taken |= parameter.is_some();
            parameter
        })?;
        let words = shlex::try_join(words.iter().map(String::as_str));
        let words = words.map_err(|error| Code::InvalidArgs.error(error.to_string()))?;
        Ok(if has_taken { format!("set -- {words}\n{line}") } else { line })
    }

    /// A placeholder that is given no value stays as it is.
    fn replace(
        &self,
        text: &str,
        mut value: impl FnMut(Placeholder) -> Option<String>,
    ) -> Result<String> {
        let pattern = Regex::new(r"\\(\$\d)|\$ARGUMENTS\[(\d+)\]|\$(\d)\b|\$ARGUMENTS\b");
        let pattern = pattern.map_err(|error| Code::Failed.error(error.to_string()))?;
        // Most files mean the first word by `$1`, whatever their format's manual says.
        let first = usize::from(!self.body.contains("$0"));
        let replaced = pattern.replace_all(text, |found: &Captures| {
            let number = |group| found.get(group)?.as_str().parse::<usize>().ok();
            let placeholder = match found.get(1) {
                Some(literal) => Placeholder::Literal(literal.as_str()),
                None if &found[0] == "$ARGUMENTS" => Placeholder::All,
                None => Placeholder::Word(number(2).or_else(|| number(3)?.checked_sub(first))),
            };
            value(placeholder).unwrap_or_else(|| found[0].to_owned())
        });
        Ok(replaced.into())
    }
}

fn words(arguments: &str) -> Vec<String> {
    let plain = || arguments.split_whitespace().map(String::from).collect();
    shlex::split(arguments).unwrap_or_else(plain)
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
            let template = Template::parse("x", text).unwrap();
            assert_eq!(template.fill(arguments, &Variables::new(), Vec::new()).unwrap(), expected);
        }
    }
}
