//! The size of a request: the provider's last count, and an estimate of what has changed since.

use dashr_sdk::llm::Preamble;
use dashr_sdk::message::{Block, Message};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Node;

/// What a message or a block costs besides its text.
const FRAMING: u64 = 4;
/// Anthropic's rate, which is the highest of the vendors' for all but small images.
const PIXELS_PER_TOKEN: u64 = 750;
/// Small images are billed as a whole tile, and large ones are scaled down.
const IMAGE_TOKENS: std::ops::RangeInclusive<u64> = 258..=3_300;
/// Past this, a count above the estimate is taken for a fixed overhead, and not for dense text.
const MAX_DENSITY: f64 = 2.0;

/// Prices only what follows the first changed node, so a step costs little however long the
/// conversation is.
#[derive(Default)]
pub struct Meter {
    /// The seq and the price of each node of the last surface.
    prices: Vec<(u64, u64)>,
    preamble: Option<(Arc<Preamble>, u64)>,
    /// For the last request: the provider's count, and our estimate.
    anchor: Option<(u64, u64)>,
}

/// A request, priced.
pub struct Reading {
    pub tokens: u64,
    /// The part that is the system prompt and the tools.
    pub fixed: u64,
    pub nodes: Vec<Priced>,
    /// The provider's tokens for each one that we estimate.
    density: f64,
}

#[derive(Clone)]
pub struct Priced {
    pub seq: u64,
    pub message: Arc<Message>,
    pub tokens: u64,
}

impl Meter {
    pub fn is_anchored(&self) -> bool {
        self.anchor.is_some()
    }

    /// Takes the provider's count of a request that held these nodes.
    pub fn anchor(&mut self, counted: u64, preamble: &Arc<Preamble>, nodes: &[Node]) {
        let estimate = self.estimate(preamble, nodes);
        // A count this low comes from a server that reports none, or that cut the prompt.
        self.anchor = Some((if counted < estimate / 2 { estimate } else { counted }, estimate));
    }

    pub fn read(&mut self, preamble: &Arc<Preamble>, nodes: Vec<Node>) -> Reading {
        let estimate = self.estimate(preamble, &nodes);
        let (counted, then) = self.anchor.unwrap_or((estimate, estimate));
        let density = if then == 0 { 1.0 } else { (counted as f64 / then as f64).min(MAX_DENSITY) };
        let tokens = match estimate.checked_sub(then) {
            Some(added) => counted.saturating_add(added),
            None => counted.saturating_sub(scale(then - estimate, density)),
        };
        let fixed = scale(self.preamble.as_ref().map_or(0, |(_, price)| *price), density);
        let priced = |(Node { seq, message, .. }, &(_, price))| Priced {
            seq,
            message,
            tokens: scale(price, density),
        };
        let nodes = nodes.into_iter().zip(&self.prices).map(priced).collect();
        Reading { tokens, fixed, nodes, density }
    }

    fn estimate(&mut self, preamble: &Arc<Preamble>, nodes: &[Node]) -> u64 {
        let fixed = match &self.preamble {
            Some((known, price)) if Arc::ptr_eq(known, preamble) => *price,
            _ => {
                let tools = serde_json::to_string(&preamble.tools).unwrap_or_default();
                of_text(&preamble.system) + of_text(&tools)
            }
        };
        self.preamble = Some((preamble.clone(), fixed));
        let same = self.prices.iter().zip(nodes).take_while(|((seq, _), node)| *seq == node.seq);
        self.prices.truncate(same.count());
        let rest = &nodes[self.prices.len()..];
        self.prices.extend(rest.iter().map(|node| (node.seq, of_message(&node.message))));
        fixed + self.prices.iter().map(|(_, price)| price).sum::<u64>()
    }
}

impl Reading {
    /// What a message would cost in this request.
    pub fn price(&self, message: &Message) -> u64 {
        scale(of_message(message), self.density)
    }
}

pub fn sum<'a>(nodes: impl IntoIterator<Item = &'a Priced>) -> u64 {
    nodes.into_iter().map(|node| node.tokens).sum()
}

/// A quarter of a token for ASCII, half for other alphabets, one for Chinese, Japanese and Korean,
/// and two for an emoji. The length of a character in UTF-8 tells these apart.
pub fn quarters(character: char) -> u64 {
    1 << (character.len_utf8() - 1)
}

pub fn of_text(text: &str) -> u64 {
    if text.is_ascii() { text.len() as u64 } else { text.chars().map(quarters).sum() }.div_ceil(4)
}

pub fn of_message(message: &Message) -> u64 {
    let of_block = |block: &Block| match block {
        Block::Text { text } | Block::Reasoning { text } => of_text(text),
        Block::ToolCall(call) => of_text(&call.name) + of_text(&call.arguments),
        Block::Image(image) => {
            let tokens = u64::from(image.width) * u64::from(image.height) / PIXELS_PER_TOKEN;
            tokens.clamp(*IMAGE_TOKENS.start(), *IMAGE_TOKENS.end())
        }
        _ => 0,
    };
    FRAMING + message.content.iter().map(|block| FRAMING + of_block(block)).sum::<u64>()
}

fn scale(tokens: u64, density: f64) -> u64 {
    (tokens as f64 * density).round() as u64
}

#[cfg(test)]
mod tests {
    use dashr_sdk::message::{Image, Role};

    use super::*;

    fn surface(lengths: &[usize]) -> Vec<Node> {
        let node = |length: &usize| {
            Node::new(*length as u64, Message::user("user", "x".repeat((length - 8) * 4)))
        };
        lengths.iter().map(node).collect()
    }

    #[test]
    fn dense_scripts_and_images_are_not_underpriced() {
        let texts = [("harbour!", 2), ("гавань", 3), ("港口的灯塔", 5), ("みなと", 3), ("⚓🌊", 3)];
        for (text, tokens) in texts {
            assert_eq!(of_text(text), tokens, "{text}");
        }
        for (side, tokens) in [(10, 258), (1000, 1333), (9000, 3300)] {
            let image = Block::Image(Image::new("a.png", "image/png", side, side));
            assert_eq!(of_message(&Message::new(Role::User, "user", vec![image])), tokens + 8);
        }
    }

    #[test]
    fn the_count_is_the_providers_plus_what_has_changed() {
        let preamble = Arc::new(Preamble::new());
        let cases = [
            // The columns are the name, the count of [999, 1000], the surface now and its size.
            ("nothing new", 3000, &[999, 1000][..], 3000),
            ("an addition", 3000, &[999, 1000, 500], 3500),
            ("a removal is as dense as the rest", 3000, &[999], 1500),
            ("a lower count is believed", 1500, &[999, 1000, 500], 2000),
            ("no count", 0, &[999, 1000, 500], 2500),
        ];
        for (name, counted, now, expected) in cases {
            let mut meter = Meter::default();
            meter.anchor(counted, &preamble, &surface(&[999, 1000]));
            assert_eq!(meter.read(&preamble, surface(now)).tokens, expected, "{name}");
        }
    }
}
