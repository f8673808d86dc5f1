//! The items of a transcript as finished rows.

use std::collections::BTreeMap;

use dashr_sdk::text::{clip, headline};
use ratatui::style::Style;
use ratatui::text::Span;

use super::markdown;
use super::stream::Part;
use super::text::{self, ACCENT, BAD, BOLD, DIM, PLAIN, Row, SPECIAL, marked, span};
use dashr_transcript::{Call, CallOutcome, Change, Item, Nested, counted};

/// How many lines of each kind a folded transcript keeps, at the start and at the end.
const REQUEST: (usize, usize) = (12, 3);
const THINKING: (usize, usize) = (3, 0);
const CODE: (usize, usize) = (24, 0);
const DIFF: (usize, usize) = (24, 0);
const OUTPUT: (usize, usize) = (4, 4);
/// How many of a call's nested calls it keeps, and how many if they changed a file.
const NESTED_CALLS: usize = 6;
const NESTED_EDITS: usize = 20;

/// Lays out one transcript, an item at a time.
pub struct Printer {
    pub width: usize,
    is_folded: bool,
    rows: Vec<Row>,
    /// The direct call that the last rows belong to.
    open: Option<Open>,
}

#[derive(Default)]
struct Open {
    id: String,
    shown: usize,
    /// How many nested calls of each tool were left out.
    hidden: BTreeMap<String, usize>,
}

impl Printer {
    pub fn new(width: usize, is_folded: bool) -> Self {
        Self { width, is_folded, rows: Vec::new(), open: None }
    }

    /// The rows laid out since the last time.
    pub fn take(&mut self) -> Vec<Row> {
        std::mem::take(&mut self.rows)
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
        self.rows.extend(answer(part, self.width));
    }

    /// Text from DASHR itself.
    pub fn say(&mut self, text: &str, style: Style) {
        self.block("  ", PLAIN, &text::lines(text, style));
    }

    /// Lines after a gap and a mark.
    pub fn block(&mut self, mark: &'static str, style: Style, lines: &[Row]) {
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

    fn head(&mut self, call: &Call) {
        self.open = Some(Open { id: call.id.clone(), ..Open::default() });
        let Some(code) = call.code() else {
            let title =
                vec![span(&call.name, BOLD), span(format!(" {}", call.caption.subject), PLAIN)];
            self.block("● ", SPECIAL, &[title.into()]);
            if !self.is_folded {
                self.gutter(&text::code("json", &format!("{:#}", call.arguments)));
            }
            return;
        };
        self.block("● ", SPECIAL, &[span(call.title(), BOLD).into()]);
        let language = if code.starts_with("%%bash") { "bash" } else { &call.caption.language };
        self.gutter(&self.fold(text::code(language, code.trim_start_matches('\n')), CODE));
    }

    fn nested(&mut self, nested: &Nested) {
        let limit = if nested.changes.is_empty() { NESTED_CALLS } else { NESTED_EDITS };
        match &mut self.open {
            Some(open) if self.is_folded && open.shown >= limit => {
                *open.hidden.entry(nested.call.name.clone()).or_default() += 1;
                return;
            }
            Some(open) => open.shown += 1,
            // A task that a cell left behind may call tools for ever.
            None if self.is_folded && nested.changes.is_empty() => return,
            None => {}
        }
        let mut line = Row::from(vec![span("  ├ ", DIM), span(&nested.call.name, ACCENT)]);
        let mut subject = nested.subject();
        if nested.failure.is_some() && self.is_folded {
            subject = clip(&subject, self.width / 2);
        }
        line.push_span(span(format!(" {subject}"), PLAIN));
        line.extend(nested.failure.iter().map(|it| span(format!("  {}", headline(it, 400)), BAD)));
        if self.is_folded {
            self.rows.push(text::clip(line, self.width));
        } else {
            self.rows.extend(text::wrap(&line, self.width));
        }
        self.diffs(&nested.changes);
    }

    fn result(&mut self, outcome: &CallOutcome) {
        if self.open.as_ref().is_none_or(|open| open.id != outcome.call.id) {
            self.head(&outcome.call);
        }
        let hidden = self.open.take().unwrap_or_default().hidden;
        if !hidden.is_empty() {
            let counts: Vec<_> =
                hidden.iter().map(|(name, count)| format!("{count} {name}")).collect();
            let line = span(format!("  ├ … and {}", counts.join(", ")), DIM);
            self.rows.push(text::clip(line, self.width));
        }
        let mut output = outcome.text.trim_end();
        if !outcome.changes.is_empty() {
            self.diffs(&outcome.changes);
            // The rest of an edit's result is the same diff.
            output = output.lines().next().unwrap_or_default();
        }
        let output = if output.is_empty() { "(no output)" } else { output };
        let (mark, style) = if outcome.is_error { ("  ✗ ", BAD) } else { ("  └ ", DIM) };
        let mut lines = self.fold(text::lines(output, style), OUTPUT);
        if self.is_folded {
            // The last line of a failure usually holds its cause and its remedy.
            let cut = lines.len() - usize::from(outcome.is_error);
            let room = self.width.saturating_sub(4);
            for (index, line) in lines.iter_mut().enumerate() {
                let rows = if index < cut { 1 } else { 6 };
                *line = text::clip(std::mem::take(line), room * rows);
            }
        }
        self.more(mark, style, &lines);
    }

    /// The file is named on the row above.
    fn diffs(&mut self, changes: &[Change]) {
        for change in changes {
            self.gutter(&self.fold(text::code("diff", change.hunks()), DIFF));
        }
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
