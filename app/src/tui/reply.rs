//! The reply that is arriving now.

use dashr_sdk::llm::Delta;
use dashr_sdk::tools::Shown;
use ratatui::text::Span;

use super::printer::{self, Printer};
use super::stream::Stream;
use super::text::{self, DIM, Row};
use dashr_transcript::{Item, written_cell};

/// How many rows of thinking, or of a cell that is being written, are shown.
const PREVIEW_ROWS: usize = 6;
/// Enough bytes to fill those rows.
const PREVIEW_BYTES: usize = 2048;

#[derive(Default)]
pub struct Reply {
    /// Whether its start was missed, so that it is shown only once it is logged.
    pub is_partial: bool,
    thinking: String,
    has_printed_thinking: bool,
    words: String,
    stream: Stream,
    has_printed_words: bool,
    arguments: String,
}

impl Reply {
    pub fn hear(&mut self, delta: Delta, printer: &mut Printer) {
        match delta {
            Delta::Start => {
                if self.has_printed_words {
                    printer.say("That reply broke off, and starts again.", DIM);
                }
                *self = Self::default();
            }
            _ if self.is_partial => {}
            Delta::Reasoning(text) => self.thinking.push_str(&text),
            Delta::Text(text) => {
                self.words.push_str(&text);
                self.stream.push(&text);
            }
            Delta::Arguments(text) => self.arguments.push_str(&text),
            _ => {}
        }
    }

    /// Prints what will not change any more.
    pub fn settle(&mut self, printer: &mut Printer) {
        let has_moved_on = !self.words.trim().is_empty() || !self.arguments.is_empty();
        if has_moved_on && !self.has_printed_thinking && !self.thinking.trim().is_empty() {
            printer.item(&Item::Thinking(self.thinking.clone()));
            self.has_printed_thinking = true;
        }
        while let Some(part) = self.stream.settle() {
            printer.answer(&part);
            self.has_printed_words = true;
        }
    }

    /// Prints an item of the logged reply, less what has been printed of it.
    pub fn finish(&mut self, item: &Item, printer: &mut Printer) {
        match item {
            Item::Thinking(_) if self.has_printed_thinking => {}
            Item::Answer(whole) if self.has_printed_words => {
                self.stream.push(whole.strip_prefix(&self.words).unwrap_or_default());
                printer.answer(&self.stream.open());
            }
            _ => printer.item(item),
        }
    }

    /// A word for what the model is doing.
    pub fn activity(&self) -> Option<&'static str> {
        let stages = [
            (&self.arguments, "Writing a call"),
            (&self.words, "Writing"),
            (&self.thinking, "Thinking"),
        ];
        stages.into_iter().find_map(|(text, word)| (!text.is_empty()).then_some(word))
    }

    pub fn rows(&self, cell: Option<&Shown>, width: usize) -> Vec<Row> {
        let mut rows = text::fitted(printer::answer(&self.stream.open(), width), width);
        let (margin, lines) = match cell.and_then(|it| {
            Some((&it.language, written_cell(it.code.as_ref()?, &self.arguments, PREVIEW_BYTES)?))
        }) {
            Some((language, code)) => ("  │ ", text::code(language, &code)),
            None if self.has_printed_thinking => return rows,
            None => {
                ("∴ ", text::lines(&end(&self.thinking).trim().replace("\n\n", "\n"), DIM.italic()))
            }
        };
        let margin = Span::styled(margin, DIM);
        let preview = text::hang(margin.clone(), margin, &lines, width);
        if !preview.is_empty() {
            rows.push(Row::default());
            rows.extend_from_slice(&preview[preview.len().saturating_sub(PREVIEW_ROWS)..]);
        }
        rows
    }
}

fn end(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(PREVIEW_BYTES))..]
}
