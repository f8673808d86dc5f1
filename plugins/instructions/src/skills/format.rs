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
    #[error("its front matter is not valid YAML ({0}); correct that")]
    Yaml(String),
    #[error("it has no description; add `description:` with what it does and when to use it")]
    NoDescription,
}

/// Reads a text that has LF line ends.
pub fn parse(text: &str) -> Result<Document, Fault> {
    let start = text.len() - text.trim_start().len();
    let (first, rest) = text[start..].split_once('\n').ok_or(Fault::NoFrontMatter)?;
    if first.trim_end() != "---" {
        return Err(Fault::NoFrontMatter);
    }
    let lines = rest.split_inclusive('\n');
    let length: usize = lines.take_while(|line| line.trim_end() != "---").map(str::len).sum();
    let (yaml, rest) = rest.split_at(length);
    let body = rest.strip_prefix("---").ok_or(Fault::Unclosed)?;
    // With the lines before it left blank, an error has the file's own line number.
    let yaml = "\n".repeat(text[..start].matches('\n').count() + 1) + yaml;
    // Text that is pasted from a web page brings spaces that YAML does not take for spaces.
    let yaml = yaml.replace(['\u{a0}', '\u{202f}', '\u{3000}'], " ");
    let fields = fields(&yaml).or_else(|fault| fields(&quote_values(&yaml)).map_err(|_| fault))?;
    let field = |wanted: &str| {
        let (_, value) = fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(wanted))?;
        let text = match value {
            Value::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
            Value::Number(number) => number.to_string(),
            _ => return None,
        };
        (!text.is_empty()).then_some(text)
    };
    Ok(Document {
        name: field("name"),
        description: field("description").ok_or(Fault::NoDescription)?,
        body: body.trim().to_owned(),
    })
}

fn fields(yaml: &str) -> Result<BTreeMap<String, Value>, Fault> {
    let fields = serde_saphyr::from_str::<Option<_>>(yaml).map_err(|error| {
        Fault::Yaml(error.to_string().lines().next().unwrap_or_default().to_owned())
    })?;
    Ok(fields.unwrap_or_default())
}

/// Quotes the plain values at the top level. Many published skills have a bare `: ` in their
/// description, which YAML forbids and other agents accept.
fn quote_values(yaml: &str) -> String {
    let quote = |line: &str| match line.split_once(": ") {
        Some((key, value))
            if key.starts_with(char::is_alphabetic)
                && !value.trim_start().starts_with(['"', '\'', '|', '>']) =>
        {
            format!("{key}: {}\n", json!(value.trim()))
        }
        _ => format!("{line}\n"),
    };
    let is_block = |line: &&str| line.trim_end().ends_with(':');
    yaml.lines()
        .map(|line| if is_block(&line) { format!("{line}\n") } else { quote(line) })
        .collect()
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
            ("no description", "name: tea", Err(Fault::NoDescription)),
            ("a blank description", "description: ' '", Err(Fault::NoDescription)),
            ("nothing", "", Err(Fault::NoDescription)),
        ];
        for (case, yaml, expected) in cases {
            let expected = expected.map(|(name, description)| Document {
                name: name.map(String::from),
                description: description.into(),
                body: "Boil.\n---\nPour.".into(),
            });
            let text = format!("\n--- \n{yaml}\n---\n\nBoil.\n---\nPour.\n");
            assert_eq!(parse(&text), expected, "{case}");
        }
    }

    #[test]
    fn a_broken_file_is_explained() {
        assert_eq!(parse("# Tea\nBoil.\n"), Err(Fault::NoFrontMatter));
        assert_eq!(parse("---\ndescription: Brews.\nBoil.\n"), Err(Fault::Unclosed));
        let fault = parse("---\nname: tea\ndescription: \"Brews\" well\n---\n").unwrap_err();
        assert!(fault.to_string().contains("line 3"), "{fault}");
    }
}
