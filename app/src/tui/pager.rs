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
}

impl Pager {
    pub fn new(Conversation { items, has_earlier, .. }: &Conversation, width: usize) -> Self {
        let (mut printer, skipped) =
            (Printer::new(width, false), items.len().saturating_sub(Conversation::KEPT_ITEMS));
        if skipped > 0 || *has_earlier {
            printer.say("/export has what came before this.", text::DIM);
        }
        items[skipped..].iter().for_each(|item| printer.item(item));
        Self { rows: printer.take(), width, below: 0 }
    }

    /// Scrolls, and says whether it stays open.
    pub fn key(&mut self, key: KeyEvent, height: usize) -> bool {
        let page = height.saturating_sub(2).max(1);
        self.below = match key.code {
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
        rows.resize(height.saturating_sub(1), Row::default());
        let keys = format!(" {end}/{} · q closes · ↑↓ pgup pgdn home end ", self.rows.len());
        rows.push(text::clip(span(keys, PLAIN.reversed()), width));
        rows
    }
}
