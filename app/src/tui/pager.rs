//! The transcript with nothing folded, on the alternate screen.

use crossterm::event::{KeyCode, KeyEvent};

use super::printer::Printer;
use super::text::{self, PLAIN, Row, span};
use dashr_transcript::Conversation;

pub struct Pager {
    rows: Vec<Row>,
    width: usize,
    /// How many rows lie below the screen.
    below: usize,
    /// What is searched for, and whether that is still being typed.
    sought: String,
    is_typing: bool,
    /// The row of the current match.
    found: Option<usize>,
}

impl Pager {
    pub fn new(Conversation { items, has_earlier, .. }: &Conversation, width: usize) -> Self {
        let (mut printer, skipped) =
            (Printer::new(width, false), items.len().saturating_sub(Conversation::KEPT_ITEMS));
        if skipped > 0 || *has_earlier {
            printer.say("/export has what came before this.", text::DIM);
        }
        items[skipped..].iter().for_each(|item| printer.item(item));
        let rows = text::fitted(printer.take().rows, width);
        Self { rows, width, below: 0, sought: String::new(), is_typing: false, found: None }
    }

    /// Scrolls, and says whether it stays open.
    pub fn key(&mut self, key: KeyEvent, height: usize) -> bool {
        let page = height.saturating_sub(2).max(1);
        match (key.code, self.is_typing) {
            (KeyCode::Char('/'), false) => (self.sought, self.is_typing) = (String::new(), true),
            (KeyCode::Char(letter @ ('n' | 'N')), false) => {
                self.seek(self.found, letter == 'n', page)
            }
            (code, false) => return self.scroll(code, page),
            (KeyCode::Enter | KeyCode::Esc, true) => self.is_typing = false,
            (code, true) => {
                match code {
                    KeyCode::Backspace => drop(self.sought.pop()),
                    code => self.sought.extend(code.as_char()),
                }
                self.seek(None, true, page);
            }
        }
        true
    }

    /// Moves to the next match before or after a row, by default the end.
    fn seek(&mut self, from: Option<usize>, is_back: bool, page: usize) {
        let (sought, count) = (self.sought.to_lowercase(), self.rows.len());
        let holds = |at: &usize| self.rows[*at].to_string().to_lowercase().contains(&sought);
        let from_row = from.unwrap_or(count);
        let next =
            if is_back { (0..from_row).rfind(holds) } else { (from_row + 1..count).find(holds) };
        self.found = next.or(from).filter(|_| !sought.is_empty());
        self.below = self.found.map_or(self.below, |at| (count - at).saturating_sub(page / 2 + 1));
    }

    fn scroll(&mut self, code: KeyCode, page: usize) -> bool {
        self.below = match code {
            KeyCode::Up | KeyCode::Char('k') => self.below + 1,
            KeyCode::Down | KeyCode::Char('j') | KeyCode::Enter => self.below.saturating_sub(1),
            KeyCode::PageUp | KeyCode::Char('b') => self.below + page,
            KeyCode::PageDown | KeyCode::Char(' ' | 'f') => self.below.saturating_sub(page),
            KeyCode::Home | KeyCode::Char('g') => self.rows.len(),
            KeyCode::End | KeyCode::Char('G') => 0,
            KeyCode::Esc | KeyCode::Char('q' | 'o' | 'c') => return false,
            _ => self.below,
        };
        true
    }

    /// Exactly `height` rows.
    pub fn rows(
        &mut self,
        conversation: &Conversation,
        (width, height): (usize, usize),
    ) -> Vec<Row> {
        if width != self.width {
            *self = Self { below: self.below, ..Self::new(conversation, width) };
        }
        let shown = height.saturating_sub(1).min(self.rows.len());
        self.below = self.below.min(self.rows.len() - shown);
        let end = self.rows.len() - self.below;
        let mut rows = self.rows[end - shown..end].to_vec();
        if let Some(row) = self.found.and_then(|at| rows.get_mut(at.checked_sub(end - shown)?)) {
            row.spans.iter_mut().for_each(|span| span.style = span.style.reversed());
        }
        rows.resize(height.saturating_sub(1), Row::default());
        let keys = match (self.is_typing || !self.sought.is_empty(), self.found) {
            (false, _) => format!(
                " {end}/{} · q closes · / searches · ↑↓ pgup pgdn home end ",
                self.rows.len()
            ),
            (true, None) if !self.sought.is_empty() => format!(" /{} · no match ", self.sought),
            (true, _) if self.is_typing => format!(" /{} ", self.sought),
            (true, _) => format!(" /{} · n older, N newer · q closes ", self.sought),
        };
        rows.push(text::clip(span(keys, PLAIN.reversed()), width));
        rows
    }
}
