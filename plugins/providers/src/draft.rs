//! A reply that is being read, and the judgement whether all of it was understood.

mod ending;
mod think_tags;
mod written_calls;

use std::collections::HashSet;

use dashr_sdk::llm::{Delta, Model, Reply, Setback, Usage, WireTool};
use dashr_sdk::message::{Block, Message, Opaque, ToolCall};
use dashr_sdk::prelude::*;

pub use self::ending::Ending;
pub use self::think_tags::{IN_TAGS, ThinkTags};
use crate::api::Api;

#[derive(Default)]
pub struct Draft {
    /// Each block, with what its provider needs back beside it.
    pub parts: Vec<(Block, Value)>,
    pub usage: Usage,
    ending: Ending,
    /// Whether the model has said all that it will.
    pub is_whole: bool,
    /// Whether the stream has nothing more to tell, usage included.
    pub is_closed: bool,
}

impl Draft {
    /// Adds a block, and returns its place.
    pub fn open(&mut self, block: Block, state: Value) -> usize {
        self.parts.push((block, state));
        self.parts.len() - 1
    }

    /// Lengthens a block's text or arguments, and returns the piece as a person should see it.
    pub fn extend(&mut self, place: usize, piece: &str) -> Option<Delta> {
        let (whole, delta): (_, fn(String) -> Delta) = match &mut self.parts.get_mut(place)?.0 {
            Block::Text { text } => (text, Delta::Text),
            Block::Reasoning { text } => (text, Delta::Reasoning),
            Block::ToolCall(call) => (&mut call.arguments, Delta::Arguments),
            _ => return None,
        };
        whole.push_str(piece);
        (!piece.is_empty()).then(|| delta(piece.to_owned()))
    }

    /// Notes why the model stopped. A bad ending is not made good by a later one.
    pub fn end(&mut self, ending: Ending) {
        match (&self.ending, ending) {
            (Ending::Failed(_), _) | (Ending::Cut, Ending::Calls) | (_, Ending::Stop) => {}
            (_, ending) => self.ending = ending,
        }
    }

    /// The error, carrying what has been counted so far.
    pub fn billed(&self, error: Error) -> Error {
        match self.usage.total() {
            0 => error,
            _ => Setback::of(&error).with_usage(self.usage).attach(error),
        }
    }

    /// The reply, or why this is none.
    pub fn finish(mut self, model: &Model, api: Api, tools: &[WireTool]) -> Result<Reply> {
        self.settle(tools).map_err(|error| self.billed(error))?;
        let (content, states): (Vec<_>, Vec<_>) = self.parts.into_iter().unzip();
        let mut message = Message::assistant(content);
        if states.iter().any(|state| !state.is_null()) {
            message.opaque = Some(Opaque::new(model.id(), api.name(), Value::Array(states)));
        }
        let is_cut = matches!(self.ending, Ending::Cut);
        Ok(Reply::new(message).with_usage(self.usage).with_is_cut(is_cut))
    }

    /// Brings the blocks into their last form, if they are a reply.
    fn settle(&mut self, tools: &[WireTool]) -> Result<()> {
        let again = |why: &str| Err(Code::Transient.error(why));
        let is_cut = match &self.ending {
            Ending::Failed(error) => return Err(error.clone()),
            _ if !self.is_whole => return again("the reply broke off before its end"),
            ending => matches!(ending, Ending::Cut),
        };
        if is_cut && self.parts.is_empty() && self.usage.output == 0 {
            return Err(Code::Overflow.error("the request left no room for a reply"));
        }
        self.parts.retain(|(block, _)| match block {
            Block::ToolCall(call) => !is_cut && *call != ToolCall::new(&call.id, "", ""),
            _ => true,
        });
        think_tags::separate(&mut self.parts);
        if !is_cut && !tools.is_empty() && self.calls().next().is_none() {
            written_calls::separate(&mut self.parts, tools)?;
        }
        self.parts.retain(|(block, _)| !matches!(block, Block::Text { text } if text.is_empty()));
        self.complete_calls();
        if self.calls().any(|call| call.name.is_empty()) {
            return again("the reply holds a call with no name");
        }
        let has_text = |(block, _): &(Block, Value)| matches!(block, Block::Text { text } if !text.trim().is_empty());
        if is_cut || self.calls().next().is_some() {
            return Ok(());
        }
        match self.ending {
            Ending::Calls => again("the reply ended for a call, and holds none"),
            _ if self.parts.iter().any(has_text) => Ok(()),
            _ => again("the reply was empty"),
        }
    }

    fn complete_calls(&mut self) {
        let mut ids = HashSet::new();
        for call in self.calls() {
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = invent_id();
            }
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
        }
    }

    pub fn calls(&mut self) -> impl Iterator<Item = &mut ToolCall> {
        self.parts.iter_mut().filter_map(|(block, _)| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }
}

/// An id for a call that came without one.
pub fn invent_id() -> String {
    format!("call_{:016x}", fastrand::u64(..))
}
