//! A question, in the place of the editor.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::editor::Editor;
use super::menu::{Entry, Menu};
use super::news::Ask;
use super::screen::Frame;
use super::text::{self, BOLD, DIM, Row, span};

/// With more options than there are digits, they have no numbers.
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
                let selected = self.menu.selected().map(str::to_owned);
                return match self.is_open_ended() && !typed.is_empty() {
                    true if self.narrows() => selected.or(Some(typed)),
                    true => numbered(&typed).or(Some(typed)),
                    false => selected,
                };
            }
            (KeyCode::Char(digit @ '1'..='9'), KeyModifiers::NONE)
                if !self.is_open_ended()
                    && self.is_numbered()
                    && let Some(option) = numbered(&digit.to_string()) =>
            {
                return Some(option);
            }
            _ if self.takes_text() => {
                self.typed.key(key);
                self.narrow();
            }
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
        // A short list invites no search, though it takes one.
        let is_short = !self.is_open_ended() && self.is_numbered() && self.menu.entries.len() <= 4;
        if self.takes_text() && !is_short {
            let hint = match (self.is_open_ended(), self.narrows()) {
                _ if self.ask.question.options.is_empty() => "",
                (true, true) => "type to narrow the list, or to name another",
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
        self.is_open_ended() || self.narrows()
    }

    /// An agent's question takes words as an answer. In a list of DASHR's own they are a search.
    fn narrows(&self) -> bool {
        !self.is_recorded() || !self.is_open_ended() && self.ask.question.options.len() > NUMBERED
    }

    fn is_numbered(&self) -> bool {
        let is_searched = self.narrows() && (self.is_open_ended() || !self.typed.is_empty());
        self.ask.question.options.len() <= NUMBERED && !is_searched
    }

    fn narrow(&mut self) {
        let options = &self.ask.question.options;
        let typed = if self.narrows() { self.typed.text().to_lowercase() } else { String::new() };
        let entry = |(index, option): (usize, &String)| Entry {
            value: option.clone(),
            label: match self.is_numbered() {
                true => format!("{}. {option}", index + 1),
                false => option.clone(),
            },
            detail: String::new(),
        };
        let matches = |option: &str| typed.split_whitespace().all(|word| option.contains(word));
        let mut matching: Vec<_> =
            options.iter().enumerate().filter(|(_, it)| matches(&it.to_lowercase())).collect();
        matching.sort_by_key(|(_, option)| option.to_lowercase() != typed.trim());
        self.menu = Menu::new(matching.into_iter().map(entry).collect());
    }
}
