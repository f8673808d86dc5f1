//! The Agent Skills format: YAML front matter, then Markdown.

use std::collections::BTreeMap;

use dashr_sdk::prelude::*;

/// The parts of a SKILL.md.
#[derive(Debug, PartialEq)]
pub struct Document {
    /// Nothing, if the folder's name stands for it.
    pub name: Option<String>,
    pub description: String,
    pub body: String,
    /// Whether it has `disable-model-invocation`.
    pub is_for_people: bool,
}

/// Why a SKILL.md cannot be used.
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

/// Reads a text that has LF line ends.
pub fn parse(text: &str) -> Result<Document, Fault> {
    let (yaml, body) = split(text)?;
    let switch = field(&yaml, "disable-model-invocation").unwrap_or_default().to_lowercase();
    Ok(Document {
        name: field(&yaml, "name"),
        description: field(&yaml, "description").ok_or(Fault::NoDescription)?,
        body: body.to_owned(),
        is_for_people: ["true", "yes", "on", "1"].contains(&switch.as_str()),
    })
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
    let parsed = |yaml: &str| {
        let fields: BTreeMap<String, Value> = serde_saphyr::from_str(yaml).ok()?;
        match fields.into_iter().find(|(key, _)| is_wanted(key))?.1 {
            Value::String(text) => Some(text),
            Value::Null => Some(String::new()),
            Value::Array(_) | Value::Object(_) => None,
            scalar => Some(scalar.to_string()),
        }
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

/// What follows a key at the top level, up to the next such key.
fn written_value(yaml: &str, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
    fn entry(line: &str) -> Option<(&str, &str)> {
        let is_in_key = |it: char| it.is_alphanumeric() || "-_".contains(it);
        line.split_once(':').filter(|(key, _)| key.trim_end().chars().all(is_in_key))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_matter_is_read_as_people_write_it() {
        let cases = [
            // The columns are the case, the front matter, and the name and description in it.
            ("plain", "name: tea\ndescription: Brews.", Ok((Some("tea"), "Brews."))),
            ("no name", "description: Brews.", Ok((None, "Brews."))),
            ("capitals", "Name: tea\nDESCRIPTION: Brews.", Ok((Some("tea"), "Brews."))),
            ("pasted", "name:\u{a0}tea\ndescription:\u{a0}Brews.", Ok((Some("tea"), "Brews."))),
            ("a number", "name: 2048\ndescription: Plays.", Ok((Some("2048"), "Plays."))),
            ("folded", "description: >\n  Brews\n  tea.", Ok((None, "Brews tea."))),
            ("a bare colon", "description: Use when: thirsty", Ok((None, "Use when: thirsty"))),
            (
                "a bare colon and more keys",
                "description: a: b\nmetadata: \n  by: me\nargument-hint: [x] [y]",
                Ok((None, "a: b")),
            ),
            ("a rule in a block", "description: |\n  a\n  ---\n  b", Ok((None, "a --- b"))),
            ("a quoted start", r#"description: "Tea" is it"#, Ok((None, r#""Tea" is it"#))),
            ("an apostrophe", "description: 'It's good'", Ok((None, "It's good"))),
            (
                "a colon in line two",
                "description: a\n  Use for: b\nx: y",
                Ok((None, "a Use for: b")),
            ),
            ("a tab", "description: a\n\tb\nmetadata:\n\tby: me", Ok((None, "a b"))),
            ("no indent", "description: a\nb c\nname: tea", Ok((Some("tea"), "a b c"))),
            ("a hash", "description: Fixes issue #12", Ok((None, "Fixes issue #12"))),
            ("comments", "# a\nname: tea #b\ndescription: c # d", Ok((Some("tea"), "c"))),
            ("brackets", "description: [beta] Brews.", Ok((None, "[beta] Brews."))),
            ("as JSON", r#"{"name": "tea", "description": "a"}"#, Ok((Some("tea"), "a"))),
            ("no description", "name: tea", Err(Fault::NoDescription)),
            ("a blank description", "description: ' '", Err(Fault::NoDescription)),
            ("nothing", "", Err(Fault::NoDescription)),
        ];
        for (case, yaml, expected) in cases {
            let expected = expected.map(|(name, description)| Document {
                name: name.map(String::from),
                description: description.into(),
                body: "Boil.\n---\nPour.".into(),
                is_for_people: false,
            });
            let text = format!("\n--- \n{yaml}\n---\n\nBoil.\n---\nPour.\n");
            assert_eq!(parse(&text), expected, "{case}");
        }
    }

    #[test]
    fn a_broken_file_is_explained() {
        assert_eq!(parse("# Tea\nBoil.\n"), Err(Fault::NoFrontMatter));
        assert_eq!(parse("---\ndescription: Brews.\nBoil.\n"), Err(Fault::Unclosed));
    }

    #[test]
    fn a_skill_can_be_for_people_only() {
        let values =
            [("true", true), ("True # mine", true), ("'yes'", true), ("false", false), ("", false)];
        for (value, is_for_people) in values {
            let text = format!("---\ndescription: a: b\ndisable-model-invocation: {value}\n---\n");
            assert_eq!(parse(&text).unwrap().is_for_people, is_for_people, "{value}");
        }
    }
}
