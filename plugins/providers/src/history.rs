//! Turns any surface into a conversation that every provider accepts.
//!
//! How a message is treated never depends on a later reply, so each request extends the last.

use std::borrow::Cow;
use std::collections::HashSet;

use dashr_sdk::message::{Block, Message, Role, ToolCall};
use dashr_sdk::prelude::*;

const NO_RESULT: &str =
    "This call has no result. It may have run in part, so check its effects before repeating it.";
const NO_OUTPUT: &str = "(no output)";
const MAX_NAME: usize = 64;

/// The ids of calls that a provider takes.
#[derive(Clone, Copy)]
pub enum Ids {
    /// Gateways hide state in them, so they go back as they came.
    Any,
    Plain,
    /// Letters and digits.
    NineCharacters,
}

pub enum Turn<'a> {
    User(&'a Message),
    Assistant(Said<'a>),
}

/// A reply, with a result for each of its calls.
pub struct Said<'a> {
    pub parts: Vec<(Part<'a>, &'a Value)>,
}

/// A block of a reply. Beside it stands its provider's state, or null if it is another's.
pub enum Part<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    Call(Exchange<'a>),
}

pub struct Exchange<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// Always a JSON object.
    pub arguments: &'a str,
    pub result: Option<&'a Message>,
}

pub fn repair<'a>(
    messages: &'a [Arc<Message>],
    model: &str,
    api: &str,
    form: Ids,
) -> Vec<Turn<'a>> {
    let used = HashSet::with_capacity(messages.len() / 2);
    let mut ids = UsedIds { used, form };
    let mut turns = Vec::with_capacity(messages.len());
    for (index, message) in messages.iter().enumerate() {
        match message.role {
            // A result is sent with its call, or not at all.
            Role::Tool => {}
            Role::Assistant => {
                let own = message.opaque.as_ref().filter(|it| it.model == model && it.api == api);
                let states = own.and_then(|it| it.state.as_array());
                let states = states.filter(|states| states.len() == message.content.len());
                let said = Said::of(message, states, &messages[index + 1..], &mut ids);
                if said.parts.iter().any(|(part, _)| !matches!(part, Part::Reasoning(_))) {
                    turns.push(Turn::Assistant(said));
                }
            }
            _ if message.content.iter().any(is_visible) => turns.push(Turn::User(message)),
            _ => {}
        }
    }
    turns
}

impl<'a> Said<'a> {
    pub fn calls(&self) -> impl Iterator<Item = (&Exchange<'a>, &'a Value)> {
        self.parts.iter().filter_map(|(part, state)| match part {
            Part::Call(exchange) => Some((exchange, *state)),
            _ => None,
        })
    }

    fn of(
        message: &'a Message,
        states: Option<&'a Vec<Value>>,
        later: &'a [Arc<Message>],
        ids: &mut UsedIds<'a>,
    ) -> Self {
        let before_next_reply = later.iter().take_while(|it| it.role != Role::Assistant);
        let mut results: Vec<_> = before_next_reply.filter(|it| it.role == Role::Tool).collect();
        let mut parts = Vec::with_capacity(message.content.len());
        for (index, block) in message.content.iter().enumerate() {
            let part = match block {
                Block::Text { text } if is_visible(block) => Part::Text(text),
                Block::Reasoning { text } => Part::Reasoning(text),
                Block::ToolCall(call) => {
                    let found = results.iter().position(|it| it.call_id.as_ref() == Some(&call.id));
                    let result = found.map(|place| &**results.remove(place));
                    Part::Call(Exchange::of(call, ids.admit(&call.id), result))
                }
                _ => continue,
            };
            parts.push((part, states.map_or(&Value::Null, |states| &states[index])));
        }
        Self { parts }
    }
}

impl<'a> Exchange<'a> {
    pub fn is_error(&self) -> bool {
        self.result.is_none_or(|result| result.is_error)
    }

    /// What stands for a result that is missing or shows nothing.
    pub fn placeholder(&self) -> Option<&'static str> {
        match self.result {
            None => Some(NO_RESULT),
            Some(result) => (!result.content.iter().any(is_visible)).then_some(NO_OUTPUT),
        }
    }

    fn of(call: &'a ToolCall, id: Cow<'a, str>, result: Option<&'a Message>) -> Self {
        let name = match is_plain(&call.name) {
            true => Cow::Borrowed(call.name.as_str()),
            false => {
                let plain = call.name.chars().map(|it| if is_plain_char(it) { it } else { '_' });
                plain.take(MAX_NAME - 1).chain(['_']).collect()
            }
        };
        // llama.cpp answers 500 to any request that holds other arguments.
        let arguments = if is_object(&call.arguments) { &call.arguments } else { "{}" };
        Self { id, name, arguments, result }
    }
}

/// Some servers number their calls afresh in each reply, and others refuse a repeated id.
struct UsedIds<'a> {
    used: HashSet<Cow<'a, str>>,
    form: Ids,
}

impl<'a> UsedIds<'a> {
    fn admit(&mut self, id: &'a str) -> Cow<'a, str> {
        let is_fit = match self.form {
            Ids::Any => !id.is_empty(),
            Ids::Plain => is_plain(id),
            Ids::NineCharacters => id.len() == 9 && id.bytes().all(|it| it.is_ascii_alphanumeric()),
        };
        let mut candidate = is_fit.then_some(Cow::Borrowed(id));
        let mut number = self.used.len();
        loop {
            if let Some(id) = candidate.filter(|id| self.used.insert(id.clone())) {
                return id;
            }
            number += 1;
            candidate = Some(Cow::Owned(match self.form {
                Ids::NineCharacters => format!("c{number:08}"),
                _ => format!("call_renamed_{number}"),
            }));
        }
    }
}

fn is_visible(block: &Block) -> bool {
    match block {
        Block::Text { text } => !text.trim().is_empty(),
        block => matches!(block, Block::Image(_)),
    }
}

fn is_plain(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len()) && name.chars().all(is_plain_char)
}

fn is_plain_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

fn is_object(arguments: &str) -> bool {
    // Skipping a string does not notice half a surrogate pair in it, but reading it does.
    // Looking for one character is far quicker, and rules most arguments out.
    match arguments.contains('\\') && (arguments.contains("\\ud") || arguments.contains("\\uD")) {
        true => serde_json::from_str::<Value>(arguments).is_ok_and(|value| value.is_object()),
        false => {
            arguments.trim_start().starts_with('{')
                && serde_json::from_str::<serde::de::IgnoredAny>(arguments).is_ok()
        }
    }
}
