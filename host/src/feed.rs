//! One client's updates. The log is its queue, so a client that stalls costs no memory, and gets
//! every event once, in order, whenever it reads on.

use std::collections::{BTreeMap, BTreeSet};

use dashr_sdk::llm::Delta;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Logged, Query, Session};
use dashr_sdk::user::Printed;
use dashr_transcript::Conversation;
use tokio::sync::mpsc;

use crate::board::{Board, Draft, Live, Tracked};
use crate::protocol::{Frame, Member, Since, Subscription, Update};

/// How many events are read from a log at a time.
const PAGE: usize = 128;

pub struct Feed {
    board: Arc<Board>,
    frames: mpsc::Sender<Frame>,
    subscription: Subscription,
    /// In the order of the board's agents.
    cursors: Vec<Cursor>,
    events_seen: u64,
    notices_seen: u64,
    states_seen: u64,
    /// Each running program that the client knows of, without text, and how much it has had.
    outputs: BTreeMap<u64, (Printed, usize)>,
    questions: BTreeSet<u64>,
}

/// What the client has had of one agent.
struct Cursor {
    id: String,
    session: Handle<dyn Session>,
    told: Option<Member>,
    next: u64,
    end: u64,
    attempt: u64,
    lengths: [usize; 3],
}

impl Feed {
    /// A feed that has sent the past.
    pub async fn start(
        board: &Arc<Board>,
        frames: mpsc::Sender<Frame>,
        subscription: Subscription,
    ) -> Result<Self> {
        let mut feed = board.change(|live| {
            count(live, &subscription, 1);
            let cursor = |agent| Cursor::new(agent, first_wanted(agent, &subscription.since));
            Self {
                board: board.clone(),
                frames,
                cursors: live.agents.iter().map(cursor).collect(),
                events_seen: live.events.count,
                notices_seen: live.notices_shown,
                states_seen: 0,
                outputs: BTreeMap::new(),
                questions: BTreeSet::new(),
                subscription,
            }
        });
        let members = feed.members(&board.lock());
        feed.send_all(members).await?;
        for place in 0..feed.cursors.len() {
            if matches!(feed.subscription.since, Since::Recent(_)) {
                feed.send_what_still_holds(place).await?;
            }
            feed.catch_up(place, feed.cursors[place].end).await?;
        }
        feed.send(Update::CaughtUp).await?;
        Ok(feed)
    }

    /// Sends all that is new. It fails if the client has gone, or a log cannot be read.
    pub async fn flush(&mut self) -> Result<()> {
        // One look, so that no piece of a reply overtakes the events before it.
        let (members, events, passing) = {
            let board = self.board.clone();
            let live = &mut *board.lock();
            (self.members(live), live.events.after(&mut self.events_seen), self.passing(live))
        };
        self.send_all(members).await?;
        for (place, event) in events {
            self.catch_up(place, event.seq).await?;
            if self.cursors[place].next == event.seq {
                self.send_event(place, event).await?;
            }
        }
        for place in 0..self.cursors.len() {
            self.catch_up(place, self.cursors[place].end).await?;
        }
        self.send_all(passing).await
    }

    /// Takes in each agent as it is now, and returns an update for each that has changed.
    fn members(&mut self, live: &Live) -> Vec<Update> {
        let newcomers = live.agents.iter().skip(self.cursors.len());
        self.cursors.extend(newcomers.map(|agent| Cursor::new(agent, agent.first)));
        let mut updates = Vec::new();
        for (cursor, agent) in self.cursors.iter_mut().zip(&live.agents) {
            if cursor.end != agent.end {
                (cursor.end, cursor.session) = (agent.end, agent.session.clone());
            }
            if cursor.told.as_ref() != Some(&agent.member) {
                updates.push(Update::Agent(cursor.told.insert(agent.member.clone()).clone()));
            }
        }
        updates
    }

    /// What has changed of all that no log holds.
    fn passing(&mut self, live: &mut Live) -> Vec<Update> {
        let notices = live.notices.after(&mut self.notices_seen);
        live.notices_shown = live.notices.count;
        let mut updates: Vec<_> = notices.into_iter().map(Update::Notice).collect();
        if self.subscription.is_live {
            if std::mem::replace(&mut self.states_seen, live.state.0) != live.state.0 {
                updates.push(Update::State(Box::new(live.state.1.clone())));
            }
            for (cursor, agent) in self.cursors.iter_mut().zip(&live.agents) {
                let deltas = cursor.deltas(&agent.reply).into_iter();
                updates
                    .extend(deltas.map(|it| Update::Delta { agent: cursor.id.clone(), delta: it }));
            }
            updates.extend(self.printed(live).into_iter().map(Update::Printed));
        }
        let resolved = self.questions.extract_if(.., |id| !live.questions.contains_key(id));
        updates.extend(resolved.map(|id| Update::Resolved { id }));
        for (&id, open) in &live.questions {
            if self.questions.insert(id) {
                updates.push(Update::Asked { id, question: open.question.clone() });
            }
        }
        updates
    }

    fn printed(&mut self, live: &Live) -> Vec<Printed> {
        let ended = self.outputs.extract_if(.., |number, _| !live.outputs.contains_key(number));
        let mut news: Vec<_> = ended.map(|(_, (blank, _))| blank.with_has_ended(true)).collect();
        for (number, output) in &live.outputs {
            let had = self.outputs.get(number).map(|(_, length)| *length);
            if had != Some(output.length) {
                let Printed { agent, source, title, text, .. } = &output.printed;
                let blank = Printed::new(agent, source).with_title(title);
                let new = output.length - had.unwrap_or(0);
                news.push(blank.clone().with_text(&text[text.len().saturating_sub(new)..]));
                self.outputs.insert(*number, (blank, output.length));
            }
        }
        news
    }

    async fn send_what_still_holds(&mut self, place: usize) -> Result<()> {
        let Cursor { id, session, next, .. } = &self.cursors[place];
        let mut events = Vec::new();
        for types in Conversation::STANDING {
            let types = types.iter().map(ToString::to_string).collect();
            let newest = Query::new().with_types(types).with_limit(1).with_newest(true);
            events.extend(session.read(newest.with_before(*next)).await?);
        }
        events.sort_by_key(|event| event.seq);
        let logged = |event| Update::Logged { agent: id.clone(), event: Arc::new(event) };
        self.send_all(events.into_iter().map(logged).collect()).await
    }

    /// Sends an agent's events before a seq from its log.
    async fn catch_up(&mut self, place: usize, before: u64) -> Result<()> {
        while self.cursors[place].next < before {
            let Cursor { session, next, .. } = &self.cursors[place];
            let query = Query::new().with_from(*next).with_before(before).with_limit(PAGE);
            let page = session.read(query).await?;
            if page.is_empty() {
                self.cursors[place].next = before;
            }
            for event in page {
                self.send_event(place, Arc::new(event)).await?;
            }
        }
        Ok(())
    }

    async fn send_event(&mut self, place: usize, event: Arc<Logged>) -> Result<()> {
        self.cursors[place].next = event.seq + 1;
        self.send(Update::Logged { agent: self.cursors[place].id.clone(), event }).await
    }

    async fn send_all(&self, updates: Vec<Update>) -> Result<()> {
        for update in updates {
            self.send(update).await?;
        }
        Ok(())
    }

    async fn send(&self, update: Update) -> Result<()> {
        self.frames.send(Frame::Update(update)).await.map_err(|_| Error::cancelled())
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.board.change(|live| count(live, &self.subscription, -1));
    }
}

impl Cursor {
    fn new(agent: &Tracked, next: u64) -> Self {
        let (id, session) = (agent.member.id.clone(), agent.session.clone());
        Self { id, session, told: None, next, end: agent.end, attempt: 0, lengths: [0; 3] }
    }

    fn deltas(&mut self, reply: &Draft) -> Vec<Delta> {
        let mut deltas = Vec::new();
        if std::mem::replace(&mut self.attempt, reply.attempt) != reply.attempt {
            let had_any = std::mem::take(&mut self.lengths) != [0; 3];
            deltas.extend(had_any.then_some(Delta::Start));
        }
        for ((part, had), kind) in reply.parts.iter().zip(&mut self.lengths).zip(Draft::KINDS) {
            if part.len() > *had {
                deltas.push(kind(part[std::mem::replace(had, part.len())..].to_owned()));
            }
        }
        deltas
    }
}

fn first_wanted(agent: &Tracked, since: &Since) -> u64 {
    match since {
        Since::Now => agent.end,
        Since::Launch => agent.first,
        Since::Seqs(seqs) => seqs.get(&agent.member.id).copied().unwrap_or(agent.first),
        Since::Recent(count) if agent.member.parent.is_none() => agent.end.saturating_sub(*count),
        // Before its first event, a forked child's log has a copy of its parent's.
        Since::Recent(count) => agent.end.saturating_sub(*count).max(agent.first),
    }
}

fn count(live: &mut Live, subscription: &Subscription, change: isize) {
    let tallies = [
        (&mut live.subscribers, true),
        (&mut live.watchers, subscription.is_live && subscription.answers),
        (&mut live.answerers, subscription.answers),
    ];
    for (tally, _) in tallies.into_iter().filter(|(_, counts)| *counts) {
        *tally = tally.saturating_add_signed(change);
    }
}
