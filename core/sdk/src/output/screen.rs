//! Keeps only the last drawing of what a program draws again and again, such as a progress bar.

use memchr::{memchr3, memrchr};

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;
/// How much of the newest output can still be drawn over.
const REACH: usize = 16 << 10;
/// No terminal's control sequence is longer.
const MAX_SEQUENCE: usize = 64;

/// The end of a stream, with its cursor movements applied and its colours dropped.
#[derive(Default)]
pub struct Screen {
    recent: Vec<u8>,
    /// The control sequence that has begun.
    sequence: Vec<u8>,
    /// Whether the cursor has gone back to the start of the last line.
    has_returned: bool,
}

impl Screen {
    /// Takes the next bytes, and hands over those that are too old to change.
    pub fn push(&mut self, mut bytes: &[u8], mut settled: impl FnMut(&[u8])) {
        while let [first, rest @ ..] = bytes {
            let plain = match self.sequence.is_empty() {
                true => memchr3(b'\r', ESCAPE, BACKSPACE, bytes).unwrap_or(bytes.len()),
                false => 0,
            };
            if plain == 0 {
                self.control(*first);
                bytes = rest;
            } else {
                self.print(&bytes[..plain]);
                bytes = &bytes[plain..];
            }
            if self.recent.len() > 2 * REACH {
                settled(self.recent.drain(..self.recent.len() - REACH).as_slice());
            }
        }
    }

    /// What has not been handed over.
    pub fn finish(self) -> Vec<u8> {
        self.recent
    }

    fn print(&mut self, text: &[u8]) {
        if std::mem::take(&mut self.has_returned) && text[0] != b'\n' {
            self.erase_line();
        }
        self.recent.extend_from_slice(text);
    }

    fn control(&mut self, byte: u8) {
        let mut sequence = std::mem::take(&mut self.sequence);
        match (&sequence[..], byte) {
            ([], b'\r') => self.has_returned = true,
            ([], BACKSPACE) => self.erase_character(),
            ([ESCAPE, b'[', argument @ ..], b'@'..=b'~') => self.obey(byte, argument),
            ([], _) | ([ESCAPE], b'[') | ([_, _, ..], b' '..=b'?')
                if sequence.len() < MAX_SEQUENCE =>
            {
                sequence.push(byte);
                self.sequence = sequence;
            }
            // Any other sequence moves nothing, and is stripped when the text is shown.
            _ => self.print(&[&sequence[..], &[byte]].concat()),
        }
    }

    fn obey(&mut self, command: u8, argument: &[u8]) {
        let count = str::from_utf8(argument).ok().and_then(|it| it.parse().ok()).unwrap_or(1_u8);
        match command {
            b'G' if count <= 1 => self.has_returned = true,
            b'A' | b'F' => {
                for _ in 0..count {
                    self.erase_line();
                    self.recent.pop();
                }
                self.has_returned = true;
            }
            _ => {}
        }
    }

    fn erase_line(&mut self) {
        self.recent.truncate(memrchr(b'\n', &self.recent).map_or(0, |end| end + 1));
    }

    fn erase_character(&mut self) {
        let is_continuation = |byte: &u8| byte & 0xc0 == 0x80;
        while self.recent.pop_if(|byte| *byte != b'\n').as_ref().is_some_and(is_continuation) {}
    }
}
