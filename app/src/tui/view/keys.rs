//! What each key does.

use std::time::Instant;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use dashr_sdk::agents::Delivery;

use super::View;
use crate::tui::menu::{self, Menu};
use crate::tui::news::{News, Order, Parting};
use crate::tui::pager::Pager;
use crate::tui::screen;

const CONTROL: KeyModifiers = KeyModifiers::CONTROL;
const NONE: KeyModifiers = KeyModifiers::NONE;
const CONFIRM_QUIT: &str = "Press ctrl+c again to quit";

/// What a key asks for that the view cannot do itself.
pub enum Action {
    Part(Parting),
    /// Stop this process, as the shell's job control expects.
    Suspend,
    /// Open this text in the person's own editor.
    Edit(String),
    ClearScreen,
}

impl View {
    pub fn input(&mut self, event: Event) -> Option<Action> {
        match (event, &mut self.pager, &mut self.dialog) {
            (Event::Key(key), ..) if key.kind == KeyEventKind::Release => {}
            (Event::Key(key), Some(pager), _) => {
                let stays_open = pager.key(key, screen::size().1);
                self.pager.take_if(|_| !stays_open);
            }
            (Event::Key(key), ..) => return self.key(key),
            (Event::Paste(text), None, Some(dialog)) => dialog.paste(&text),
            (Event::Paste(text), None, None) => {
                self.editor.paste(&text);
                self.typed();
            }
            _ => {}
        }
        None
    }

    /// Takes back the text from the person's own editor.
    pub fn edited(&mut self, text: &str) {
        self.editor.set(text);
        self.menu = Menu::default();
    }

    /// Offers completions for the word at the cursor.
    pub(super) fn suggest(&mut self) {
        let (word, is_first) = self.editor.word();
        self.menu = match (word.split_at_checked(1), &self.files) {
            (Some(("/", typed)), _) if is_first => Menu::commands(typed, &self.commands()),
            (Some(("@", typed)), Some(files)) => Menu::files(typed, files),
            _ => Menu::default(),
        };
        if !word.starts_with('@') {
            self.files = None;
        } else if self.files.is_none() {
            self.files = Some(Vec::new());
            let (ui, workspace) = (self.ui.clone(), self.workspace.clone());
            std::thread::spawn(move || {
                drop(ui.0.blocking_send(News::Files(menu::list_files(&workspace))))
            });
        }
    }

    fn key(&mut self, key: KeyEvent) -> Option<Action> {
        let was_warned = self.hint.take() == Some(CONFIRM_QUIT);
        match (key.code, key.modifiers) {
            (KeyCode::Char('z'), CONTROL) => return Some(Action::Suspend),
            (KeyCode::Char('l'), CONTROL) => return Some(Action::ClearScreen),
            (KeyCode::Char('o'), CONTROL) => {
                self.pager = Some(Pager::new(&self.session.root, self.printer.width))
            }
            _ if self.dialog.is_some() => self.answer(key),
            (KeyCode::Char('t'), CONTROL) => self.are_panels_expanded ^= true,
            (KeyCode::Char('g'), CONTROL) => return Some(Action::Edit(self.editor.text())),
            (KeyCode::Char('d'), CONTROL) if self.editor.is_empty() => return self.leave(),
            (KeyCode::Char('c'), CONTROL) if !self.editor.is_empty() => self.edited(""),
            (KeyCode::Char('c'), CONTROL) if was_warned => {
                return Some(Action::Part(Parting::Leave));
            }
            (KeyCode::Char('c'), CONTROL) => {
                self.stop();
                self.hint = Some(CONFIRM_QUIT);
            }
            (KeyCode::Esc, _) if !self.menu.entries.is_empty() => self.menu = Menu::default(),
            (KeyCode::Esc, _) => self.stop(),
            (KeyCode::Up | KeyCode::Down, NONE) => self.step(key.code == KeyCode::Up),
            (KeyCode::Char(letter @ ('p' | 'n')), CONTROL) => self.step(letter == 'p'),
            (KeyCode::Tab | KeyCode::Enter, NONE) if !self.menu.entries.is_empty() => {
                return self.complete(key.code == KeyCode::Enter);
            }
            (KeyCode::Tab, NONE)
                if self.session.root.turn_began.is_some()
                    && !self.editor.text().starts_with('/') =>
            {
                return self.submit(Delivery::FollowUp);
            }
            (KeyCode::Enter, NONE) => match self.editor.word().0.strip_suffix('\\') {
                Some(word) => self.editor.complete(&format!("{word}\n")),
                None => return self.submit(Delivery::Steer),
            },
            _ => {
                self.editor.key(key);
                self.typed();
            }
        }
        None
    }

    fn typed(&mut self) {
        self.last_typed = Some(Instant::now());
        self.suggest();
    }

    fn step(&mut self, is_up: bool) {
        if !self.menu.entries.is_empty() {
            self.menu.step(is_up);
        } else if !self.editor.step(is_up)
            && let Some(text) = self.history.step(is_up, self.editor.text())
        {
            self.editor.set(&text);
        }
    }

    /// Takes the menu's selection. With Enter, a command that needs no arguments runs at once.
    fn complete(&mut self, is_enter: bool) -> Option<Action> {
        let value = std::mem::take(&mut self.menu).selected()?.to_owned();
        self.editor.complete(&format!("{value} "));
        self.files = None;
        let offer =
            self.commands().into_iter().find(|it| value.strip_prefix('/') == Some(&it.name))?;
        let is_whole = offer.usage.is_empty() || offer.usage.starts_with('[');
        if is_enter && is_whole { self.submit(Delivery::Steer) } else { None }
    }

    /// Stops the command if one is running, or else the turn.
    fn stop(&mut self) {
        match self.command.as_ref().filter(|command| !command.cancel.is_cancelled()) {
            Some(command) => command.cancel.cancel(),
            None if self.session.root.turn_began.is_some() => {
                drop(self.orders.try_send(Order::Interrupt))
            }
            None => {}
        }
    }

    fn answer(&mut self, key: KeyEvent) {
        let Some(mut dialog) = self.dialog.take() else { return };
        let is_dismissal = matches!(
            (key.code, key.modifiers),
            (KeyCode::Esc, _) | (KeyCode::Char('c' | 'd'), CONTROL)
        );
        let answer = if is_dismissal { None } else { dialog.key(key) };
        if answer.is_none() && !is_dismissal {
            self.dialog = Some(dialog);
            return;
        }
        if dialog.is_recorded() {
            self.printer.answered(answer.as_deref().unwrap_or("dismissed"));
        }
        match answer {
            Some(answer) => drop(dialog.ask.reply.send(answer)),
            None if dialog.ask.question.agent == self.session.id => {
                self.stop();
                // The asker must see its turn stop, and not go on as if it had been answered.
                self.dismissed = Some(dialog.ask);
            }
            None => {}
        }
    }
}
