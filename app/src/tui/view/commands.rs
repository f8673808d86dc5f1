//! What becomes of the text in the editor: a message, or a command of the UI's or the session's.

use std::time::Instant;

use dashr_host::command_in;
use dashr_host::protocol::{CommandInfo, Input};
use dashr_sdk::Cancel;
use dashr_sdk::agents::Delivery;
use dashr_sdk::shell::JobStatus;
use dashr_sdk::text::nearest;
use dashr_transcript::{Item, counted};

use super::{Action, Running, View};
use crate::tui::news::{Order, Parting};
use crate::tui::text::PLAIN;

/// The commands that are about this terminal, and not about the session.
const OWN: [(&str, &str); 3] = [
    ("help", "List the commands and keys"),
    ("detach", "Leave, and let the session go on"),
    ("quit", "End the session; it can be resumed"),
];

const KEYS: &str = "\
enter    Send, or steer a turn
tab      Complete, or queue for after the turn
ctrl+j   Start a new line, as alt+enter does
esc      Stop the turn, and keep the variables
↑ ↓      Bring back earlier messages
ctrl+o   Show all that is folded
ctrl+t   Expand agents, todos and variables
ctrl+g   Open the message in $EDITOR
ctrl+d   Quit";

impl View {
    /// Every command, by name.
    pub(super) fn commands(&self) -> Vec<CommandInfo> {
        let own = OWN.map(|(name, description)| CommandInfo {
            name: name.into(),
            usage: String::new(),
            description: description.into(),
        });
        let mut commands = [&own[..], &self.session.state.commands].concat();
        commands.sort_by(|a, b| a.name.cmp(&b.name));
        commands.dedup_by(|later, own| later.name == own.name);
        commands
    }

    pub(super) fn submit(&mut self, delivery: Delivery) -> Option<Action> {
        let whole = self.editor.text();
        let text = whole.trim_end();
        let input = Input { delivery, ..Input::new(text) };
        match command_in(text).map(|(name, _)| name) {
            _ if text.is_empty() => return None,
            Some("quit" | "exit") => return Some(Action::Part(Parting::Quit)),
            Some("detach") => return Some(Action::Part(Parting::Detach)),
            Some("help") => self.help(),
            Some(name) => self.start(name, input)?,
            None => self.order(Order::Send(input))?,
        }
        self.history.add(text);
        self.editor.take();
        self.last_typed = None;
        None
    }

    /// Leaves at once if nothing is under way, and else asks first.
    pub(super) fn leave(&mut self) -> Option<Action> {
        let children = self.session.children.iter().filter(|child| child.is_running()).count();
        let jobs =
            self.session.state.jobs.iter().filter(|it| it.status == JobStatus::Running).count();
        let turns = usize::from(self.session.root.turn_began.is_some());
        let work = [(turns, "turn"), (children, "subagent"), (jobs, "job")].into_iter();
        let work: Vec<_> =
            work.filter(|(count, _)| *count > 0).map(|(it, noun)| counted(it, noun)).collect();
        if work.is_empty() {
            return Some(Action::Part(Parting::Leave));
        }
        self.last_typed = None;
        self.order(Order::ConfirmLeaving(format!("Still running: {}.", work.join(", "))));
        None
    }

    /// Nothing, if the driver is too far behind to take it.
    fn order(&mut self, order: Order) -> Option<()> {
        let taken = self.orders.try_send(order).ok();
        self.hint = taken.is_none().then_some("DASHR is busy; try again in a moment");
        taken
    }

    fn start(&mut self, name: &str, input: Input) -> Option<()> {
        let commands = self.commands();
        let known = commands.iter().map(|command| command.name.as_str());
        if !self.session.state.commands.is_empty() && !known.clone().any(|it| it == name) {
            let guess =
                nearest(name, known).map(|it| format!("Did you mean /{it}? ")).unwrap_or_default();
            self.warn(&format!(
                "There is no /{name}. {guess}To send this as a message, start it with a space."
            ));
            return None;
        }
        if self.command.is_some() {
            self.hint = Some("A command is still running; esc stops it");
            return None;
        }
        let (cancel, request) = (Cancel::new(), Item::Request(input.text.clone()));
        self.order(Order::Command(input, cancel.clone()))?;
        self.printer.item(&request);
        self.command = Some(Running { name: name.into(), began: Instant::now(), cancel });
        Some(())
    }

    fn help(&mut self) {
        let lines = self.commands().into_iter().map(|CommandInfo { name, usage, description }| {
            format!("{:25}  {description}\n", format!("/{name} {usage}"))
        });
        self.printer.item(&Item::Request("/help".into()));
        self.printer.say(&format!("{}\n{KEYS}", lines.collect::<String>()), PLAIN);
    }
}
