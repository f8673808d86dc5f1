//! Thinking that a server leaves in the text. Only a tag that opens the reply is thinking.

use dashr_sdk::llm::Delta;
use dashr_sdk::message::Block;
use dashr_sdk::prelude::*;

use super::written_calls::is_quoted;

/// The state beside such thinking.
pub const IN_TAGS: &str = "in tags";
const TAGS: [(&str, &str); 5] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
];

/// Sorts the pieces of a text as they stream, wherever a tag is cut.
#[derive(Default)]
pub struct ThinkTags {
    place: Place,
    /// What may yet turn out to be a tag.
    held: String,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Start,
    Within {
        closer: &'static str,
    },
    Answer,
}

impl ThinkTags {
    pub fn sort(&mut self, delta: Delta) -> Vec<Delta> {
        match (delta, self.place) {
            (Delta::Text(piece), Place::Start | Place::Within { .. }) => self.held += &piece,
            (delta, _) => return vec![delta],
        }
        if let Place::Start = self.place {
            let start = self.held.trim_start();
            match TAGS
                .iter()
                .find_map(|(opener, closer)| Some((start.strip_prefix(opener)?, closer)))
            {
                Some((rest, closer)) => {
                    (self.held, self.place) = (rest.into(), Place::Within { closer })
                }
                None if TAGS.iter().any(|(opener, _)| opener.starts_with(start)) => {
                    return Vec::new();
                }
                None => self.place = Place::Answer,
            }
        }
        let held = std::mem::take(&mut self.held);
        let Place::Within { closer } = self.place else { return vec![Delta::Text(held)] };
        if let Some((thought, answer)) = held.split_once(closer) {
            self.place = Place::Answer;
            return vec![Delta::Reasoning(thought.into()), Delta::Text(answer.trim_start().into())];
        }
        let doubtful =
            held.char_indices().map(|it| it.0).find(|at| closer.starts_with(&held[*at..]));
        let (thought, doubtful) = held.split_at(doubtful.unwrap_or(held.len()));
        self.held = doubtful.into();
        vec![Delta::Reasoning(thought.into())]
    }
}

/// Moves the thinking out of a whole reply's first text, into a block before it.
pub fn separate(parts: &mut Vec<(Block, Value)>) {
    let first = parts.iter_mut().enumerate().find_map(|(place, (block, _))| match block {
        Block::Text { text } if !text.is_empty() => Some((place, text)),
        _ => None,
    });
    let Some((place, text)) = first else { return };
    let Some((thought, answer)) = split(text) else { return };
    let thought = thought.trim().to_owned();
    *text = answer.trim_start().to_owned();
    if !thought.is_empty() {
        parts.insert(place, (Block::Reasoning { text: thought }, IN_TAGS.into()));
    }
}

fn split(text: &str) -> Option<(&str, &str)> {
    let opened = TAGS.iter().find_map(|(opener, closer)| {
        let rest = text.trim_start().strip_prefix(opener)?;
        Some(rest.split_once(closer).unwrap_or((rest, "")))
    });
    // Some templates write the opening tag themselves, so that only a closing line arrives.
    let closed = || {
        let (thought, answer) = text.split_once("\n</think>\n")?;
        let is_mention =
            thought.contains("<think>") || is_quoted(thought) || answer.trim().is_empty();
        (!is_mention).then_some((thought, answer))
    };
    opened.or_else(closed)
}
