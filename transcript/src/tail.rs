//! The end of what a running program has printed.

use std::collections::VecDeque;

const KEPT_LINES: usize = 40;
const LINE_BYTES: usize = 1000;

/// The last lines as a terminal would show them, an unfinished one included.
#[derive(Default)]
pub struct Tail {
    lines: VecDeque<String>,
    /// Whether a carriage return has begun the last line again.
    is_rewound: bool,
}

impl Tail {
    pub fn push(&mut self, text: &str) {
        // However much came, only its last lines can stay.
        let start = text.rmatch_indices('\n').nth(KEPT_LINES).map_or(0, |(at, _)| at);
        for piece in text[start..].split_inclusive(['\n', '\r']) {
            let words = piece.trim_end_matches(['\n', '\r']);
            let mut line = self.lines.pop_back().unwrap_or_default();
            if !words.is_empty() && self.is_rewound {
                line.clear();
            }
            line.push_str(
                &words[..words.floor_char_boundary(LINE_BYTES.saturating_sub(line.len()))],
            );
            self.lines.push_back(line);
            self.is_rewound = piece.ends_with('\r');
            if piece.ends_with('\n') {
                self.lines.push_back(String::new());
            }
        }
        self.lines.drain(..self.lines.len().saturating_sub(KEPT_LINES));
    }

    /// At most this many of the last lines.
    pub fn lines(&self, count: usize) -> Vec<&str> {
        let end = self.lines.len() - usize::from(self.lines.back().is_some_and(String::is_empty));
        self.lines.range(end.saturating_sub(count)..end).map(String::as_str).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_the_same_lines_wherever_the_output_is_cut() {
        let text = format!("{}one\r\n10%\r50%\r\ntwo\n20%\r30", "old\n".repeat(100));
        for cut in 0..text.len() {
            let mut tail = Tail::default();
            tail.push(&text[..cut]);
            tail.push(&text[cut..]);
            assert_eq!(tail.lines(5), ["old", "one", "50%", "two", "30"], "cut at {cut}");
        }
    }
}
