//! The state of the screen: news changes it, and each frame is laid out from it.

mod commands;
mod keys;

use std::collections::VecDeque;
use std::time::{Duration, Instant, UNIX_EPOCH};

use camino::Utf8PathBuf;
use dashr_host::protocol::{Commanded, Update};
use dashr_sdk::agents::records::{AssistantMessage, TurnEnd};
use dashr_sdk::host::Paths;
use dashr_sdk::sessions::{Logged, Record};
use dashr_sdk::text::headline;
use dashr_sdk::{Cancel, Code, Result};
pub use keys::Action;

use tokio::sync::mpsc;

use super::dialog::Dialog;
use super::editor::Editor;
use super::history::History;
use super::menu::Menu;
use super::news::{Ask, News, Order, Ui};
use super::pager::Pager;
use super::panels;
use super::printer::Printer;
use super::reply::Reply;
use super::screen::{self, Frame, Screen};
use super::session::Session;
use super::text::{self, ACCENT, BAD, BOLD, DIM, PLAIN, Row, SPECIAL, span};
use dashr_transcript::{Conversation, Item, counted};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
pub const SPINNER_STEP: Duration = Duration::from_millis(100);
/// A question waits for this long a pause in typing, so that no key meant for a message answers it.
const TYPING_PAUSE: Duration = Duration::from_millis(800);
/// How many of a resumed session's items are printed.
const RESUMED_ITEMS: usize = 80;
const EDITOR_ROWS: usize = 12;
const MENU_ROWS: usize = 8;

pub struct View {
    ui: Ui,
    orders: mpsc::Sender<Order>,
    workspace: Utf8PathBuf,
    session: Session,
    /// Whether the events that arrive are from before the session came to the front.
    is_catching_up: bool,
    printer: Printer,
    reply: Reply,
    editor: Editor,
    history: History,
    menu: Menu,
    /// The workspace's files, while a name is being completed.
    files: Option<Vec<String>>,
    dialog: Option<Dialog>,
    questions: VecDeque<Ask>,
    /// A question that was dismissed, kept until its turn has stopped.
    dismissed: Option<Ask>,
    pager: Option<Pager>,
    command: Option<Running>,
    are_panels_expanded: bool,
    last_typed: Option<Instant>,
    /// A line in place of the status, until the next key.
    hint: Option<&'static str>,
}

/// The slash command that is running.
struct Running {
    name: String,
    began: Instant,
    cancel: Cancel,
}

impl View {
    pub fn new(paths: &Paths, ui: Ui, orders: mpsc::Sender<Order>) -> Self {
        let mut printer = Printer::new(screen::size().0, true);
        let home = dirs::home_dir().unwrap_or_default();
        let place = match paths.workspace.strip_prefix(home) {
            Ok(inside) => format!("~/{inside}"),
            Err(_) => paths.workspace.to_string(),
        };
        let version = span(format!(" {} · {place}", env!("CARGO_PKG_VERSION")), DIM);
        printer.block("» ", ACCENT.bold(), &[vec![span("DASHR", BOLD), version].into()]);
        Self {
            ui,
            orders,
            workspace: paths.workspace.clone(),
            session: Session::default(),
            is_catching_up: false,
            printer,
            reply: Reply::default(),
            editor: Editor::new(false),
            history: History::new(&paths.home, &paths.workspace),
            menu: Menu::default(),
            files: None,
            dialog: None,
            questions: VecDeque::new(),
            dismissed: None,
            pager: None,
            command: None,
            are_panels_expanded: false,
            last_typed: None,
            hint: None,
        }
    }

    pub fn hear(&mut self, news: News) {
        match news {
            News::Opened(workspace) => {
                (self.workspace, self.is_catching_up) = (workspace, true);
                (self.session, self.reply) = (Session::default(), Reply::default());
            }
            News::Update(update) => self.update(update),
            News::Ask(ask) => self.questions.push_back(ask),
            News::Done(outcome) => self.finish_command(outcome),
            News::Files(files) if self.files.is_some() => {
                self.files = Some(files);
                self.suggest();
            }
            News::Files(_) | News::Withdrawn | News::Closed => {}
        }
    }

    fn update(&mut self, update: Update) {
        match update {
            Update::Agent(member) => self.session.hear(member),
            Update::Logged { agent, event } => self.read(&agent, &event),
            Update::CaughtUp => self.print_past(),
            Update::Delta { agent, delta } if agent == self.session.id => {
                self.reply.hear(delta, &mut self.printer);
            }
            Update::State(state) => self.session.state = *state,
            Update::Notice(notice) if notice.is_warning => self.warn(&notice.text),
            Update::Notice(notice) => self.printer.say(&notice.text, DIM),
            _ => {}
        }
    }

    /// Whether the screen changes with time alone.
    pub fn is_animated(&self) -> bool {
        self.pager.is_none()
            && self.dialog.is_none()
            && (self.is_busy() || !self.questions.is_empty())
    }

    pub fn draw(&mut self, screen: &mut Screen) -> std::io::Result<()> {
        let size = screen::size();
        self.printer.width = size.0;
        self.reply.settle(&mut self.printer);
        if let Some(pager) = &mut self.pager {
            return screen.cover(&pager.rows(&self.session.root, size));
        }
        self.next_question();
        screen.draw(&self.printer.take(), self.frame(size), size)
    }

    /// Prints what is left.
    pub fn part(&mut self, screen: &mut Screen) -> std::io::Result<()> {
        screen.draw(&self.printer.take(), Frame::default(), screen::size())
    }

    pub fn warn(&mut self, text: &str) {
        self.printer.block("! ", BAD.bold(), &text::lines(text, PLAIN));
    }

    fn print_past(&mut self) {
        self.is_catching_up = false;
        let Conversation { items, has_earlier, .. } = &self.session.root;
        if items.is_empty() {
            return;
        }
        let skipped = items.len().saturating_sub(RESUMED_ITEMS);
        let mut title = format!("Session {}", self.session.id);
        if *has_earlier {
            title += ", less its earlier items (ctrl+o, /export)";
        } else if skipped > 0 {
            title += &format!(", less {} (ctrl+o)", counted(skipped, "earlier item"));
        }
        self.printer.block("» ", ACCENT.bold(), &text::lines(&title, DIM));
        items[skipped..].iter().for_each(|item| self.printer.item(item));
    }

    fn read(&mut self, agent: &str, event: &Logged) {
        if let Some(child) = self.session.child(agent) {
            child.conversation.read(event);
            return;
        }
        let items = self.session.root.read(event);
        // Compaction announces itself.
        for item in
            items.iter().filter(|it| !self.is_catching_up && !matches!(it, Item::Compacted(_)))
        {
            self.reply.finish(item, &mut self.printer);
        }
        if [AssistantMessage::TYPE, TurnEnd::TYPE].contains(&event.entry.kind.as_str()) {
            self.reply = Reply::default();
        }
    }

    fn finish_command(&mut self, outcome: Result<Box<Commanded>>) {
        self.command = None;
        match outcome {
            Ok(done) => {
                if !done.text.trim().is_empty() {
                    self.printer.block("  ", PLAIN, &text::code(&done.language, &done.text));
                }
                if let Some(draft) = done.draft.filter(|_| self.editor.is_empty()) {
                    self.editor.set(&draft);
                }
            }
            Err(error) if error.code == Code::Cancelled => self.printer.say("Cancelled.", DIM),
            Err(error) => self.warn(&error.message),
        }
    }

    fn next_question(&mut self) {
        if !self.is_busy() {
            self.dismissed = None;
        }
        self.questions.retain(|ask| !ask.reply.is_closed());
        if self.dialog.take_if(|it| it.ask.reply.is_closed()).is_some_and(|it| it.is_recorded()) {
            self.printer.answered("no longer asked");
        }
        if self.dialog.is_some() || self.last_typed.is_some_and(|at| at.elapsed() < TYPING_PAUSE) {
            return;
        }
        self.dialog = self.questions.pop_front().map(Dialog::new);
        let Some(dialog) = self.dialog.as_ref().filter(|it| it.is_recorded()) else { return };
        // In the scrollback there is room for all of it, however long it is.
        let question = &dialog.ask.question;
        let asker =
            self.session.child(&question.agent).map(|it| format!("Subagent {}: ", it.name()));
        let lines = text::lines(&(asker.unwrap_or_default() + &question.text), BOLD);
        self.printer.block("? ", SPECIAL.bold(), &lines);
        self.printer.verbatim(&question.detail);
    }

    fn is_busy(&self) -> bool {
        self.session.root.turn_began.is_some() || self.command.is_some()
    }

    fn frame(&self, (width, height): (usize, usize)) -> Frame {
        // No row is padded to the full width. A terminal that is made narrower would wrap such rows,
        // and could push them into its scrollback, out of reach.
        let mut frame =
            Frame { rows: self.reply.rows(self.session.state.cell.as_ref(), width), cursor: None };
        frame.rows.push(Row::default());
        if let Some(dialog) = &self.dialog {
            frame.append(dialog.frame(width, height));
            frame.rows.extend([Row::default(), dialog.keys(width)]);
            return frame.fitted(height);
        }
        frame.rows.extend(self.activity().map(|row| text::clip(row, width)));
        let unread =
            self.session.root.unread.values().rev().take(3).rev().map(|it| headline(it, 400));
        frame
            .rows
            .extend(unread.map(|it| text::clip(span(format!("  ↳ queued: {it}"), DIM), width)));
        let panels = panels::panels(&self.session, self.are_panels_expanded, (width, height));
        frame.rows.extend(panels);
        if frame.rows.last().is_some_and(|row| row.width() > 0) {
            frame.rows.push(Row::default());
        }
        let hint = match self.session.root.turn_began {
            Some(_) => "Type to steer",
            None => "Ask anything · / for commands · @ for files",
        };
        frame.append(self.editor.frame(hint, width, (height / 3).clamp(1, EDITOR_ROWS)));
        frame.rows.push(Row::default());
        frame.rows.extend(match self.hint {
            Some(hint) => vec![text::clip(span(format!("  {hint}"), PLAIN), width)],
            None if self.menu.entries.is_empty() => panels::status(&self.session, width),
            None => self.menu.rows(width, (height / 3).clamp(1, MENU_ROWS)),
        });
        frame.fitted(height)
    }

    fn activity(&self) -> Option<Row> {
        let turn_took =
            self.session.root.turn_began.map(|began| {
                (UNIX_EPOCH + Duration::from_millis(began)).elapsed().unwrap_or_default()
            });
        let (doing, elapsed) = match (&self.command, turn_took) {
            (Some(command), _) => (format!("/{}", command.name), command.began.elapsed()),
            (_, Some(took)) if self.session.root.running > 0 => ("Running".into(), took),
            (_, took) => (self.reply.activity().unwrap_or("Waiting for the model").into(), took?),
        };
        let step = (elapsed.as_millis() / SPINNER_STEP.as_millis()) as usize;
        let time = match elapsed.as_secs() {
            seconds @ ..60 => format!("{seconds}s"),
            seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
        };
        let mark = span(SPINNER[step % SPINNER.len()], ACCENT);
        Some(
            vec![mark, span(format!(" {doing}"), PLAIN), span(format!(" {time} · esc stops"), DIM)]
                .into(),
        )
    }
}
