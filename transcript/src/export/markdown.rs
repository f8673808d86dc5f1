//! The export as Markdown. Only the model's answers are markup: all else is fenced or escaped.

use dashr_sdk::text::inert;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

use super::document::Document;
use crate::{Part, Parts, Run, changed_files};

pub fn render(documents: &[Document]) -> String {
    let mut blocks = Vec::new();
    for document in documents {
        blocks.push(heading(document));
        blocks.extend(document.parts.iter().map(part));
    }
    inert(&blocks.join("\n\n")) + "\n"
}

pub fn heading(document: &Document) -> String {
    let facts = document.facts().into_iter();
    let facts: Vec<_> =
        facts.map(|(label, value)| format!("- {label}: {}", code(&value))).collect();
    format!("# {}\n\n{}", escape(&document.title()), facts.join("\n"))
}

pub fn part(part: &Part) -> String {
    match part {
        Part::Request { text, .. } => format!("## Request\n\n{}", fence("text", text)),
        Part::Answer(text) => contained(text),
        Part::Aside { label, text } => format!("*{}*\n\n{}", escape(label), fence("text", text)),
        Part::Remark(text) => format!("> {}", escape(text)),
        Part::Compacted(text) => format!("*{}*\n\n{}", Parts::COMPACTED, fence("text", text)),
        Part::Changed(changed) => {
            let diffs = changed.changes.iter().filter_map(|it| it.diff.as_ref());
            let diffs: String = diffs.map(|it| format!("\n\n{}", fence("diff", it))).collect();
            format!("> {}{diffs}", escape(&changed_files(changed)))
        }
        Part::Run(run) => {
            let (language, source) = run.source();
            let mut blocks = vec![title(run), fence(language, &source)];
            blocks.extend(nested(run));
            if let Some(outcome) = &run.outcome {
                blocks.push(if outcome.is_error { "Failed:" } else { "Result:" }.into());
                blocks.push(fence("text", &outcome.text));
            }
            blocks.join("\n\n")
        }
    }
}

pub fn title(run: &Run) -> String {
    format!("### {}", escape(&run.call.title()))
}

/// A list of the calls made within a call, if there were any.
pub fn nested(run: &Run) -> Option<String> {
    let entries = run.nested.iter().map(|nested| {
        let diffs = nested.changes.iter().map(|it| format!("\n{}", fence("diff", &it.diff)));
        format!("- {}{}", code(&nested.title()), diffs.collect::<String>().replace('\n', "\n  "))
    });
    (!run.nested.is_empty()).then(|| entries.collect::<Vec<_>>().join("\n"))
}

/// An answer that cannot reach past its end: its HTML is text, and an open fence is closed.
fn contained(answer: &str) -> String {
    let answer = answer.trim_end();
    let (mut text, mut copied, mut closing) = (String::new(), 0, String::new());
    // A fence that is still open swallows whatever follows it, as it does this.
    let followed = format!("{answer}\n\nnext");
    for (event, range) in Parser::new_ext(&followed, Options::ENABLE_TABLES).into_offset_iter() {
        let end = range.end.min(answer.len());
        match event {
            Event::Html(_) | Event::InlineHtml(_) if range.start < end => {
                text.push_str(&answer[copied..range.start]);
                text.push_str(&answer[range.start..end].replace('<', "&lt;"));
                copied = end;
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))
                if range.end == followed.len() =>
            {
                let marks = followed[range].chars().take_while(|it| matches!(it, '`' | '~'));
                closing = std::iter::once('\n').chain(marks).collect();
            }
            _ => {}
        }
    }
    text + &answer[copied..] + &closing
}

/// A code block that no backticks in the text can end early.
pub fn fence(language: &str, text: &str) -> String {
    let marks = "`".repeat(longest_backticks(text).max(2) + 1);
    format!("{marks}{language}\n{}\n{marks}", text.trim_end_matches('\n'))
}

fn code(text: &str) -> String {
    let marks = "`".repeat(longest_backticks(text) + 1);
    let padding = if marks.len() > 1 { " " } else { "" };
    format!("{marks}{padding}{}{padding}{marks}", text.replace('\n', " "))
}

fn longest_backticks(text: &str) -> usize {
    text.split(|it| it != '`').map(str::len).max().unwrap_or(0)
}

/// A text as one line of Markdown that shows just that text.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.replace('\n', " ").chars() {
        if "\\`*_[]<>&#~$|".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_stays_inside_its_place() {
        let cases = [
            ("**bold** `<b>`", "**bold** `<b>`"),
            ("a <img src=x> b", "a &lt;img src=x> b"),
            ("<!-- open\nmore", "&lt;!-- open\nmore"),
            ("```py\nx\n```\n", "```py\nx\n```"),
            ("~~~~py\ncut", "~~~~py\ncut\n~~~~"),
        ];
        for (answer, expected) in cases {
            assert_eq!(contained(answer), expected);
        }
    }

    #[test]
    fn a_fence_outlasts_the_backticks_in_it() {
        assert_eq!(fence("text", "````\nx\n"), "`````text\n````\nx\n`````");
    }
}
