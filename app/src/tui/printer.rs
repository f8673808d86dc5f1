//! The items of a transcript as finished rows.

mod calls;

use dashr_sdk::message::Image;
use dashr_sdk::text::headline;
use dashr_transcript::{Item, counted};
use ratatui::style::Style;
use ratatui::text::Span;

use self::calls::Open;
use super::markdown;
use super::screen::Finished;
use super::stream::Part;
use super::text::{self, ACCENT, BAD, BOLD, DIM, PLAIN, Row, SPECIAL, marked, span};

/// How many lines of each kind a folded transcript keeps, at the start and at the end.
const REQUEST: (usize, usize) = (12, 3);
const THINKING: (usize, usize) = (3, 0);

/// Lays out one transcript, an item at a time.
pub struct Printer {
    pub width: usize,
    is_folded: bool,
    rows: Vec<Row>,
    pictures: Vec<(usize, Image)>,
    /// The newest picture that it has named.
    pub last_picture: Option<Image>,
    /// The direct call that the last rows belong to.
    open: Option<Open>,
    /// The id of the call whose result the last rows are.
    ended: Option<String>,
}

impl Printer {
    pub fn new(width: usize, is_folded: bool) -> Self {
        Self {
            width,
            is_folded,
            rows: Vec::new(),
            pictures: Vec::new(),
            last_picture: None,
            open: None,
            ended: None,
        }
    }

    /// The rows laid out since the last time.
    pub fn take(&mut self) -> Finished {
        let (rows, pictures) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.pictures));
        Finished { rows, pictures, ..Finished::default() }
    }

    /// Starts on another agent's transcript.
    pub fn heading(&mut self, title: &str) {
        self.open = None;
        self.block("» ", ACCENT.bold(), &text::lines(title, DIM));
    }

    pub fn item(&mut self, item: &Item) {
        match item {
            Item::Request(text) => {
                let lines = text::lines(text, BOLD);
                self.block("› ", ACCENT.bold(), &self.fold(lines, REQUEST));
            }
            Item::Note { source, text } if self.is_folded => {
                let line = span(format!("↳ {source}: {}", headline(text, 400)), DIM);
                self.rows.extend([Row::default(), text::clip(line, self.width)]);
                self.rows.extend(self.open.iter().map(|_| Row::default()));
            }
            Item::Note { source, text } => {
                self.block("↳ ", DIM, &text::lines(&format!("{source}: {text}"), DIM));
            }
            Item::Thinking(text) => {
                let lines = text::lines(&text.trim().replace("\n\n", "\n"), DIM.italic());
                let rows = lines.iter().flat_map(|it| text::wrap(it, self.width.saturating_sub(2)));
                self.block("∴ ", DIM, &self.fold(rows.collect(), THINKING));
            }
            Item::Answer(text) => self.answer(&Part { markdown: text.clone(), continues: false }),
            // A call that overlaps another is shown when its result comes.
            Item::Call(call) if self.open.is_none() => self.head(call),
            Item::Call(_) => {}
            Item::Nested(nested) => self.nested(nested),
            Item::Result(outcome) => self.result(outcome),
            Item::Changed(changed) => self.changed(changed),
            Item::Compacted(_) if self.is_folded => {
                self.say("Earlier context is now a summary. /recall finds the originals.", DIM);
            }
            Item::Compacted(summary) => self.say(&format!("Summary of the above:\n{summary}"), DIM),
            Item::Stopped(reason) => {
                self.open = None;
                self.block("■ ", BAD, &text::lines(reason, PLAIN));
            }
        }
    }

    /// A part of the model's words.
    pub fn answer(&mut self, part: &Part) {
        self.ended = None;
        self.rows.extend(answer(part, self.width));
    }

    /// Text from DASHR itself.
    pub fn say(&mut self, text: &str, style: Style) {
        self.block("  ", PLAIN, &text::lines(text, style));
    }

    /// Lines after a gap and a mark.
    pub fn block(&mut self, mark: &'static str, style: Style, lines: &[Row]) {
        self.ended = None;
        self.rows.push(Row::default());
        self.more(mark, style, lines);
    }

    /// Lines that go on from the last ones.
    fn more(&mut self, mark: &'static str, style: Style, lines: &[Row]) {
        self.rows.extend(marked(mark, style, lines, self.width));
    }

    /// Every character of a text. A row that only goes on with a line has a bar of another kind.
    pub fn verbatim(&mut self, text: &str) {
        let (bar, broken) = (Span::styled("  │ ", SPECIAL), Span::styled("  ┆ ", SPECIAL));
        for line in text::lines(text, PLAIN) {
            self.rows.extend(text::hang(bar.clone(), broken.clone(), &[line], self.width));
        }
    }

    /// The answer to a question. A call that was under way goes on after a gap.
    pub fn answered(&mut self, answer: &str) {
        self.more("  → ", ACCENT, &text::lines(answer, PLAIN));
        self.rows.extend(self.open.iter().map(|_| Row::default()));
    }

    fn gutter(&mut self, lines: &[Row]) {
        let bar = Span::styled("  │ ", DIM);
        for line in lines {
            let line = match self.is_folded {
                true => text::clip(line.clone(), self.width * 3),
                false => line.clone(),
            };
            self.rows.extend(text::hang(
                bar.clone(),
                Span::styled("  ┆ ", DIM),
                &[line],
                self.width,
            ));
        }
    }

    fn fold(&self, mut lines: Vec<Row>, (head, tail): (usize, usize)) -> Vec<Row> {
        if self.is_folded && lines.len() > head + tail + 1 {
            let hidden = head..lines.len() - tail;
            let note = span(format!("… {} (ctrl+o)", counted(hidden.len(), "more line")), DIM);
            lines.splice(hidden, [note.into()]);
        }
        lines
    }
}

/// The rows of a part of the model's words, with the gap before them.
pub fn answer(part: &Part, width: usize) -> Vec<Row> {
    let mut rows = markdown::render(&part.markdown, width.saturating_sub(2));
    rows.iter_mut().for_each(|row| row.spans.insert(0, "  ".into()));
    if !part.continues && !rows.is_empty() {
        rows.insert(0, Row::default());
    }
    rows
}
