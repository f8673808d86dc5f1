//! What passes between a session and its clients. It is plain data: nothing in it is a right to
//! call a service or to write a log.

use std::collections::BTreeMap;

use dashr_sdk::agents::{Delivery, Outcome};
use dashr_sdk::kernels::Variable;
use dashr_sdk::llm::{Delta, Model, Usage, WireTool};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::Policy;
use dashr_sdk::sessions::Logged;
use dashr_sdk::shell::Job;
use dashr_sdk::tools::Shown;
use dashr_sdk::user::{Notice, Printed, Question};

use crate::{Binding, Options};

/// The version that a connection's first line names.
pub const VERSION: u32 = 1;
/// The level of effort that leaves it to the provider.
pub const DEFAULT_EFFORT: &str = "default";

/// What a client asks for. Requests run side by side, and each gets one reply, which follows the
/// updates of all that happened before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// Starts this client's updates.
    Subscribe(Subscription),
    /// A message or a slash command. It gives [`Sent`].
    Send(Input),
    /// Takes back the message at a seq, and gives its text, unless the model has it already.
    Withdraw { agent: String, seq: u64 },
    /// Gives the `Completions` of a slash command's arguments.
    Complete(Input),
    /// Gives the root agent a file as a variable.
    Bind(Binding),
    /// Stops an agent's turn, by default the root's. Its inbox and its children stay.
    Interrupt { agent: Option<String> },
    /// Gives the [`Ending`] once the whole tree has settled, or a turn of the root has ended badly.
    Settled,
    /// Answers a question, or fails it with an error. The first valid answer counts.
    Answer { question: u64, answer: Result<String> },
    /// Gives the [`Status`].
    Status,
    /// Gives the [`State`].
    State,
    /// Gives the models that the person can use, without asking any server.
    Models,
    /// Gives the questions that wait, each with its id.
    Questions,
    /// Gives what `Kernels::inspect` says of a variable of the root agent.
    Inspect(Value),
    /// Gives the `Diff` of the files since the start of a turn, by default the first that has a
    /// checkpoint; or nothing, if there is no such checkpoint.
    Diff { turn: Option<u64> },
    /// Gives the [`Offer`] of a relayed session.
    Offer,
    /// Runs a call in a relayed session, as if its model had made it. It gives [`Called`].
    Call { name: String, arguments: Value },
    /// Gives up one of this client's requests.
    Cancel { request: u64 },
    /// Ends the session, unless another client is watching it.
    Leave,
    /// Ends the session. It gives the [`Ending`] once the variables are saved and its processes
    /// are gone.
    Close(Cause),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub since: Since,
    /// Whether to get what no log holds too: deltas, running output and the state. The state costs
    /// each step some time, so it is kept fresh only for a client that also `answers`.
    pub is_live: bool,
    /// Whether a person sees the questions here.
    pub answers: bool,
}

/// Where a subscription starts in the logs. An agent that starts later is followed from its start.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Since {
    Now,
    /// All that this launch has logged.
    Launch,
    /// This many of the newest events of each agent, after those older ones that still hold.
    Recent(u64),
    /// These seqs, by agent. Any other agent is followed from this launch's first event.
    Seqs(BTreeMap<String, u64>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    /// Whom it is for, if not the root.
    pub agent: Option<String>,
    pub text: String,
    /// Files of pictures that go with it.
    pub images: Vec<Utf8PathBuf>,
    pub delivery: Delivery,
}

/// Why a session is closed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// Its client has no more use for it.
    Done,
    /// A person or a signal stops it.
    Stopped,
    /// Its time is up.
    Limit(Error),
}

/// What a client is told.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Update {
    /// An agent has started, or spent more. This comes before its events.
    Agent(Member),
    Logged {
        agent: String,
        event: Arc<Logged>,
    },
    /// The events from before the subscription have all been sent.
    CaughtUp,
    /// More of the reply that is arriving. The logged reply replaces the pieces.
    Delta {
        agent: String,
        delta: Delta,
    },
    Printed(Printed),
    Asked {
        id: u64,
        question: Question,
    },
    /// A question has been answered or withdrawn.
    Resolved {
        id: u64,
    },
    State(Box<State>),
    Notice(Notice),
    /// The last update.
    Closed(Ending),
}

/// One agent of the tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub id: String,
    pub parent: Option<String>,
    pub depth: u32,
    pub label: String,
    /// What it has spent in this launch.
    pub usage: Usage,
}

/// What only the services know of the root agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub model: Option<Model>,
    pub policy: Option<Policy>,
    /// Whether plan mode is on, if the preset has one.
    pub is_plan_mode: Option<bool>,
    /// Whether each edit and command is asked about, if the preset can do that.
    pub is_asking: Option<bool>,
    /// The size of the next request, in tokens, if a row measures that.
    pub context: Option<u64>,
    /// What the root's own steps spent in earlier launches.
    pub earlier: Usage,
    pub variables: Vec<Variable>,
    pub jobs: Vec<Job>,
    pub commands: Vec<CommandInfo>,
    /// How to show a call that holds a program, while the model is still writing it.
    pub cell: Option<Shown>,
}

/// A slash command in a menu.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandInfo {
    pub name: String,
    pub usage: String,
    pub description: String,
    /// The language of its arguments, if they are a program. The log then shows it and its result.
    pub runs: Option<String>,
}

/// What came of an [`Input`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sent {
    /// It was a message, and is logged at this seq.
    Queued(u64),
    Command(Box<Commanded>),
}

/// What a slash command gave.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Commanded {
    pub text: String,
    /// The text's language, if it is not plain.
    pub language: String,
    /// Whether an agent is at work now, as some commands start a turn.
    pub is_busy: bool,
    /// Another session, which the client that asked goes on in. Other clients stay.
    pub next: Option<Options>,
    /// Text for the person to edit and send.
    pub draft: Option<String>,
}

/// A live session, as `dashr ps` lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub id: String,
    pub cwd: Utf8PathBuf,
    pub status: Activity,
    pub pid: u32,
    /// Its private folder.
    pub folder: Utf8PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Running,
    Idle,
    /// A question waits for its answer.
    Waiting,
}

/// How a task ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    /// The root agent's id. It is empty if no agent ever started.
    pub session: String,
    pub outcome: Outcome,
    /// The answer, parsed, if it had to fit a schema.
    pub value: Option<Value>,
    /// What each agent has spent in this launch.
    pub agents: BTreeMap<String, Usage>,
}

/// What the client of a relayed session can call, and the words that go with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub instructions: String,
    pub tools: Vec<WireTool>,
}

/// A relayed call's result, and all else that a model would have been told meanwhile.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Called {
    pub result: Arc<Message>,
    pub notes: Vec<Arc<Message>>,
}

/// A logged event as programs get it.
#[derive(Serialize)]
pub struct EventLine<'a> {
    pub session: &'a str,
    #[serde(flatten)]
    pub event: &'a Logged,
}

/// A request under the id that its reply will carry.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Numbered<R = Request> {
    pub id: u64,
    pub request: R,
}

/// What goes to a client. One that it cannot read is passed over.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Frame {
    Update(Update),
    Reply { id: u64, result: Result<Value> },
}

impl Input {
    /// Text for the root agent, which steers a turn if one is running.
    pub fn new(text: impl Into<String>) -> Self {
        Self { agent: None, text: text.into(), images: Vec::new(), delivery: Delivery::Steer }
    }
}

impl Ending {
    /// What the whole tree has spent.
    pub fn usage(&self) -> Usage {
        total(self.agents.values())
    }

    /// The last line of `run --json`.
    pub fn result(&self) -> Value {
        let (Self { session, outcome, value, agents }, usage) = (self, self.usage());
        let mut result = json!({
            "type": "result",
            "session": session,
            "status": outcome.status,
            "text": outcome.text,
            "usage": usage,
            "cost": usage.cost,
            "agents": agents,
        });
        value.iter().for_each(|value| result["value"] = value.clone());
        outcome.error.iter().for_each(|error| result["error"] = json!(error));
        result
    }
}

/// The sum of some usages.
pub fn total<'a>(usages: impl IntoIterator<Item = &'a Usage>) -> Usage {
    let mut total = Usage::new();
    usages.into_iter().for_each(|usage| total += *usage);
    total
}

/// The levels to offer for a model's effort, its present one among them.
pub fn efforts(model: &Model) -> Vec<String> {
    let usual = ["low", "medium", "high"].map(String::from);
    let known = if model.efforts.is_empty() { &usual[..] } else { &model.efforts };
    let present = model.effort.iter().filter(|effort| !known.contains(effort));
    [DEFAULT_EFFORT.to_owned()].iter().chain(known).chain(present).cloned().collect()
}
