//! A question, in the place of the editor.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::editor::Editor;
use super::menu::{Entry, Menu};
use super::news::Ask;
use super::screen::Frame;
use super::text::{self, BOLD, DIM, Row, span};

/// With more options than there are digits, typing narrows the list.
const NUMBERED: usize = 9;

pub struct Dialog {
    pub ask: Ask,
    menu: Menu,
    typed: Editor,
}

impl Dialog {
    pub fn new(ask: Ask) -> Self {
        let mut dialog = Self { typed: Editor::new(ask.is_secret), menu: Menu::default(), ask };
        dialog.narrow();
        dialog
    }

    /// Whether a plugin asks, and not the UI. Its question and answer go into the scrollback.
    pub fn is_recorded(&self) -> bool {
        !self.ask.question.agent.is_empty() || !self.ask.question.detail.is_empty()
    }

    /// The answer, if this key gives one.
    pub fn key(&mut self, key: KeyEvent) -> Option<String> {
        let options = &self.ask.question.options;
        let numbered =
            |text: &str| options.get(text.parse::<usize>().ok()?.checked_sub(1)?).cloned();
        match (key.code, key.modifiers) {
            (KeyCode::Up | KeyCode::Down, _) => self.menu.step(key.code == KeyCode::Up),
            (KeyCode::Enter, KeyModifiers::NONE) => {
                let typed = self.typed.text().trim().to_owned();
                if self.is_open_ended() && !typed.is_empty() {
                    return numbered(&typed).or(Some(typed));
                }
                return self.menu.selected().map(str::to_owned);
            }
            _ if self.takes_text() => {
                self.typed.key(key);
                self.narrow();
            }
            (KeyCode::Char(digit), KeyModifiers::NONE) => return numbered(&digit.to_string()),
            _ => {}
        }
        None
    }

    pub fn paste(&mut self, text: &str) {
        if self.takes_text() {
            self.typed.paste(text);
            self.narrow();
        }
    }

    pub fn frame(&self, width: usize, height: usize) -> Frame {
        let mut frame = Frame::default();
        if !self.is_recorded() {
            let lines = text::lines(&self.ask.question.text, BOLD);
            frame.rows = text::marked("  ", BOLD, &lines, width);
        }
        frame.rows.extend(self.menu.rows(width, (height / 2).clamp(1, NUMBERED)));
        if self.takes_text() {
            let hint = match (self.is_open_ended(), self.ask.question.options.is_empty()) {
                (true, true) => "",
                (true, false) => "or type an answer of your own",
                (false, _) => "type to narrow the list",
            };
            frame.append(self.typed.frame(hint, width, 4));
        }
        frame
    }

    pub fn keys(&self, width: usize) -> Row {
        let choose = if self.menu.entries.is_empty() { "" } else { "↑↓ choose · " };
        text::clip(span(format!("  {choose}enter confirms · esc cancels"), DIM), width)
    }

    fn is_open_ended(&self) -> bool {
        self.ask.question.open_ended || self.ask.question.options.is_empty()
    }

    fn takes_text(&self) -> bool {
        self.is_open_ended() || self.ask.question.options.len() > NUMBERED
    }

    fn narrow(&mut self) {
        let options = &self.ask.question.options;
        let typed =
            if self.is_open_ended() { String::new() } else { self.typed.text().to_lowercase() };
        let entry = |(index, option): (usize, &String)| Entry {
            value: option.clone(),
            label: match options.len() <= NUMBERED {
                true => format!("{}. {option}", index + 1),
                false => option.clone(),
            },
            detail: String::new(),
        };
        let matching =
            options.iter().enumerate().filter(|(_, it)| it.to_lowercase().contains(&typed));
        self.menu = Menu::new(matching.map(entry).collect());
    }
}
