//! What the menu below the editor offers: commands, files, names in a program, and the history.

use dashr_host::protocol::Input;
use dashr_sdk::agents::Delivery;
use dashr_sdk::commands::Completions;
use dashr_sdk::text::headline;

use super::{Action, View};
use crate::tui::menu::{self, Menu};
use crate::tui::news::{News, Order};

impl View {
    /// Offers completions for the word at the cursor.
    pub(super) fn suggest(&mut self) {
        if self.searched_from.is_some() {
            let found = self.history.search(&self.editor.text());
            self.menu = Menu::of(found, |entry| headline(entry, 200));
            return;
        }
        let (word, is_first) = self.editor.word();
        let names_a_file = word.starts_with('@') && self.program.is_none();
        self.menu = match (word.strip_prefix('/'), &self.files) {
            (Some(typed), _) if is_first => Menu::commands(typed, &self.commands()),
            (_, Some(files)) if names_a_file => Menu::files(&word[1..], files),
            _ => Menu::default(),
        };
        if !names_a_file {
            self.files = None;
        } else if self.files.is_none() {
            self.files = Some(Vec::new());
            let (ui, workspace) = (self.ui.clone(), self.workspace.clone());
            std::thread::spawn(move || {
                drop(ui.0.blocking_send(News::Files(menu::list_files(&workspace))))
            });
        }
    }

    /// Takes the menu's selection. With Enter, a command that needs no arguments runs at once.
    pub(super) fn complete(&mut self, is_enter: bool) -> Option<Action> {
        let value = std::mem::take(&mut self.menu).selected()?.to_owned();
        if self.searched_from.take().is_some() {
            self.editor.set(&value);
            return None;
        }
        self.editor.complete(&value);
        self.files = None;
        let name = value.strip_prefix('/')?.trim_end();
        let offer = self.commands().into_iter().find(|it| it.name == name)?;
        let is_whole =
            offer.usage.is_empty() || offer.usage.starts_with('[') || offer.runs.is_some();
        if is_enter && is_whole { self.submit(Delivery::Steer) } else { None }
    }

    /// Asks the session how the arguments of a command could go on, if the editor holds some.
    pub(super) fn ask_for_completions(&mut self) -> Option<()> {
        let typed =
            Some(self.editor.before_cursor()).filter(|_| !self.editor.word().0.is_empty())?;
        let text = self.as_command(&typed)?;
        self.order(Order::Complete(
            Input { agent: self.session.opened.clone(), ..Input::new(text) },
            typed,
        ))
    }

    /// Shows the session's completions, unless the person has typed on.
    pub(super) fn offer(
        &mut self,
        typed: &str,
        Completions { replaced, matches, .. }: Completions,
    ) {
        let word = self.editor.word().0;
        let kept = word.strip_suffix(&replaced).filter(|_| typed == self.editor.before_cursor());
        let Some(kept) = kept else { return };
        let words = matches.iter().map(|it| format!("{kept}{it}"));
        self.menu = Menu::of(words, |word| word[kept.len()..].to_owned());
        match matches.len() {
            0 => self.hint = Some("Nothing completes that"),
            1 => drop(self.complete(false)),
            _ => {}
        }
    }

    /// Starts a search of the history, or goes on to an older match.
    pub(super) fn search_history(&mut self) {
        if self.searched_from.is_some() {
            return self.menu.step(false);
        }
        self.searched_from = Some(self.editor.take());
        self.suggest();
    }
}
