//! The rows below the scrollback, which are laid out anew for each frame.

use std::time::{Duration, UNIX_EPOCH};

use dashr_sdk::text::headline;

use super::View;
use crate::tui::panels;
use crate::tui::screen::Frame;
use crate::tui::text::{self, ACCENT, DIM, PLAIN, Row, SPECIAL, span};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
pub const SPINNER_STEP: Duration = Duration::from_millis(100);
const EDITOR_ROWS: usize = 12;
const MENU_ROWS: usize = 8;

impl View {
    pub(super) fn frame(&self, (width, height): (usize, usize)) -> Frame {
        // No row is padded to the full width. A terminal that is made narrower would wrap such rows,
        // and could push them into its scrollback, out of reach.
        let rows = panels::output(&self.session, (width, height / 3));
        let mut frame = Frame { rows, cursor: None };
        frame.rows.extend(self.reply.rows(self.session.state.cell.as_ref(), width));
        frame.rows.push(Row::default());
        if let Some(dialog) = &self.dialog {
            frame.append(dialog.frame(width, height));
            frame.rows.extend([Row::default(), dialog.keys(width)]);
            return frame.fitted(height);
        }
        frame.rows.extend(self.activity().map(|row| text::clip(row, width)));
        let unread = self.session.front().unread.values().rev().take(3).rev();
        let queued = |text: &String| span(format!("  ↳ queued: {}", headline(text, 400)), DIM);
        frame.rows.extend(unread.map(|it| text::clip(queued(it), width)));
        let panels = panels::panels(&self.session, self.are_panels_expanded, (width, height));
        frame.rows.extend(panels);
        if frame.rows.last().is_some_and(|row| row.width() > 0) {
            frame.rows.push(Row::default());
        }
        frame.rows.extend(self.audience().map(|row| text::clip(row, width)));
        frame.append(self.editor.frame(
            self.invitation(),
            width,
            (height / 3).clamp(1, EDITOR_ROWS),
        ));
        frame.rows.push(Row::default());
        frame.rows.extend(match self.hint {
            Some(hint) => vec![text::clip(span(format!("  {hint}"), PLAIN), width)],
            None if self.menu.entries.is_empty() => panels::status(&self.session, width),
            None => self.menu.rows(width, (height / 3).clamp(1, MENU_ROWS)),
        });
        frame.fitted(height)
    }

    /// Whom the editor's text goes to, if that is not the root agent.
    fn audience(&self) -> Option<Row> {
        let (name, keys) = match (&self.searched_from, &self.program, self.session.opened()) {
            (Some(_), ..) => ("History".into(), "enter takes the match · esc cancels"),
            (_, Some(command), _) => (
                command.runs.clone()?,
                "enter runs · ctrl+j adds a line · tab completes · esc leaves",
            ),
            (.., child) => {
                (format!("Subagent {}", child?.name()), "esc goes back · ctrl+c stops it")
            }
        };
        Some(vec![span(format!("  {name}"), SPECIAL.bold()), span(format!("  {keys}"), DIM)].into())
    }

    /// What an empty editor says.
    fn invitation(&self) -> &'static str {
        let front = self.session.front();
        match (front.turn_began.is_some(), front.unread.is_empty()) {
            _ if self.searched_from.is_some() || self.program.is_some() => "",
            (true, true) => "Type to steer",
            (true, false) => "Type to steer · ↑ takes the queued message back",
            (false, false) => "Enter sends the queued message · ↑ takes it back",
            (false, true) => "Ask anything · / for commands · @ for files · ! for the shell",
        }
    }

    fn activity(&self) -> Option<Row> {
        let front = self.session.front();
        let since =
            |began| (UNIX_EPOCH + Duration::from_millis(began)).elapsed().unwrap_or_default();
        let (doing, elapsed) = match (&self.command, front.turn_began.map(since)) {
            (Some(command), _) if command.shares_kernel && front.running > 1 => {
                (format!("/{} waits for the agent's call", command.name), command.began.elapsed())
            }
            (Some(command), _) => (format!("/{}", command.name), command.began.elapsed()),
            (_, Some(took)) if front.running > 0 => ("Running".into(), took),
            (_, took) => (self.reply.activity().unwrap_or("Waiting for the model").into(), took?),
        };
        let step = (elapsed.as_millis() / SPINNER_STEP.as_millis()) as usize;
        let time = match elapsed.as_secs() {
            seconds @ ..60 => format!("{seconds}s"),
            seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
        };
        let key =
            if self.command.is_none() && self.session.opened.is_some() { "ctrl+c" } else { "esc" };
        let (mark, time) = (SPINNER[step % SPINNER.len()], format!(" {time} · {key} stops"));
        Some(vec![span(mark, ACCENT), span(format!(" {doing}"), PLAIN), span(time, DIM)].into())
    }
}
