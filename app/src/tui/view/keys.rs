//! What each key does.

use std::time::Instant;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use dashr_host::pictures;
use dashr_host::protocol::Input;
use dashr_sdk::agents::Delivery;

use super::View;
use crate::commands::login::open_page;
use crate::tui::menu::Menu;
use crate::tui::news::{News, Order, Parting};
use crate::tui::pager::Pager;
use crate::tui::{desktop, screen};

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
                let dropped = pictures::dropped(&text, &self.workspace);
                let is_message = self.as_command(&self.editor.text()).is_none();
                self.editor.paste(&dropped.filter(|_| is_message).unwrap_or(text));
                self.typed();
            }
            (Event::FocusGained, ..) => self.has_focus = true,
            (Event::FocusLost, ..) => self.has_focus = false,
            _ => {}
        }
        None
    }

    /// Takes back the text from the person's own editor.
    pub fn edited(&mut self, text: &str) {
        self.editor.set(text);
        self.menu = Menu::default();
    }

    fn key(&mut self, key: KeyEvent) -> Option<Action> {
        let was_warned = self.hint.take() == Some(CONFIRM_QUIT);
        match (key.code, key.modifiers) {
            (KeyCode::Char('z'), CONTROL) => return Some(Action::Suspend),
            (KeyCode::Char('l'), CONTROL) => return Some(Action::ClearScreen),
            (KeyCode::Char('o'), CONTROL) => {
                self.pager = Some(Pager::new(self.session.front(), self.printer.width))
            }
            _ if self.dialog.is_some() => self.answer(key),
            (KeyCode::Esc, _) | (KeyCode::Char('c' | 'g'), CONTROL)
                if let Some(draft) = self.searched_from.take() =>
            {
                self.edited(&draft);
            }
            (KeyCode::Enter | KeyCode::Tab, NONE) if self.searched_from.is_some() => {
                return self.complete(false);
            }
            (KeyCode::Char('r'), CONTROL) => self.search_history(),
            (KeyCode::BackTab, _) => drop(self.order(Order::Send(Input::new("/mode")))),
            (KeyCode::Char('v'), CONTROL) => {
                let ui = self.ui.clone();
                std::thread::spawn(move || {
                    drop(ui.0.blocking_send(News::Pasted(desktop::pasted_picture())))
                });
            }
            (KeyCode::Char('x'), CONTROL) => match &self.printer.last_picture {
                Some(picture) => open_page(picture.path.as_str()),
                None => self.hint = Some("No picture has been shown"),
            },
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
            (KeyCode::Esc, _) if self.command.is_none() && self.program.take().is_some() => {}
            (KeyCode::Esc, _) if self.command.is_none() && self.session.opened.is_some() => {
                self.open(None)
            }
            (KeyCode::Esc, _) => self.stop(),
            (KeyCode::Up, NONE) if self.ask_for_queued(false).is_some() => {}
            (KeyCode::Up | KeyCode::Down, NONE) => self.step(key.code == KeyCode::Up),
            (KeyCode::Char(letter @ ('p' | 'n')), CONTROL) => self.step(letter == 'p'),
            (KeyCode::Tab | KeyCode::Enter, NONE) if !self.menu.entries.is_empty() => {
                return self.complete(key.code == KeyCode::Enter);
            }
            (KeyCode::Tab, NONE) if self.ask_for_completions().is_some() => {}
            (KeyCode::Tab, NONE)
                if self.session.front().turn_began.is_some()
                    && self.as_command(&self.editor.text()).is_none() =>
            {
                return self.submit(Delivery::FollowUp);
            }
            (KeyCode::Enter, NONE) if !self.is_busy() && self.ask_for_queued(true).is_some() => {}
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

    /// Stops the command if one is running, or else the turn.
    fn stop(&mut self) {
        match self.command.as_ref().filter(|command| !command.cancel.is_cancelled()) {
            Some(command) => {
                command.cancel.cancel();
                self.waiting.clear();
            }
            None if self.session.front().turn_began.is_some() => {
                drop(self.orders.try_send(Order::Interrupt(self.session.opened.clone())))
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
            None if dialog.ask.question.agent == self.session.front_id() => {
                self.stop();
                // The asker must see its turn stop, and not go on as if it had been answered.
                self.dismissed = Some(dialog.ask);
            }
            None => {}
        }
    }
}
