//! The text that the person is writing.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use dashr_transcript::counted;
use ratatui::buffer::{Buffer, CellWidth};
use ratatui::layout::Rect;
use ratatui::widgets::Widget;
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};

use super::screen::Frame;
use super::text::{self, ACCENT, DIM, PLAIN, Row, span};

/// A paste with more lines or bytes than this stands in the text as a label.
const LONG_PASTE: (usize, usize) = (12, 2000);

pub struct Editor {
    area: TextArea<'static>,
    /// Each label, and the text that it stands for.
    pastes: Vec<(String, String)>,
}

impl Editor {
    pub fn new(is_secret: bool) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_style(PLAIN);
        area.set_cursor_line_style(PLAIN);
        area.set_selection_style(PLAIN.reversed());
        if is_secret {
            area.set_mask_char('•');
        }
        Self { area, pastes: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// The text, with each paste in place of its label.
    pub fn text(&self) -> String {
        let (mut text, written) = (String::new(), self.area.lines().join("\n"));
        let mut rest = written.as_str();
        while let Some(at) = rest.find('[') {
            let paste = self.pastes.iter().find(|(label, _)| rest[at..].starts_with(label));
            let (label, paste) = paste.map_or(("[", "["), |(label, paste)| (label, paste));
            text.extend([&rest[..at], paste]);
            rest = &rest[at + label.len()..];
        }
        text + rest
    }

    /// Replaces the text. What it was can be had back by undoing.
    pub fn set(&mut self, text: &str) {
        self.area.clear();
        self.insert(text, text.len() > 20 * LONG_PASTE.1);
    }

    /// Takes the text, and starts afresh.
    pub fn take(&mut self) -> String {
        std::mem::replace(self, Self::new(false)).text()
    }

    pub fn paste(&mut self, text: &str) {
        // Terminals send a pasted line end as a carriage return, and tmux may send a key's code.
        let ends = ["\r\n", "\r", "\x1b[106;5u", "\x1b[27;5;106~"];
        let text = ends.iter().fold(text.to_owned(), |text, end| text.replace(end, "\n"));
        self.insert(&text, text.lines().count() > LONG_PASTE.0 || text.len() > LONG_PASTE.1);
    }

    /// Edits as a shell's line editor would.
    pub fn key(&mut self, key: KeyEvent) {
        let area = &mut self.area;
        match (key.code, key.modifiers) {
            (KeyCode::Char('j'), KeyModifiers::CONTROL) => area.insert_newline(),
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => drop(area.delete_line_by_head()),
            // Most terminals send Ctrl+_ and Ctrl+/ as Ctrl+7.
            (KeyCode::Char('_' | '/' | '7'), KeyModifiers::CONTROL) => drop(area.undo()),
            (KeyCode::Left, KeyModifiers::ALT) => area.move_cursor(CursorMove::WordBack),
            (KeyCode::Right, KeyModifiers::ALT) => area.move_cursor(CursorMove::WordForward),
            (KeyCode::PageUp | KeyCode::PageDown | KeyCode::BackTab, _)
            | (KeyCode::Char('v'), KeyModifiers::CONTROL | KeyModifiers::ALT) => {}
            (KeyCode::Char(character), _) if character.is_control() => {}
            _ => drop(area.input(key)),
        }
    }

    /// Moves the cursor a row up or down, and says whether there was one.
    pub fn step(&mut self, is_up: bool) -> bool {
        let before = self.area.screen_cursor().row;
        self.area.move_cursor(if is_up { CursorMove::Up } else { CursorMove::Down });
        self.area.screen_cursor().row != before
    }

    pub fn before_cursor(&self) -> String {
        let (DataCursor(row, column), lines) = (self.area.cursor(), self.area.lines());
        let above = lines[..row].iter().flat_map(|line| line.chars().chain(['\n']));
        above.chain(lines[row].chars().take(column)).collect()
    }

    /// The word that ends at the cursor, and whether it starts the text.
    pub fn word(&self) -> (String, bool) {
        let before = self.before_cursor();
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        (word.to_owned(), word.len() == before.len())
    }

    /// Puts a text in place of that word.
    pub fn complete(&mut self, text: &str) {
        let (DataCursor(row, column), length) = (self.area.cursor(), self.word().0.chars().count());
        while self.area.cursor() != (row, column - length) && self.area.delete_char() {}
        self.insert(text, false);
    }

    /// Its rows beside a bar, and where the cursor is in them.
    pub fn frame(&self, hint: &str, width: usize, most_rows: usize) -> Frame {
        let bar = span("┃ ", ACCENT);
        if self.is_empty() {
            let row = text::clip(vec![bar, span(hint, DIM)], width);
            return Frame { rows: vec![row], cursor: Some((0, 2)) };
        }
        // The last column is kept for the cursor.
        let short = |count: usize| u16::try_from(count.max(1)).unwrap_or(u16::MAX);
        let area = Rect::new(0, 0, short(width.saturating_sub(3)), short(most_rows));
        let mut buffer = Buffer::empty(area);
        self.area.render(area, &mut buffer);
        let top = usize::from(self.area.scroll_offset().0);
        let end = self.area.screen_to_data(usize::MAX, 0);
        let last = (0..most_rows).find(|row| self.area.screen_to_data(top + row, 0) == end);
        let lines =
            buffer.content.chunks(area.width.into()).take(last.map_or(most_rows, |it| it + 1));
        let mut rows: Vec<_> = lines.map(row).collect();
        rows.iter_mut().for_each(|row| row.spans.insert(0, bar.clone()));
        let cursor = self.area.screen_cursor();
        let cursor =
            (cursor.row.saturating_sub(top), (cursor.col + 2).min(width.saturating_sub(1)));
        Frame { rows, cursor: Some(cursor) }
    }

    /// Text that could not be shown as it is gets a label too, so that it is sent unchanged.
    fn insert(&mut self, text: &str, is_long: bool) {
        if !is_long && text.split('\t').all(|it| text::shown(it) == it) {
            self.area.insert_str(text);
            return;
        }
        let (number, size) = (self.pastes.len() + 1, counted(text.lines().count(), "line"));
        let label = format!("[paste {number}: {size}]");
        self.area.insert_str(&label);
        self.pastes.push((label, text.to_owned()));
    }
}

fn row(cells: &[ratatui::buffer::Cell]) -> Row {
    let (mut symbols, mut at) = (Vec::new(), 0);
    while let Some(cell) = cells.get(at) {
        symbols.push((cell.symbol(), PLAIN.add_modifier(cell.modifier)));
        at += usize::from(cell.symbol().cell_width()).max(1);
    }
    while symbols.last() == Some(&(" ", PLAIN)) {
        symbols.pop();
    }
    text::join(&symbols)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cursor_follows_wide_characters_and_wrapping() {
        let cases: [(&str, &[&str], (usize, usize)); 4] = [
            ("海港🙂", &["┃ 海港🙂"], (0, 8)),
            ("one two three four", &["┃ one two", "┃ three four"], (1, 12)),
            ("a\n\n", &["┃ a", "┃ ", "┃ "], (2, 2)),
            ("1\n2\n3\n4\n5", &["┃ 2", "┃ 3", "┃ 4", "┃ 5"], (3, 3)),
        ];
        for (text, rows, cursor) in cases {
            let mut editor = Editor::new(false);
            editor.set(text);
            let frame = editor.frame("", 14, 4);
            assert_eq!(frame.rows.iter().map(ToString::to_string).collect::<Vec<_>>(), rows);
            assert_eq!(frame.cursor, Some(cursor), "{text}");
        }
    }

    #[test]
    fn a_paste_is_sent_as_it_was() {
        let (long, mut editor) = ("[paste 2: 1 line]\tx\n".repeat(50), Editor::new(false));
        for paste in ["a\r\nb ", &long, "\x1b[2J"] {
            editor.paste(paste);
        }
        assert_eq!(editor.area.lines(), ["a", "b [paste 1: 50 lines][paste 2: 1 line]"]);
        assert_eq!(editor.take(), format!("a\nb {long}\x1b[2J"));
    }
}
