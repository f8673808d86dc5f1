//! The limits of a request, and where a conversation can be cut.

use dashr_sdk::compaction::SOURCE;
use dashr_sdk::llm::Model;
use dashr_sdk::message::{Role, source};

use crate::Config;
use crate::meter::{self, Priced};

const RETAIN_RATIO: f64 = 0.16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The model's window, or less if a smaller request has overflowed.
    pub window: u64,
    /// The largest request that leaves room for a reply.
    pub room: u64,
    pub trigger: u64,
    pub retain: u64,
    /// The configured trigger, if the system prompt and tools alone reach it.
    pub unreachable: Option<u64>,
}

impl Limits {
    pub fn new(config: &Config, model: &Model, overflowed_at: Option<u64>, fixed: u64) -> Self {
        let window = model.context_window.min(overflowed_at.unwrap_or(u64::MAX));
        let share = |ratio: f64| (window as f64 * ratio) as u64;
        let mut room = model.context_window - model.max_output_tokens.min(model.context_window / 2);
        room = room.min(window);
        let of_window = share(config.threshold_ratio).min(room);
        let wanted = of_window.min(config.recency_window_tokens.get());
        let trigger =
            [wanted, of_window, room].into_iter().find(|it| *it > fixed).unwrap_or(window);
        let retain = config.retain_tokens.unwrap_or(share(RETAIN_RATIO));
        // Half of what compaction can touch stays free, or the next step would need it again.
        let retain = retain.min(trigger.saturating_sub(fixed) / 2);
        Self { window, room, trigger, retain, unreachable: (wanted <= fixed).then_some(wanted) }
    }
}

/// Where the messages begin that the model has yet to respond to: a new request, or else its last
/// calls with their results.
pub fn fresh(nodes: &[Priced]) -> usize {
    let is_landmark = |it: &Priced| it.message.role == Role::Assistant || it.message.is_request();
    let Some(place) = nodes.iter().rposition(is_landmark) else { return nodes.len() };
    let message = &nodes[place].message;
    let is_answer = message.role == Role::Assistant && message.calls().next().is_none();
    let start = place + usize::from(is_answer);
    cuts(nodes).find(|cut| *cut <= start).unwrap_or(0)
}

/// Where the tail begins: the fresh messages, and as many before them as `retain` allows.
pub fn tail(nodes: &[Priced], retain: u64) -> usize {
    let mut start = fresh(nodes);
    let mut tokens = meter::sum(&nodes[start..]);
    for cut in cuts(&nodes[..start]) {
        tokens += meter::sum(&nodes[cut..start]);
        if tokens > retain {
            break;
        }
        start = cut;
    }
    start
}

/// The places that part no call from its result, from the end back to the start.
pub fn cuts(nodes: &[Priced]) -> impl Iterator<Item = usize> {
    let mut is_owed = false;
    (0..=nodes.len()).rev().filter(move |place| {
        match nodes.get(*place).map(|node| &node.message.role) {
            Some(Role::Tool) => is_owed = true,
            Some(Role::Assistant) => is_owed = false,
            _ => {}
        }
        !is_owed || *place == 0
    })
}

/// The tokens that a summary of this span would free. Facts and the latest request come back, and
/// an old summary gives way to a new one.
pub fn gain(span: &[Priced], request: Option<u64>) -> u64 {
    meter::sum(span.iter().filter(|node| {
        let from = &node.message.source;
        from != SOURCE && !from.starts_with(source::FACT_PREFIX) && Some(node.seq) != request
    }))
}

#[cfg(test)]
mod tests {
    use dashr_sdk::message::{Block, Message, ToolCall};

    use super::*;

    /// A letter a node of 10 tokens: request, note, call, result or answer.
    fn surface(letters: &str) -> Vec<Priced> {
        let message = |letter| match letter {
            'q' => Message::user("user", "Do it."),
            'n' => Message::user("plugin", "A note."),
            'c' => Message::assistant(vec![Block::ToolCall(ToolCall::new("id", "read", "{}"))]),
            'r' => Message::result("id", "Text."),
            _ => Message::assistant(vec![Block::Text { text: "Done.".into() }]),
        };
        let node = |(seq, letter)| Priced { seq, message: message(letter).into(), tokens: 10 };
        (0..).zip(letters.chars()).map(node).collect()
    }

    #[test]
    fn the_tail_is_whole_exchanges_and_holds_what_is_fresh() {
        let cases = [
            ("qcrcrcr", 45, "crcr"),
            ("qcrcrcr", 0, "cr"),
            ("qcrrrcr", 50, "cr"),
            ("qcrcnrn", 20, "cnrn"),
            ("qcnrcr", 40, "cr"),
            ("qcraq", 0, "q"),
            ("qcra", 0, ""),
            ("qcran", 0, "n"),
            ("nqq", 0, "q"),
            ("qcqr", 0, "cqr"),
            ("qcra", 999, "qcra"),
            ("", 10, ""),
        ];
        for (letters, retain, expected) in cases {
            assert_eq!(&letters[tail(&surface(letters), retain)..], expected, "{letters} {retain}");
        }
    }

    #[test]
    fn the_trigger_leaves_room_for_a_reply() {
        let cases = [
            // The window, the output limit and an overflow give the trigger and the tail.
            ((1_000_000, 64_000, None), (128_000, 62_500)),
            ((100_000, 8_000, None), (80_000, 16_000)),
            ((100_000, 32_000, None), (68_000, 16_000)),
            ((100_000, 100_000, None), (50_000, 16_000)),
            ((100_000, 8_000, Some(10_000)), (8_000, 1_600)),
        ];
        for ((window, output, overflow), expected) in cases {
            let model = Model::new("any", "model", window, output);
            let limits = Limits::new(&Config::default(), &model, overflow, 3_000);
            assert_eq!((limits.trigger, limits.retain), expected, "{window} {output}");
        }
    }
}
