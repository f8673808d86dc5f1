//! Where one agent's conversation stands, gathered from its events.

use std::collections::BTreeMap;

use dashr_sdk::agents::records::{AssistantMessage, Queued, TurnEnd, TurnStart};
use dashr_sdk::planning::{Goal, Todo, Todos};
use dashr_sdk::sessions::{Forked, Logged, Record};
use dashr_sdk::text::headline;

use crate::{Item, Reader};

#[derive(Default)]
pub struct Conversation {
    /// The newest items, of which there are never many more than [`Self::KEPT_ITEMS`].
    pub items: Vec<Item>,
    /// How many items there have been in all.
    pub count: usize,
    /// Whether there were others before them.
    pub has_earlier: bool,
    /// When the turn that is running began, in milliseconds since 1970.
    pub turn_began: Option<u64>,
    /// How many direct calls are running.
    pub running: usize,
    /// What the person has sent and the model has yet to see, by seq.
    pub unread: BTreeMap<u64, String>,
    /// The tokens of the last request and its reply.
    pub context: Option<u64>,
    pub todos: Vec<Todo>,
    pub goal: Option<Goal>,
    next_seq: u64,
    reader: Reader,
}

impl Conversation {
    pub const KEPT_ITEMS: usize = 600;
    /// The newest event of each of these groups holds however old it is.
    pub const STANDING: [&[&str]; 3] =
        [&[TurnStart::TYPE, TurnEnd::TYPE], &[Todos::TYPE], &[Goal::TYPE]];

    /// Takes in the next event that is known, and returns the items that it adds.
    pub fn read(&mut self, event: &Logged) -> &[Item] {
        let entry = &event.entry;
        self.has_earlier |= std::mem::replace(&mut self.next_seq, event.seq + 1) != event.seq;
        match entry.kind.as_str() {
            TurnStart::TYPE => self.turn_began = Some(event.time),
            TurnEnd::TYPE => (self.turn_began, self.running) = (None, 0),
            Forked::TYPE => self.unread.clear(),
            _ => {}
        }
        if let Some(Queued { queued, .. }) =
            entry.record().filter(|it: &Queued| it.queued.is_request())
        {
            self.unread.insert(event.seq, queued.text());
        }
        entry.sources.iter().for_each(|seq| drop(self.unread.remove(seq)));
        if let Some(AssistantMessage { usage: Some(usage), .. }) = entry.record() {
            self.context = Some(usage.total());
        }
        if let Some(Todos { todos, .. }) = entry.record() {
            self.todos = todos;
        }
        self.goal = entry.record().or(self.goal.take());

        if self.items.len() >= 2 * Self::KEPT_ITEMS {
            self.items.drain(..Self::KEPT_ITEMS);
            self.has_earlier = true;
        }
        let known = self.items.len();
        self.items.extend(self.reader.read(event));
        self.count += self.items.len() - known;
        for item in &self.items[known..] {
            match item {
                Item::Call(_) => self.running += 1,
                Item::Result(_) => self.running = self.running.saturating_sub(1),
                _ => {}
            }
        }
        &self.items[known..]
    }

    /// What the agent was last seen doing, on one line.
    pub fn activity(&self) -> String {
        let activity = self.items.iter().rev().find_map(|item| match item {
            Item::Request(text) | Item::Answer(text) | Item::Stopped(text) => {
                Some(headline(text, 200))
            }
            Item::Call(call) => Some(call.title()),
            _ => None,
        });
        activity.unwrap_or_default()
    }
}
