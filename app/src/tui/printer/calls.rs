//! A call, with what it called, gave and changed.

use std::collections::BTreeMap;

use dashr_sdk::checkpoints::Changed;
use dashr_sdk::text::{clip, headline};
use dashr_sdk::tools::SideEffect;
use dashr_transcript::{Call, CallOutcome, Change, Nested, Piece, changed_files, counted, hunks};

use super::Printer;
use crate::tui::table;
use crate::tui::text::{self, ACCENT, BAD, BOLD, DIM, PLAIN, Row, SPECIAL, span};

/// How many lines of each kind a folded transcript keeps, at the start and at the end.
const CODE: (usize, usize) = (24, 0);
const DIFF: (usize, usize) = (24, 0);
const OUTPUT: (usize, usize) = (4, 4);
const OUTPUT_FOR_USER: (usize, usize) = (24, 12);
const TABLE: (usize, usize) = (12, 6);
/// How many files a call's changes name, and how many of them show their diffs.
const CHANGED_FILES: usize = 20;
const CHANGED_DIFFS: usize = 6;

/// The call that is being printed.
#[derive(Default)]
pub struct Open {
    id: String,
    shown: BTreeMap<Rank, usize>,
    /// How many nested calls of each tool were left out.
    hidden: BTreeMap<String, usize>,
}

/// How much a nested call matters. Each value is how many of them a folded call keeps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Read = 4,
    Other = 12,
    Edit = 20,
    /// Only a flood is folded.
    Failure = 200,
}

impl Printer {
    pub(super) fn head(&mut self, call: &Call) {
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
        match call.is_users {
            true => self.block("› ", ACCENT.bold(), &[span(&call.caption.language, BOLD).into()]),
            false => self.block("● ", SPECIAL, &[span(call.title(), BOLD).into()]),
        }
        let language = if code.starts_with("%%bash") { "bash" } else { &call.caption.language };
        self.gutter(&self.fold(text::code(language, code.trim_start_matches('\n')), CODE));
    }

    pub(super) fn nested(&mut self, nested: &Nested) {
        let rank = match (&nested.failure, &nested.changes[..], &nested.call.caption.effects[..]) {
            (Some(_), ..) => Rank::Failure,
            (_, [_, ..], _) => Rank::Edit,
            (.., [] | [SideEffect::Read]) => Rank::Read,
            _ => Rank::Other,
        };
        match &mut self.open {
            Some(open) => {
                let shown = open.shown.entry(rank).or_default();
                *shown += 1;
                if self.is_folded && *shown > rank as usize {
                    let failed = if rank == Rank::Failure { "failed " } else { "" };
                    *open.hidden.entry(format!("{failed}{}", nested.call.name)).or_default() += 1;
                    return;
                }
            }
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

    pub(super) fn result(&mut self, outcome: &CallOutcome) {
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
        self.diffs(&outcome.changes);
        let mut lines = self.output(outcome);
        if !outcome.changes.is_empty() {
            // The rest of an edit's result is the same diff.
            lines.truncate(1);
        }
        if lines.is_empty() && outcome.images.is_empty() {
            lines.push(span("(no output)", DIM).into());
        }
        let (mark, style) = if outcome.is_error { ("  ✗ ", BAD) } else { ("  └ ", DIM) };
        self.more(mark, style, &lines);
        self.ended = Some(outcome.call.id.clone());
        for (index, picture) in outcome.images.iter().enumerate() {
            let mark = if index == 0 && lines.is_empty() { mark } else { "    " };
            let name = span(format!("picture {}×{}", picture.width, picture.height), ACCENT);
            let row = vec![span(mark, style), name, span(" · ctrl+x opens the newest", DIM)];
            self.pictures.push((self.rows.len(), picture.clone()));
            self.rows.push(text::clip(row, self.width));
            self.last_picture = Some(picture.clone());
        }
    }

    pub(super) fn changed(&mut self, changed: &Changed) {
        if changed.call_id.is_none() {
            return self.block("± ", DIM, &text::lines(&changed_files(changed), DIM));
        }
        if self.ended != changed.call_id {
            self.rows.push(Row::default());
        }
        let shown = if self.is_folded { CHANGED_FILES } else { usize::MAX };
        for (index, change) in changed.changes.iter().enumerate().take(shown) {
            let row = vec![span("  ± ", DIM), span(change.to_string(), ACCENT)];
            self.rows.push(text::clip(row, self.width));
            if let Some(diff) =
                change.diff.as_ref().filter(|_| !self.is_folded || index < CHANGED_DIFFS)
            {
                self.diff(diff);
            }
        }
        let more = changed.more + changed.changes.len().saturating_sub(shown);
        if more > 0 {
            self.more(
                "  ± ",
                DIM,
                &[span(format!("and {} (/diff)", counted(more, "more file")), DIM).into()],
            );
        }
    }

    fn output(&self, outcome: &CallOutcome) -> Vec<Row> {
        let (mut rows, mut words) = (Vec::new(), Vec::new());
        let room = self.width.saturating_sub(4);
        for piece in outcome.pieces() {
            match piece {
                Piece::Value(value) if let Some(table) = &value.table => {
                    rows.extend(self.words(outcome, &std::mem::take(&mut words), false));
                    rows.extend(self.fold(table::rows(table, room), TABLE));
                }
                Piece::Value(value) => words.push(value.text.as_str()),
                Piece::Raised(raised) => words.push(raised.traceback.as_str()),
                Piece::Text(text) => words.push(text),
            }
        }
        rows.extend(self.words(outcome, &words, outcome.is_error));
        rows
    }

    /// Some of a result's text, which may be the end of a failure.
    fn words(&self, outcome: &CallOutcome, texts: &[&str], is_failure: bool) -> Vec<Row> {
        let lines = texts.iter().flat_map(|text| text.trim_end().lines());
        let text: Vec<_> = lines.filter(|line| !outcome.names_a_picture(line)).collect();
        let (style, kept) = match (is_failure, outcome.call.is_users) {
            (true, true) => (BAD, OUTPUT_FOR_USER),
            (true, false) => (BAD, OUTPUT),
            (false, true) => (PLAIN, OUTPUT_FOR_USER),
            (false, false) => (DIM, OUTPUT),
        };
        let mut lines = self.fold(text::lines(&text.join("\n"), style), kept);
        if self.is_folded {
            // The last line of a failure usually holds its cause and its remedy.
            let cut = lines.len().saturating_sub(usize::from(is_failure));
            for (index, line) in lines.iter_mut().enumerate() {
                let rows = if index < cut && !outcome.call.is_users { 1 } else { 6 };
                *line = text::clip(std::mem::take(line), self.width.saturating_sub(4) * rows);
            }
        }
        lines
    }

    /// The file is named on the row above.
    fn diffs(&mut self, changes: &[Change]) {
        changes.iter().for_each(|change| self.diff(&change.diff));
    }

    fn diff(&mut self, diff: &str) {
        self.gutter(&self.fold(text::code("diff", hunks(diff)), DIFF));
    }
}
