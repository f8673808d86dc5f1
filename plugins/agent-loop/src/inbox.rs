//! Messages that the model has yet to see.

use std::collections::BTreeMap;

use dashr_sdk::agents::Delivery;
use dashr_sdk::agents::records::{Dropped, Queued, UserMessage};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Forked, Query, Record, Session};

/// More than a whole tree of children can send as their notices.
pub const CAPACITY: usize = 4096;

pub struct Item {
    /// Where it was logged as queued.
    pub seq: u64,
    pub message: Arc<Message>,
    pub delivery: Delivery,
}

#[derive(Default)]
pub struct Inbox(Vec<Item>);

impl Inbox {
    /// What a session was sent and never saw. It reaches the model with whatever wakes it next.
    pub async fn restore(session: &dyn Session) -> Result<Self> {
        let types = [Queued::TYPE, UserMessage::TYPE, Dropped::TYPE, Forked::TYPE];
        let mut unread = BTreeMap::new();
        for event in session.read(Query::new().with_types(types.map(String::from).into())).await? {
            if event.entry.kind == Forked::TYPE {
                unread.clear();
            }
            unread.extend(event.entry.record().map(|it: Queued| (event.seq, it.queued)));
            for source in &event.entry.sources {
                unread.remove(source);
            }
        }
        let item =
            |(seq, message)| Item { seq, message: Arc::new(message), delivery: Delivery::Inject };
        Ok(Self(unread.into_iter().map(item).collect()))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn push(&mut self, item: Item) {
        self.0.push(item);
    }

    /// Whether a turn is owed.
    pub fn wakes(&self) -> bool {
        self.0.iter().any(|item| item.delivery != Delivery::Inject)
    }

    /// Whether another step is owed in this turn.
    pub fn steers(&self) -> bool {
        self.0.iter().any(|item| item.delivery == Delivery::Steer)
    }

    /// Takes every next-step item, and at the start of a turn one follow-up as well.
    pub fn claim(&mut self, mut with_follow_up: bool) -> Vec<Item> {
        let is_due = |item: &mut Item| {
            item.delivery != Delivery::FollowUp || std::mem::take(&mut with_follow_up)
        };
        self.0.extract_if(.., is_due).collect()
    }

    pub fn remove(&mut self, seq: u64) -> Option<Item> {
        self.0.extract_if(.., |item| item.seq == seq).next()
    }

    /// Keeps the items, but lets none start a turn.
    pub fn quieten(&mut self) {
        self.0.iter_mut().for_each(|item| item.delivery = Delivery::Inject);
    }

    /// Empties it, and returns the seqs of what it held.
    pub fn clear(&mut self) -> Vec<u64> {
        self.0.drain(..).map(|item| item.seq).collect()
    }
}
