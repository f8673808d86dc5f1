//! The state of the screen: news changes it, and each frame is laid out from it.

mod commands;
mod completion;
mod frame;
mod keys;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use camino::Utf8PathBuf;
use dashr_host::protocol::{CommandInfo, Commanded, Input, Update};
use dashr_sdk::agents::records::{AssistantMessage, TurnEnd};
use dashr_sdk::host::Paths;
use dashr_sdk::sessions::{Logged, Record};
use dashr_sdk::{Cancel, Code, Result};
pub use frame::SPINNER_STEP;
pub use keys::Action;
use tempfile::NamedTempFile;
use tokio::sync::mpsc;

use super::dialog::Dialog;
use super::editor::Editor;
use super::history::History;
use super::menu::Menu;
use super::news::{Ask, News, Order, Ui};
use super::pager::Pager;
use super::printer::Printer;
use super::reply::Reply;
use super::screen::{self, Finished, Frame, Screen};
use super::session::Session;
use super::text::{self, ACCENT, BAD, BOLD, DIM, PLAIN, SPECIAL, span};
use super::{Start, desktop};
use dashr_transcript::{Conversation, Item, counted, stop_reason};

/// The end of a turn that took this long calls the person back.
const LONG_TURN: Duration = Duration::from_secs(10);
/// A question waits for this long a pause in typing, so that no key meant for a message answers it.
const TYPING_PAUSE: Duration = Duration::from_millis(800);
/// How many of a resumed session's items are printed.
const RESUMED_ITEMS: usize = 80;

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
    /// Commands that were entered while another ran.
    waiting: VecDeque<Input>,
    /// The command whose arguments the editor takes, such as Python for `/py`.
    program: Option<CommandInfo>,
    /// The text that a search of the history has displaced.
    searched_from: Option<String>,
    /// What the command line has for the first message.
    start: Start,
    /// Pictures from the clipboard, which a message may name.
    pasted: Vec<NamedTempFile>,
    /// Whether the terminal has said that it has the focus.
    has_focus: bool,
    signals: String,
    are_panels_expanded: bool,
    last_typed: Option<Instant>,
    /// A line in place of the status, until the next key.
    hint: Option<&'static str>,
}

/// The slash command that is running.
struct Running {
    name: String,
    /// Whether the log shows what comes of it, and whether that may wait for the agent's cell.
    is_logged: bool,
    shares_kernel: bool,
    began: Instant,
    cancel: Cancel,
}

impl View {
    pub fn new(paths: &Paths, start: Start, ui: Ui, orders: mpsc::Sender<Order>) -> Self {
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
            waiting: VecDeque::new(),
            program: None,
            searched_from: None,
            start,
            pasted: Vec::new(),
            has_focus: false,
            signals: String::new(),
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
            News::Ask(ask) => {
                if !ask.question.agent.is_empty() {
                    self.alert(&ask.question.text);
                }
                self.questions.push_back(ask);
            }
            News::Completed(typed, found) => self.offer(&typed, found),
            News::TakenBack { text, is_resent } => self.take_back(&text, is_resent),
            News::Pasted(picture) => self.attach(picture),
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
            Update::CaughtUp => {
                self.is_catching_up = false;
                if !self.session.root.items.is_empty() {
                    self.print_past();
                }
                self.send_start();
            }
            Update::Printed(printed) => self.session.hear_printed(printed),
            Update::Delta { agent, delta } if agent == self.session.front_id() => {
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
            return screen.cover(&pager.rows(self.session.front(), size));
        }
        self.next_question();
        let finished =
            Finished { signals: std::mem::take(&mut self.signals), ..self.printer.take() };
        screen.draw(&finished, self.frame(size), size)
    }

    /// Prints what is left.
    pub fn part(&mut self, screen: &mut Screen) -> std::io::Result<()> {
        screen.draw(&self.printer.take(), Frame::default(), screen::size())
    }

    pub fn warn(&mut self, text: &str) {
        self.printer.block("! ", BAD.bold(), &text::lines(text, PLAIN));
    }

    /// Whether a task from the command line has been seen out, in a UI that is only there to show it.
    pub fn has_shown_all(&self) -> bool {
        let Conversation { turn_began, items, .. } = &self.session.root;
        let has_answer =
            matches!(items.last(), Some(Item::Answer(_) | Item::Changed(_) | Item::Stopped(_)));
        self.start.is_brief && turn_began.is_none() && has_answer
    }

    /// Brings a child to the front, or else the root.
    fn open(&mut self, child: Option<String>) {
        let (left, count) = (self.session.front_id().to_owned(), self.session.front().count);
        self.session.printed.insert(left, count);
        self.session.opened = child;
        self.reply = Reply::default();
        let Conversation { turn_began, running, .. } = self.session.front();
        self.reply.is_partial = turn_began.is_some() && *running == 0;
        self.print_past();
    }

    /// Prints what the agent in front has done unseen.
    fn print_past(&mut self) {
        let Conversation { items, count, has_earlier, .. } = self.session.front();
        let printed = self.session.printed.get(self.session.front_id());
        let unseen = (count - printed.unwrap_or(&0)).min(items.len());
        let mut title = match self.session.opened() {
            Some(child) => format!("Subagent {} {}", child.number(), child.member.label),
            None => format!("Session {}", self.session.id),
        };
        if *has_earlier && printed.is_none() {
            title += ", less its earlier items (ctrl+o, /export)";
        } else if unseen > RESUMED_ITEMS {
            title +=
                &format!(", less {} (ctrl+o)", counted(unseen - RESUMED_ITEMS, "earlier item"));
        }
        self.printer.heading(&title);
        items[items.len() - unseen.min(RESUMED_ITEMS)..]
            .iter()
            .for_each(|item| self.printer.item(item));
    }

    fn read(&mut self, agent: &str, event: &Logged) {
        let is_shown = agent == self.session.front_id() && !self.is_catching_up;
        if let Some(TurnEnd { outcome, .. }) = event.entry.record()
            && agent == self.session.id
            && !self.is_catching_up
            && self.session.root.turn_began.is_some_and(|began| {
                Duration::from_millis(event.time.saturating_sub(began)) >= LONG_TURN
            })
        {
            self.alert(&stop_reason(&outcome).unwrap_or(outcome.text));
        }
        let Session { root, children, .. } = &mut self.session;
        let child = children.iter_mut().find(|child| child.member.id == agent);
        let items = child.map_or(root, |child| &mut child.conversation).read(event);
        if !is_shown {
            return;
        }
        // Compaction announces itself.
        for item in items.iter().filter(|it| !matches!(it, Item::Compacted(_))) {
            self.reply.finish(item, &mut self.printer);
        }
        if [AssistantMessage::TYPE, TurnEnd::TYPE].contains(&event.entry.kind.as_str()) {
            self.reply = Reply::default();
        }
    }

    fn alert(&mut self, text: &str) {
        if !self.has_focus {
            self.signals += &desktop::alert(text);
        }
    }

    fn finish_command(&mut self, outcome: Result<Box<Commanded>>) {
        let is_logged = self.command.take().is_some_and(|command| command.is_logged);
        match outcome {
            Ok(done) => {
                if !is_logged && !done.text.trim().is_empty() {
                    self.printer.block("  ", PLAIN, &text::code(&done.language, &done.text));
                }
                if let Some(draft) = done.draft.filter(|_| self.editor.is_empty()) {
                    self.editor.set(&draft);
                }
            }
            Err(error) if error.code == Code::Cancelled => self.printer.say("Cancelled.", DIM),
            Err(error) => self.warn(&error.message),
        }
        if let Some(next) = self.waiting.pop_front() {
            self.start(next);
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
        self.session.front().turn_began.is_some() || self.command.is_some()
    }
}
