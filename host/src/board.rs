//! What clients may want to know of a session now. Listeners only write here, and never wait for
//! a client: each client's feed reads at its own pace, and goes to the logs for what it has missed.

use std::collections::{BTreeMap, HashMap, VecDeque};

use dashr_sdk::Event;
use dashr_sdk::agents::events::{Started, Streamed};
use dashr_sdk::agents::records::{AssistantMessage, TurnEnd};
use dashr_sdk::llm::{Delta, Spent, Usage};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Appended, Logged, Query, Record, Session};
use dashr_sdk::user::{Notice, Printed};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use crate::protocol::{Ending, Member, State};
use crate::questions::Open;

/// A client that is no further behind than this reads no log.
const RECENT_EVENTS: usize = 128;
const RECENT_NOTICES: usize = 256;
/// How much of each running program's output a client gets when it joins.
const TAIL_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Board {
    live: Mutex<Live>,
    changed: watch::Sender<()>,
}

#[derive(Default)]
pub struct Live {
    /// Oldest first. An agent keeps its place for as long as the host lives.
    pub agents: Vec<Tracked>,
    places: HashMap<String, usize>,
    /// The first seq that was logged by each agent that has not started yet.
    early: HashMap<String, u64>,
    /// The newest events of all agents in their order, each with its agent's place.
    pub events: Ring<(usize, Arc<Logged>)>,
    pub notices: Ring<Notice>,
    /// How many notices some client has been given. A new client gets the rest.
    pub notices_shown: u64,
    /// Running programs and open questions, under numbers that are never used again.
    pub outputs: BTreeMap<u64, Output>,
    pub questions: BTreeMap<u64, Open>,
    numbered: u64,
    /// The state, and how many there have been.
    pub state: (u64, State),
    pub subscribers: usize,
    /// How many of them want the state, and how many answer questions.
    pub watchers: usize,
    pub answerers: usize,
    pub ending: Option<Ending>,
}

pub struct Tracked {
    pub member: Member,
    pub session: Handle<dyn Session>,
    /// The seq of its first event in this launch, and the seq after its last.
    pub first: u64,
    pub end: u64,
    pub reply: Draft,
}

/// The reply that is arriving.
#[derive(Default)]
pub struct Draft {
    /// It grows whenever the pieces so far become void.
    pub attempt: u64,
    /// The thinking, the words and the arguments of calls.
    pub parts: [String; 3],
}

/// The tail of what a running program has printed.
pub struct Output {
    pub printed: Printed,
    /// How many bytes it has printed in all.
    pub length: usize,
}

/// The newest items of a sequence.
pub struct Ring<T> {
    items: VecDeque<T>,
    /// How many there have ever been.
    pub count: u64,
}

impl Board {
    pub async fn listen(self: &Arc<Self>, ctx: &Context) -> Result<()> {
        // Before every plugin, so that none of them can make an agent log while it is unknown, or
        // keep an event from clients by hanging.
        let ctx = ctx.ordered(i32::MIN);
        ctx.on(self.clone(), Self::started).await?;
        self.note(&ctx, Live::appended).await?;
        self.note(&ctx, Live::streamed).await?;
        self.note(&ctx, Live::spent).await?;
        self.note(&ctx, Live::printed).await?;
        self.note(&ctx, |live, notice: Notice| live.notices.push(notice, RECENT_NOTICES)).await
    }

    /// Looks without waking anybody.
    pub fn lock(&self) -> MutexGuard<'_, Live> {
        self.live.lock()
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Live) -> T) -> T {
        let outcome = change(&mut self.live.lock());
        self.changed.send_replace(());
        outcome
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Waits until a look finds something.
    pub async fn until<T>(&self, look: impl Fn(&Live) -> Option<T>) -> T {
        let mut changes = self.changes();
        loop {
            if let Some(found) = look(&self.lock()) {
                return found;
            }
            // The sender is in `self`, so this cannot fail.
            drop(changes.changed().await);
        }
    }

    /// An append that was abandoned is never announced, so at the end the logs have the last word.
    pub async fn close(&self, ending: Ending) {
        let sessions: Vec<_> = self.lock().agents.iter().map(|it| it.session.clone()).collect();
        for (place, session) in sessions.iter().enumerate() {
            if let Ok(end) = end_of(&**session).await {
                self.lock().agents[place].end = end;
            }
        }
        self.change(|live| live.ending = Some(ending));
    }

    async fn note<E: Event<Reply = ()>>(
        self: &Arc<Self>,
        ctx: &Context,
        note: fn(&mut Live, E),
    ) -> Result<()> {
        let hear = move |board: Arc<Self>, event| {
            board.change(|live| note(live, event));
            std::future::ready(Ok(()))
        };
        ctx.on(self.clone(), hear).await.map(drop)
    }

    async fn started(self: Arc<Self>, Started { agent, .. }: Started) -> Result<()> {
        let end = end_of(&*agent.session).await?;
        self.change(|live| {
            let first = live.early.remove(&agent.id).unwrap_or(end);
            if let Some(again) = live.agent(&agent.id) {
                (again.session, again.end) = (agent.session, end);
                return;
            }
            live.places.insert(agent.id.clone(), live.agents.len());
            let (id, parent, depth, label) = (agent.id, agent.parent, agent.depth, agent.label);
            let member = Member { id, parent, depth, label, usage: Usage::new() };
            let reply = Draft::default();
            live.agents.push(Tracked { member, session: agent.session, first, end, reply });
        });
        Ok(())
    }
}

impl Live {
    pub fn number(&mut self) -> u64 {
        self.numbered += 1;
        self.numbered
    }

    pub fn agent(&mut self, id: &str) -> Option<&mut Tracked> {
        self.agents.get_mut(*self.places.get(id)?)
    }

    pub fn usage(&self) -> BTreeMap<String, Usage> {
        let spenders = self.agents.iter().filter(|it| it.member.usage != Usage::new());
        spenders.map(|it| (it.member.id.clone(), it.member.usage)).collect()
    }

    fn appended(&mut self, Appended { session, event, .. }: Appended) {
        let Some(&place) = self.places.get(&session) else {
            self.early.entry(session).or_insert(event.seq);
            return;
        };
        let agent = &mut self.agents[place];
        agent.end = agent.end.max(event.seq + 1);
        if [AssistantMessage::TYPE, TurnEnd::TYPE].contains(&event.entry.kind.as_str()) {
            agent.reply.void();
        }
        self.events.push((place, event), RECENT_EVENTS);
    }

    fn streamed(&mut self, Streamed { agent, delta, .. }: Streamed) {
        let Some(Tracked { reply, .. }) = self.agent(&agent) else { return };
        match delta {
            Delta::Start => reply.void(),
            Delta::Reasoning(more) => reply.parts[0] += &more,
            Delta::Text(more) => reply.parts[1] += &more,
            Delta::Arguments(more) => reply.parts[2] += &more,
            _ => {}
        }
    }

    fn spent(&mut self, spent: Spent) {
        if let Some(agent) = self.agent(&spent.agent) {
            agent.member.usage += spent.usage;
        }
    }

    fn printed(&mut self, mut printed: Printed) {
        let known = self.outputs.iter().find(|(_, it)| it.printed.source == printed.source);
        let number = known.map(|(number, _)| *number).unwrap_or_else(|| self.number());
        if printed.has_ended {
            self.outputs.remove(&number);
            return;
        }
        let more = std::mem::take(&mut printed.text);
        let output = self.outputs.entry(number).or_insert(Output { printed, length: 0 });
        let tail = &mut output.printed.text;
        output.length += more.len();
        tail.push_str(&more);
        tail.drain(..tail.ceil_char_boundary(tail.len().saturating_sub(TAIL_BYTES)));
    }
}

impl Draft {
    /// The kind of piece that adds to each of the parts.
    pub const KINDS: [fn(String) -> Delta; 3] = [Delta::Reasoning, Delta::Text, Delta::Arguments];

    fn void(&mut self) {
        *self = Self { attempt: self.attempt + 1, parts: Default::default() };
    }
}

impl<T: Clone> Ring<T> {
    fn push(&mut self, item: T, capacity: usize) {
        if self.items.len() == capacity {
            self.items.pop_front();
        }
        self.items.push_back(item);
        self.count += 1;
    }

    /// Those that are left of the items after the first `seen`, which then counts them all.
    pub fn after(&self, seen: &mut u64) -> Vec<T> {
        let new = (self.count - std::mem::replace(seen, self.count)) as usize;
        self.items.range(self.items.len().saturating_sub(new)..).cloned().collect()
    }
}

impl<T> Default for Ring<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), count: 0 }
    }
}

/// The seq after a log's last event.
pub async fn end_of(session: &dyn Session) -> Result<u64> {
    let newest = session.read(Query::new().with_limit(1).with_newest(true)).await?;
    Ok(newest.first().map_or(0, |event| event.seq + 1))
}
