//! The host's updates as those of `session/update`.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{
    self as acp, AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate,
    ClientCapabilities, ConfigOptionUpdate, ContentChunk, Cost, CurrentModeUpdate, NoticeSeverity,
    Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, SessionUpdate, ToolCallUpdate,
    UnstructuredCommandInput, UsageUpdate,
};
use dashr_host::protocol::{CommandInfo, State, Status, Update, total};
use dashr_sdk::agents::records::{AssistantMessage, StepEnd, TurnEnd};
use dashr_sdk::llm::{Delta, Model, Usage};
use dashr_sdk::planning::{Todo, TodoStatus, Todos};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Logged, Record};
use dashr_sdk::user::{Notice, Printed};
use dashr_transcript::{Call, Item, Reader, Tail};

use super::{calls, options};
use crate::diagnostics;

/// How many of a step's nested calls are shown, not counting those that changed a file.
const NESTED_CALLS: usize = 20;
const TAIL_LINES: usize = 20;

#[derive(Default)]
pub struct Translator {
    pub root: String,
    pub state: State,
    pub models: Vec<Model>,
    /// Whether the events are of the past, so that the person's own words are news to the editor.
    pub is_replaying: bool,
    workspace: Utf8PathBuf,
    takes_notices: bool,
    commands: Vec<CommandInfo>,
    spent: HashMap<String, Usage>,
    /// The size of the context, and the usage that the editor was last told with it.
    context: u64,
    told: Usage,
    reader: Reader,
    reply: Reply,
    /// Whether the model's last act was to speak, so that its words may be the answer.
    has_spoken: bool,
    /// Each running call with the editor's id for it, and what the newest has printed.
    running: Vec<(Arc<Call>, String)>,
    tail: Tail,
    nested: usize,
}

/// What the editor has had of the reply that is arriving.
#[derive(Default)]
struct Reply {
    id: Option<String>,
    words: String,
    thinking: String,
}

impl Translator {
    pub fn new(
        status: Status,
        state: State,
        models: Vec<Model>,
        editor: &ClientCapabilities,
    ) -> Self {
        let takes_notices = editor.session.as_ref().is_some_and(|it| it.notices.is_some());
        Self {
            root: status.id,
            workspace: status.cwd,
            state,
            models,
            takes_notices,
            ..Self::default()
        }
    }

    pub fn hear(&mut self, update: Update) -> Vec<SessionUpdate> {
        match update {
            Update::Agent(member) => {
                self.root =
                    if member.parent.is_none() { member.id.clone() } else { self.root.clone() };
                self.spent.insert(member.id, member.usage);
            }
            Update::CaughtUp => self.is_replaying = false,
            Update::Logged { agent, event } if agent == self.root => return self.read(&event),
            Update::Delta { agent, delta } if agent == self.root => return self.delta(delta),
            Update::Printed(printed) if printed.agent == self.root => return self.printed(printed),
            Update::State(state) => return self.restate(*state),
            Update::Notice(notice) => return vec![self.notice(&notice)],
            _ => {}
        }
        Vec::new()
    }

    /// What children have spent since the root's last step, and the tokens of the whole session.
    pub fn end_prompt(&mut self) -> (Vec<SessionUpdate>, acp::Usage) {
        self.has_spoken = false;
        let usage = self.usage();
        let tokens = acp::Usage::new(usage.total(), usage.input, usage.output)
            .cached_read_tokens(usage.cache_read)
            .cached_write_tokens(usage.cache_write);
        ((usage != self.told).then(|| self.usage_update()).into_iter().collect(), tokens)
    }

    /// A message of DASHR's own, among the agent's.
    pub fn say(&self, text: String) -> SessionUpdate {
        SessionUpdate::AgentMessageChunk(chunk(format!("\n\n{text}\n\n"), calls::new_id()))
    }

    /// Words of DASHR's own that no client can take for the agent's answer.
    pub fn aside(&self, text: &str, is_warning: bool) -> SessionUpdate {
        let severity = if is_warning { NoticeSeverity::Warning } else { NoticeSeverity::Info };
        match self.takes_notices {
            true => SessionUpdate::Notice(acp::Notice::new(severity, text)),
            false => {
                SessionUpdate::AgentThoughtChunk(chunk(format!("\n\n{text}\n\n"), calls::new_id()))
            }
        }
    }

    fn notice(&self, notice: &Notice) -> SessionUpdate {
        diagnostics::notice(notice);
        match notice.is_warning && !self.takes_notices && !self.has_spoken {
            true => self.say(notice.text.clone()),
            false => self.aside(&notice.text, notice.is_warning),
        }
    }

    fn delta(&mut self, delta: Delta) -> Vec<SessionUpdate> {
        match delta {
            Delta::Start if std::mem::take(&mut self.reply).words.is_empty() => Vec::new(),
            Delta::Start => vec![self.say("*That reply broke off, and starts again.*".into())],
            Delta::Text(text) => vec![self.words(text)],
            Delta::Reasoning(text) => vec![self.thinking(text)],
            _ => Vec::new(),
        }
    }

    fn words(&mut self, text: String) -> SessionUpdate {
        self.reply.words += &text;
        self.has_spoken = true;
        let id = self.reply.id.get_or_insert_with(calls::new_id);
        SessionUpdate::AgentMessageChunk(chunk(text, id.clone()))
    }

    fn thinking(&mut self, text: String) -> SessionUpdate {
        self.reply.thinking += &text;
        let id = self.reply.id.get_or_insert_with(calls::new_id);
        SessionUpdate::AgentThoughtChunk(chunk(text, format!("{id}-thinking")))
    }

    fn printed(&mut self, Printed { text, .. }: Printed) -> Vec<SessionUpdate> {
        let Some((call, id)) = self.running.last().filter(|_| !text.is_empty()) else {
            return Vec::new();
        };
        self.tail.push(&text);
        let fields = calls::running(call, &self.tail.lines(TAIL_LINES).join("\n"));
        vec![SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.clone(), fields))]
    }

    fn read(&mut self, event: &Logged) -> Vec<SessionUpdate> {
        let (entry, items) = (&event.entry, self.reader.read(event));
        let mut updates: Vec<_> = items.into_iter().filter_map(|item| self.item(item)).collect();
        if [AssistantMessage::TYPE, TurnEnd::TYPE].contains(&entry.kind.as_str()) {
            (self.reply, self.nested) = (Reply::default(), 0);
        }
        if let Some(AssistantMessage { usage: Some(usage), .. }) = entry.record() {
            self.context = usage.total();
        }
        // Some clients end a step at each of these, so it follows the step's calls.
        if entry.kind == StepEnd::TYPE && self.context > 0 {
            updates.push(self.usage_update());
        }
        if let Some(Todos { todos, .. }) = entry.record() {
            updates
                .push(SessionUpdate::Plan(Plan::new(todos.into_iter().map(plan_entry).collect())));
        }
        updates
    }

    fn item(&mut self, item: Item) -> Option<SessionUpdate> {
        let unsent = |whole: &str, sent: &str| {
            whole.strip_prefix(sent).filter(|rest| !rest.is_empty()).map(str::to_owned)
        };
        Some(match item {
            Item::Request(text) if self.is_replaying => {
                SessionUpdate::UserMessageChunk(chunk(text, calls::new_id()))
            }
            Item::Thinking(whole) => self.thinking(unsent(&whole, &self.reply.thinking)?),
            Item::Answer(whole) => self.words(unsent(&whole, &self.reply.words)?),
            Item::Call(call) => {
                let id = calls::new_id();
                self.running.push((call.clone(), id.clone()));
                (self.has_spoken, self.tail) = (false, Tail::default());
                SessionUpdate::ToolCall(calls::started(id, &call, &self.workspace))
            }
            Item::Nested(nested) if !nested.changes.is_empty() || self.nested < NESTED_CALLS => {
                self.nested += 1;
                SessionUpdate::ToolCall(calls::nested(&nested, &self.workspace))
            }
            Item::Result(outcome) => {
                let at = self.running.iter().position(|(call, _)| call.id == outcome.call.id)?;
                let fields = calls::ended(&outcome, &self.workspace);
                SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(
                    self.running.remove(at).1,
                    fields,
                ))
            }
            _ => return None,
        })
    }

    fn restate(&mut self, state: State) -> Vec<SessionUpdate> {
        let (old, mut updates) = (std::mem::replace(&mut self.state, state), Vec::new());
        if self.commands != self.state.commands {
            self.commands.clone_from(&self.state.commands);
            let commands = self.commands.iter().cloned().map(command).collect();
            updates.push(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(
                commands,
            )));
        }
        if (&old.model, options::mode(&old)) != (&self.state.model, options::mode(&self.state)) {
            let options = options::config(&self.state, &self.models);
            updates.push(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(options)));
        }
        let mode = options::mode(&self.state).filter(|mode| Some(*mode) != options::mode(&old));
        updates.extend(mode.map(|it| SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(it))));
        updates
    }

    fn usage(&self) -> Usage {
        total(self.spent.values().chain([&self.state.earlier]))
    }

    fn usage_update(&mut self) -> SessionUpdate {
        self.told = self.usage();
        let window = self.state.model.as_ref().map_or(0, |model| model.context_window);
        let cost = self.told.cost.map(|cost| Cost::new(cost.into(), "USD"));
        SessionUpdate::UsageUpdate(UsageUpdate::new(self.context, window).cost(cost))
    }
}

fn chunk(text: String, id: String) -> ContentChunk {
    ContentChunk::new(text.into()).message_id(acp::MessageId::new(id))
}

fn command(CommandInfo { name, usage, description, .. }: CommandInfo) -> AvailableCommand {
    let hint = Some(usage).filter(|usage| !usage.is_empty()).map(UnstructuredCommandInput::new);
    AvailableCommand::new(name, description).input(hint.map(AvailableCommandInput::Unstructured))
}

fn plan_entry(todo: Todo) -> PlanEntry {
    let status = match todo.status {
        TodoStatus::InProgress => PlanEntryStatus::InProgress,
        TodoStatus::Completed => PlanEntryStatus::Completed,
        _ => PlanEntryStatus::Pending,
    };
    PlanEntry::new(todo.content, PlanEntryPriority::Medium, status)
}
