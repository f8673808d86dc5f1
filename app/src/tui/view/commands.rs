//! What becomes of the text in the editor: a message, or a command of the UI's or the session's.

use std::time::Instant;

use camino::Utf8Path;
use dashr_host::protocol::{CommandInfo, Input};
use dashr_host::{command_in, pictures};
use dashr_sdk::Cancel;
use dashr_sdk::agents::Delivery;
use dashr_sdk::text::nearest;
use dashr_transcript::{Item, counted};
use tempfile::NamedTempFile;

use super::{Action, Running, View};
use crate::tui::desktop;
use crate::tui::news::{Order, Parting};
use crate::tui::text::PLAIN;

/// The commands that are about this terminal, and not about the session.
const OWN: [(&str, &str); 5] = [
    ("help", "List the commands and keys"),
    ("clear", "Wipe the screen, and start a new session"),
    ("copy", "Copy the last answer"),
    ("detach", "Leave, and let the session go on"),
    ("quit", "End the session; it can be resumed"),
];

const KEYS: &str = "\
enter      Send, or steer a turn
tab        Complete, or queue for after the turn
ctrl+j     Start a new line, as alt+enter does
esc        Stop the turn, and keep the variables
shift+tab  Go round working, asking and planning
!COMMAND   Run a command; the model is told
↑ ↓        Bring back a queued message, or an earlier one
ctrl+r     Search the earlier messages
ctrl+o     Show and search all that is folded
ctrl+t     Expand agents, todos and variables
ctrl+g     Open the message in $EDITOR
ctrl+v     Attach the clipboard's picture
ctrl+x     Open the newest picture
ctrl+d     Quit";

impl View {
    /// Every command, by name.
    pub(super) fn commands(&self) -> Vec<CommandInfo> {
        let own = OWN.map(|(name, description)| CommandInfo {
            name: name.into(),
            description: description.into(),
            ..CommandInfo::default()
        });
        let mut commands = [&own[..], &self.session.state.commands].concat();
        commands.sort_by(|a, b| a.name.cmp(&b.name));
        commands.dedup_by(|later, own| later.name == own.name);
        commands
    }

    /// The slash command that a text stands for, if it is one or a program.
    pub(super) fn as_command(&self, text: &str) -> Option<String> {
        let mut commands = self.session.state.commands.iter();
        let shell = commands.find(|command| command.runs.as_deref() == Some("bash"));
        match (&self.program, shell.zip(text.strip_prefix('!'))) {
            _ if command_in(text).is_some() => Some(text.to_owned()),
            (Some(command), _) => Some(format!("/{} {text}", command.name)),
            (None, shell) => shell.map(|(command, line)| format!("/{} {line}", command.name)),
        }
    }

    pub(super) fn submit(&mut self, delivery: Delivery) -> Option<Action> {
        let whole = self.editor.text();
        let typed = Some(whole.trim_end()).filter(|text| !text.is_empty())?;
        let text = self.as_command(typed).unwrap_or(typed.to_owned());
        let mut input = Input { delivery, agent: self.session.opened.clone(), ..Input::new(&text) };
        let mut action = None;
        match command_in(&text) {
            Some(("quit" | "exit", _)) => return Some(Action::Part(Parting::Quit)),
            Some(("detach", _)) => return Some(Action::Part(Parting::Detach)),
            Some(("help", _)) => self.help(),
            Some(("copy", _)) => self.copy(),
            Some(("clear", _)) => {
                action = self.start(Input::new("/new")).map(|()| Action::ClearScreen)
            }
            Some(("agents", number)) if let Some(child) = self.child_numbered(number) => {
                self.open(Some(child))
            }
            Some(("agents", _)) => self.start(Input::new(&text))?,
            Some((name, "")) if let Some(command) = self.runner_called(name) => {
                self.program = Some(command)
            }
            Some(_) => self.start(input)?,
            None => {
                input.images =
                    [self.start.images.clone(), pictures::mentioned(typed, &self.workspace)]
                        .concat();
                self.order(Order::Send(input))?;
                self.start.images.clear();
            }
        }
        self.history.add(if self.program.is_some() { &text } else { typed });
        self.editor.take();
        self.last_typed = None;
        action
    }

    /// Sends the command line's prompt, ahead of whatever has been typed meanwhile.
    pub(super) fn send_start(&mut self) {
        let Some(prompt) = self.start.prompt.take() else { return };
        let typed = self.editor.take();
        self.editor.set(&prompt);
        self.submit(Delivery::Steer);
        self.editor.paste(&typed);
    }

    /// Asks for the newest message that the model has yet to see, if the editor is free for it.
    pub(super) fn ask_for_queued(&mut self, is_resent: bool) -> Option<()> {
        let is_free =
            self.editor.is_empty() && self.program.is_none() && self.searched_from.is_none();
        let seq = *self.session.front().unread.last_key_value().filter(|_| is_free)?.0;
        self.order(Order::TakeBack { agent: self.session.front_id().to_owned(), seq, is_resent })
    }

    pub(super) fn take_back(&mut self, text: &str, is_resent: bool) {
        let typed = self.editor.text();
        self.editor.set(&format!("{text}{typed}"));
        if is_resent && typed.is_empty() {
            self.submit(Delivery::Steer);
        }
    }

    pub(super) fn attach(&mut self, picture: Option<NamedTempFile>) {
        match picture.as_ref().and_then(|file| Utf8Path::from_path(file.path())) {
            Some(path) => self.editor.paste(&pictures::mention(path)),
            None => {
                self.hint =
                    Some("No picture could be had from wl-paste or xclip; name its file as @FILE")
            }
        }
        self.pasted.extend(picture);
    }

    /// Leaves at once if nothing is under way, and else asks first.
    pub(super) fn leave(&mut self) -> Option<Action> {
        let children = self.session.children.iter().filter(|child| child.is_running()).count();
        let jobs = self.session.running_jobs();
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
    pub(super) fn order(&mut self, order: Order) -> Option<()> {
        let taken = self.orders.try_send(order).ok();
        self.hint = taken.is_none().then_some("DASHR is busy; try again in a moment");
        taken
    }

    pub(super) fn start(&mut self, input: Input) -> Option<()> {
        let (commands, name) = (self.commands(), command_in(&input.text)?.0.to_owned());
        let command = commands.iter().find(|command| command.name == name);
        if command.is_none() && !self.session.state.commands.is_empty() {
            let guess = nearest(&name, commands.iter().map(|command| command.name.as_str()));
            let guess = guess.map(|it| format!("Did you mean /{it}? ")).unwrap_or_default();
            self.warn(&format!(
                "There is no /{name}. {guess}To send this as a message, start it with a space."
            ));
            return None;
        }
        if self.command.is_some() {
            self.hint = Some("That will run once the command before it has");
            self.waiting.push_back(input);
            return Some(());
        }
        let (cancel, request) = (Cancel::new(), Item::Request(input.text.clone()));
        self.order(Order::Command(input, cancel.clone()))?;
        let runs = command.and_then(|command| command.runs.as_ref());
        let shares_kernel =
            self.session.state.cell.as_ref().is_some_and(|it| Some(&it.language) == runs);
        if runs.is_none() {
            self.printer.item(&request);
        }
        let (is_logged, began) = (runs.is_some(), Instant::now());
        self.command = Some(Running { name, is_logged, shares_kernel, began, cancel });
        Some(())
    }

    fn runner_called(&self, name: &str) -> Option<CommandInfo> {
        self.session.state.commands.iter().find(|it| it.name == name && it.runs.is_some()).cloned()
    }

    /// The id of the child with this number, id or label.
    fn child_numbered(&self, wanted: &str) -> Option<String> {
        let mut children = self.session.children.iter().filter(|_| !wanted.is_empty());
        let child =
            children.find(|it| [it.number(), &it.member.id, &it.member.label].contains(&wanted));
        child.map(|child| child.member.id.clone())
    }

    fn copy(&mut self) {
        let answer = self.session.front().items.iter().rev().find_map(|item| match item {
            Item::Answer(text) => Some(text),
            _ => None,
        });
        self.hint = Some(if answer.is_some() {
            "The last answer is copied"
        } else {
            "There is no answer to copy"
        });
        self.signals.extend(answer.map(|text| desktop::copy(text)));
    }

    fn help(&mut self) {
        let lines =
            self.commands().into_iter().map(|CommandInfo { name, usage, description, .. }| {
                format!("{:25}  {description}\n", format!("/{name} {usage}"))
            });
        self.printer.item(&Item::Request("/help".into()));
        self.printer.say(&format!("{}\n{KEYS}", lines.collect::<String>()), PLAIN);
    }
}
