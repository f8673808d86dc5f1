//! What a page shows beside the conversation, all of it gathered from updates.

use std::collections::{BTreeMap, HashMap};

use dashr_host::Mode;
use dashr_host::protocol::{DEFAULT_EFFORT, Member, State, Update, efforts};
use dashr_sdk::agents::records::AssistantMessage;
use dashr_sdk::llm::{Delta, Model, Usage};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Record, Summary};
use dashr_sdk::user::{self, Printed};
use dashr_transcript::{Conversation, Tail, html, written_cell};

use crate::app::App;
use crate::messages::Question;
use crate::sessions::Standing;
use crate::variables::Variable;

const OUTPUT_LINES: usize = 12;
const DRAFT_BYTES: usize = 4 << 10;

pub struct Scene {
    root: String,
    /// The agent whose conversation is shown.
    front: String,
    /// The children that have a log, with what they had spent when it was read.
    stored: Vec<(Summary, Usage)>,
    launch: Option<Launch>,
}

/// What is known only while the session is live.
#[derive(Default)]
struct Launch {
    has_caught_up: bool,
    state: State,
    members: HashMap<String, (Member, Conversation)>,
    questions: BTreeMap<u64, user::Question>,
    programs: Vec<(Printed, Tail)>,
    /// The thinking, the words and the arguments of the front agent's unfinished reply.
    reply: [String; 3],
    /// How many of the root's events could have changed its files, variables or context.
    revision: u64,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionState {
    /// Of the whole tree.
    status: Standing,
    /// Whether the agent in front is in a turn.
    is_working: bool,
    /// It changes whenever what the other routes give may have.
    revision: u64,
    model: Option<String>,
    effort: String,
    efforts: Vec<String>,
    mode: &'static str,
    modes: Vec<&'static str>,
    /// The tokens of the root's next request, and the most that it can have.
    context: Option<(u64, u64)>,
    variables: Vec<Variable>,
    commands: Vec<Command>,
    questions: Vec<Question>,
    /// The seq and text of each message that the model has yet to read.
    unread: Vec<(u64, String)>,
    /// The status and text of each item of the todo list.
    todos: Vec<(Value, String)>,
}

#[derive(Serialize, JsonSchema)]
struct Command {
    name: String,
    usage: String,
    description: String,
    /// The language of its arguments, if they are a program.
    runs: Option<String>,
}

/// A child. Each comes after its parent.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentRow {
    id: String,
    depth: u32,
    label: String,
    /// What it was last seen doing, or else what it was asked.
    activity: String,
    is_running: bool,
    tokens: u64,
    cost: Option<f64>,
}

/// What no log holds yet, as HTML.
#[derive(Default, Serialize, JsonSchema)]
pub struct Draft {
    reply: String,
    /// The title and the last lines of each running program.
    outputs: Vec<(String, String)>,
}

impl Scene {
    pub fn new(root: String, front: String, is_live: bool) -> Self {
        Self { root, front, stored: Vec::new(), launch: is_live.then(Launch::default) }
    }

    pub fn restart(&mut self, is_live: bool) {
        self.launch = is_live.then(Launch::default);
    }

    pub async fn read_stored(&mut self, app: &App) -> Result<()> {
        self.stored.clear();
        for child in app.descendants(&self.root).await? {
            let usage = app.sessions.about(&child.header.id).await.unwrap_or_default().usage;
            self.stored.push((child, usage));
        }
        Ok(())
    }

    /// Whether the past has all been heard, so that what is drawn now is true.
    pub fn is_whole(&self) -> bool {
        self.launch.as_ref().is_none_or(|it| it.has_caught_up)
    }

    pub fn hear(&mut self, update: Update) {
        let Some(launch) = &mut self.launch else { return };
        match update {
            Update::CaughtUp => launch.has_caught_up = true,
            Update::Agent(member) => {
                let known = launch.members.remove(&member.id).map(|(_, it)| it);
                launch.members.insert(member.id.clone(), (member, known.unwrap_or_default()));
            }
            Update::Logged { agent, event } => {
                let kind = event.entry.kind.as_str();
                if agent == self.front && kind == AssistantMessage::TYPE {
                    launch.reply = Default::default();
                }
                if agent == self.root && !["tool/nested", "query/reply"].contains(&kind) {
                    launch.revision = event.seq;
                }
                launch.members.get_mut(&agent).map(|(_, it)| it.read(&event));
            }
            Update::Delta { agent, delta } if agent == self.front => match delta {
                Delta::Reasoning(more) => launch.reply[0] += &more,
                Delta::Text(more) => launch.reply[1] += &more,
                Delta::Arguments(more) => launch.reply[2] += &more,
                Delta::Start => launch.reply = Default::default(),
                _ => {}
            },
            Update::Printed(printed) if printed.agent == self.front => launch.hear_printed(printed),
            Update::Asked { id, question } => drop(launch.questions.insert(id, question)),
            Update::Resolved { id } => drop(launch.questions.remove(&id)),
            Update::State(state) => launch.state = *state,
            _ => {}
        }
    }

    pub fn state(&self) -> SessionState {
        let ended = Launch::default();
        let Launch { state, members, questions, revision, .. } =
            self.launch.as_ref().unwrap_or(&ended);
        let status = match &self.launch {
            None => Standing::Ended,
            _ if !questions.is_empty() => Standing::Waiting,
            _ if members.values().any(|(_, it)| it.turn_began.is_some()) => Standing::Running,
            _ => Standing::Idle,
        };
        let (front, model) = (members.get(&self.front).map(|(_, it)| it), state.model.as_ref());
        let todos = front.iter().flat_map(|it| &it.todos);
        let commands = state.commands.iter().cloned();
        SessionState {
            status,
            is_working: front.is_some_and(|it| it.turn_began.is_some()),
            revision: *revision,
            model: model.map(Model::id),
            effort: model.and_then(|it| it.effort.clone()).unwrap_or(DEFAULT_EFFORT.into()),
            efforts: model.map(efforts).unwrap_or_default(),
            mode: Mode::of(state).id(),
            modes: Mode::all(state).into_iter().map(Mode::id).collect(),
            context: state.context.zip(model.map(|it| it.context_window)),
            variables: state.variables.iter().cloned().map(Variable::from).collect(),
            commands: commands
                .map(|it| Command {
                    name: it.name,
                    usage: it.usage,
                    description: it.description,
                    runs: it.runs,
                })
                .collect(),
            questions: questions.iter().map(|(id, it)| Question::new(*id, it.clone())).collect(),
            unread: front.iter().flat_map(|it| it.unread.clone()).collect(),
            todos: todos.map(|it| (json!(it.status), it.content.clone())).collect(),
        }
    }

    pub fn agents(&self) -> Vec<AgentRow> {
        let row = |id: &str, depth, label: &str, activity, usage: &Usage| {
            let (tokens, cost) = (usage.total(), usage.cost.map(f64::from));
            let (id, label) = (id.to_owned(), label.to_owned());
            AgentRow { id, depth, label, activity, is_running: false, tokens, cost }
        };
        // The numbers in an id are its path from the root.
        let place = |id: &str| Vec::from_iter(id.split('.').skip(1).flat_map(str::parse::<u64>));
        let mut rows = BTreeMap::new();
        for (Summary { header: it, title, .. }, usage) in &self.stored {
            rows.insert(place(&it.id), row(&it.id, it.depth, &it.label, title.clone(), usage));
        }
        let members = self.launch.iter().flat_map(|it| it.members.values());
        for (it, conversation) in members.filter(|(it, _)| it.parent.is_some()) {
            let mut live = row(&it.id, it.depth, &it.label, conversation.activity(), &it.usage);
            live.is_running = conversation.turn_began.is_some();
            if let Some(stored) = rows.remove(&place(&it.id)).filter(|it| it.tokens > live.tokens) {
                (live.tokens, live.cost) = (stored.tokens, stored.cost);
            }
            rows.insert(place(&it.id), live);
        }
        rows.into_values().collect()
    }

    pub fn draft(&self) -> Draft {
        let Some(Launch { state, programs, reply: [thinking, words, arguments], .. }) =
            &self.launch
        else {
            return Draft::default();
        };
        let cell = state.cell.as_ref().and_then(|it| {
            let code = written_cell(it.code.as_ref()?, arguments, DRAFT_BYTES)?;
            Some(format!("<div class=\"writing\">{}</div>", html::block(&it.language, &code)))
        });
        let mut reply = String::new();
        if !words.is_empty() {
            reply = format!("<div class=\"answer\">{}</div>", html::markdown(words));
        } else if cell.is_none() && !thinking.is_empty() {
            let end = &thinking
                [thinking.ceil_char_boundary(thinking.len().saturating_sub(DRAFT_BYTES))..];
            reply = format!("<div class=\"thinking\"><p>{}</p></div>", html::escape(end.trim()));
        }
        let output = |(it, tail): &(Printed, Tail)| {
            (it.title.clone(), html::block("", &tail.lines(OUTPUT_LINES).join("\n")))
        };
        let printing = programs.iter().filter(|(_, tail)| !tail.lines(1).is_empty());
        Draft { reply: reply + &cell.unwrap_or_default(), outputs: printing.map(output).collect() }
    }
}

impl Launch {
    fn hear_printed(&mut self, mut printed: Printed) {
        let text = std::mem::take(&mut printed.text);
        match self.programs.iter().position(|(it, _)| it.source == printed.source) {
            Some(at) if printed.has_ended => drop(self.programs.remove(at)),
            Some(at) => self.programs[at].1.push(&text),
            None if printed.has_ended => {}
            None => {
                let mut tail = Tail::default();
                tail.push(&text);
                self.programs.push((printed, tail));
            }
        }
    }
}
