//! What the view knows of the session in front, all of it gathered from events.

use std::collections::BTreeMap;
use std::time::Instant;

use dashr_sdk::agents::Agent;
use dashr_sdk::agents::records::{AssistantMessage, Queued, TurnEnd, TurnStart};
use dashr_sdk::llm::Usage;
use dashr_sdk::planning::{Goal, PlanMode, Todo, Todos};
use dashr_sdk::sessions::{Forked, Logged, Record};
use dashr_sdk::text::headline;

use dashr_transcript::{Item, Reader};

#[derive(Default)]
pub struct Session {
    pub id: String,
    pub items: Vec<Item>,
    /// When the turn that is running began.
    pub turn_began: Option<Instant>,
    /// How many direct calls are running.
    pub running: usize,
    /// What the person has sent and the model has yet to see, by seq.
    pub unread: BTreeMap<u64, String>,
    /// The tokens of the last request and its reply.
    pub context: Option<u64>,
    pub usage: Usage,
    pub todos: Vec<Todo>,
    pub goal: Option<Goal>,
    pub is_plan_mode: bool,
    /// The agents below it, each after its parent.
    pub children: Vec<Child>,
    reader: Reader,
}

pub struct Child {
    pub id: String,
    pub label: String,
    pub depth: usize,
    pub in_turn: bool,
    /// What it was last seen doing.
    pub activity: String,
    pub tokens: u64,
    reader: Reader,
}

impl Session {
    pub fn new(id: String, past: &[Logged]) -> Self {
        let mut session = Self { id, ..Self::default() };
        for event in past {
            session.read(event);
            let reply = event.entry.record::<AssistantMessage>();
            session.usage += reply.and_then(|it| it.usage).unwrap_or_default();
        }
        session
    }

    /// Takes in one of its own events, and returns the items that this adds.
    pub fn read(&mut self, event: &Logged) -> &[Item] {
        let entry = &event.entry;
        match entry.kind.as_str() {
            TurnStart::TYPE => self.turn_began = Some(Instant::now()),
            TurnEnd::TYPE => (self.turn_began, self.running) = (None, 0),
            Forked::TYPE => self.unread.clear(),
            _ => {}
        }
        if let Some(Queued { queued, .. }) =
            entry.record().filter(|it: &Queued| it.queued.is_request())
        {
            self.unread.insert(event.seq, headline(&queued.text(), 400));
        }
        entry.sources.iter().for_each(|seq| drop(self.unread.remove(seq)));
        if let Some(AssistantMessage { usage: Some(usage), .. }) = entry.record() {
            self.context = Some(usage.total());
        }
        if let Some(Todos { todos, .. }) = entry.record() {
            self.todos = todos;
        }
        self.goal = entry.record().or(self.goal.take());
        self.is_plan_mode = entry.record().map_or(self.is_plan_mode, |it: PlanMode| it.active);

        let known = self.items.len();
        self.items.extend(self.reader.read(event));
        for item in &self.items[known..] {
            match item {
                Item::Call(_) => self.running += 1,
                Item::Result(_) => self.running = self.running.saturating_sub(1),

                _ => {}
            }
        }
        &self.items[known..]
    }

    pub fn add_child(&mut self, agent: Agent) {
        self.children.retain(|child| child.id != agent.id);
        let depth = usize::try_from(agent.depth).unwrap_or(1);
        let parent = self.children.iter().position(|it| Some(&it.id) == agent.parent.as_ref());
        let after_parent = parent.map_or(0, |at| at + 1);
        let elders =
            self.children[after_parent..].iter().take_while(|it| it.depth >= depth).count();
        let child = Child {
            label: if agent.label.is_empty() { agent.id.clone() } else { agent.label },
            id: agent.id,
            depth,
            in_turn: false,
            activity: String::new(),
            tokens: 0,
            reader: Reader::default(),
        };
        self.children.insert(after_parent + elders, child);
    }

    pub fn child(&mut self, id: &str) -> Option<&mut Child> {
        self.children.iter_mut().find(|child| child.id == id)
    }
}

impl Child {
    pub fn read(&mut self, event: &Logged) {
        match event.entry.kind.as_str() {
            TurnStart::TYPE => self.in_turn = true,
            TurnEnd::TYPE => self.in_turn = false,
            _ => {}
        }
        for item in self.reader.read(event) {
            match item {
                Item::Request(text) | Item::Answer(text) | Item::Stopped(text) => {
                    self.activity = headline(&text, 200);
                }
                Item::Call(call) => self.activity = call.title(),
                _ => {}
            }
        }
    }
}
