//! The Agent Skills format: YAML front matter, then Markdown.

use dashr_conventions::commands::allowed_tools;
use dashr_conventions::front_matter::{Fault, field, split, switch};

/// The parts of a SKILL.md.
#[derive(Debug, PartialEq)]
pub struct Document {
    /// Nothing, if the folder's name stands for it.
    pub name: Option<String>,
    pub description: String,
    pub body: String,
    /// The rules that it allows when a person starts it.
    pub allowed: Vec<String>,
    /// Whether it has `disable-model-invocation`.
    pub is_for_people: bool,
}

/// Reads a text that has LF line ends.
pub fn parse(text: &str) -> Result<Document, Fault> {
    let (yaml, body) = split(text)?;
    Ok(Document {
        name: field(&yaml, "name"),
        description: field(&yaml, "description").ok_or(Fault::NoDescription)?,
        body: body.to_owned(),
        allowed: allowed_tools(&yaml),
        is_for_people: switch(&yaml, "disable-model-invocation") == Some(true),
    })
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
                allowed: Vec::new(),
                is_for_people: false,
            });
            let text = format!("\n--- \n{yaml}\n---\n\nBoil.\n---\nPour.\n");
            assert_eq!(parse(&text), expected, "{case}");
        }
    }

    #[test]
    fn a_list_holds_its_items_and_nothing_that_stands_near_them() {
        let cases = [
            "allowed-tools: Read, Bash(a #1) # not Write",
            "allowed-tools: # few (\n  - Read # or Edit\n  # - Write\n  - Bash(a #1)",
            "allowed-tools: Read Bash(a #1)\n'model': Write",
            "\"allowed-tools\": [Read, 'Bash(a #1)']",
            "  name: tea\n  allowed-tools: [Read, 'Bash(a #1)']",
            r#"{"allowed-tools": ["Read", "Bash(a #1)"]}"#,
        ];
        for yaml in cases {
            assert_eq!(allowed_tools(yaml), ["Read", "Bash(a #1)"], "{yaml}");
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
