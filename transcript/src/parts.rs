//! A transcript with each call's parts put together. Exports and the live page are made from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use dashr_sdk::checkpoints::Changed;
use dashr_sdk::message::Image;
use dashr_sdk::sessions::Logged;

use crate::reader::images_of;
use crate::{Call, CallOutcome, Item, Nested, Reader};

/// A section of a transcript.
pub enum Part {
    Request {
        text: String,
        images: Vec<Image>,
    },
    Answer(String),
    /// Text of second rank, under a label: thinking or a note.
    Aside {
        label: String,
        text: String,
    },
    /// The summary that stands in for what came before.
    Compacted(String),
    Run(Box<Run>),
    /// What changed in files, other than through a tool.
    Changed(Changed),
    /// One line, such as why a turn stopped.
    Remark(String),
}

/// A direct call with all that came of it.
pub struct Run {
    pub call: Arc<Call>,
    pub nested: Vec<Nested>,
    /// Nothing, if it is still running.
    pub outcome: Option<CallOutcome>,
    /// When it began and when it was last heard of, in milliseconds since 1970.
    pub times: (u64, u64),
}

/// The seq of the event that began a part, and the part's place among those of that event.
pub type Key = (u64, usize);

/// Turns the events of one log, given in order, into parts.
#[derive(Default)]
pub struct Parts {
    reader: Reader,
    parts: BTreeMap<Key, Part>,
    /// The runs that have no outcome yet, by the id of their call.
    running: HashMap<String, Key>,
    changed: BTreeSet<Key>,
}

impl Parts {
    pub const COMPACTED: &str = "Earlier context was compacted to this";

    /// The parts of a whole log.
    pub fn of(events: &[Logged]) -> Vec<Part> {
        let mut parts = Self::default();
        events.iter().for_each(|event| parts.read(event));
        parts.parts.into_values().collect()
    }

    pub fn read(&mut self, event: &Logged) {
        for (place, item) in self.reader.read(event).into_iter().enumerate() {
            let key = (event.seq, place);
            if let Some(part) = self.part(key, item, event) {
                self.parts.insert(key, part);
                self.changed.insert(key);
            }
        }
    }

    /// Draws each part that is new or has grown, and forgets those that can change no more.
    pub fn draw_news<T>(&mut self, mut draw: impl FnMut(Key, &Part) -> T) -> Vec<T> {
        let changed = std::mem::take(&mut self.changed).into_iter();
        let drawn = changed.filter_map(|key| Some(draw(key, self.parts.get(&key)?))).collect();
        self.parts.retain(|_, part| part.is_open());
        drawn
    }

    pub fn has_open_run(&self) -> bool {
        !self.running.is_empty()
    }

    /// The part that an item begins, unless it adds to a run.
    fn part(&mut self, key: Key, item: Item, event: &Logged) -> Option<Part> {
        Some(match item {
            Item::Request(text) => Part::Request {
                text,
                images: event.entry.message.as_deref().map(images_of).unwrap_or_default(),
            },
            Item::Answer(text) => Part::Answer(text),
            Item::Thinking(text) => Part::Aside { label: "Thinking".into(), text },
            Item::Note { source, text } => {
                Part::Aside { label: format!("Message from {source}"), text }
            }
            Item::Compacted(text) => Part::Compacted(text),
            Item::Stopped(reason) => Part::Remark(reason),
            Item::Changed(changed) => Part::Changed(changed),
            Item::Call(call) => {
                self.running.insert(call.id.clone(), key);
                let times = (event.time, event.time);
                Part::Run(Box::new(Run { call, nested: Vec::new(), outcome: None, times }))
            }
            Item::Nested(nested) => match self.run(&nested.call.id, event) {
                Some(run) => {
                    run.nested.push(nested);
                    return None;
                }
                None => Part::Remark(format!("Between steps: {}", nested.title())),
            },
            Item::Result(outcome) => {
                let id = outcome.call.id.clone();
                self.run(&id, event)?.outcome = Some(outcome);
                self.running.remove(&id);
                return None;
            }
        })
    }

    /// The open run that an event is about to change.
    fn run(&mut self, call: &str, event: &Logged) -> Option<&mut Run> {
        let key = *self.running.get(call)?;
        let Part::Run(run) = self.parts.get_mut(&key)? else { return None };
        self.changed.insert(key);
        run.times.1 = event.time;
        Some(run)
    }
}

impl Part {
    /// Whether later events can still change it.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Run(run) if run.outcome.is_none())
    }
}

impl Run {
    /// What the model asked for, and its language: a cell's code, an edit's diff or the arguments.
    pub fn source(&self) -> (&str, String) {
        match (self.call.code(), self.outcome.as_ref().and_then(|it| it.changes.first())) {
            (Some(code), _) => (&self.call.caption.language, code.to_owned()),
            (_, Some(change)) => ("diff", change.diff.clone()),
            _ => ("json", format!("{:#}", self.call.arguments)),
        }
    }
}
