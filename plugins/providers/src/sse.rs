//! Server-sent events, from bytes that may be cut anywhere.

use dashr_sdk::prelude::*;

const MAX_EVENT_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq)]
pub enum Event {
    Data(String),
    /// llama.cpp reports some failures in a field of this name.
    Error(String),
}

#[derive(Default)]
pub struct Decoder {
    line: Vec<u8>,
    data: String,
    /// Whether the last line ended in CR, so that an LF now is part of that ending.
    is_after_cr: bool,
}

impl Decoder {
    /// The events that these bytes complete.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let is_ending = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for piece in bytes.split_inclusive(is_ending) {
            let was_after_cr = std::mem::replace(&mut self.is_after_cr, piece.ends_with(b"\r"));
            match piece.split_last() {
                Some((b'\n', [])) if was_after_cr => {}
                Some((last, rest)) if is_ending(last) => {
                    self.line.extend(rest);
                    events.extend(self.end_line());
                }
                _ => self.line.extend(piece),
            }
            if self.line.len() + self.data.len() > MAX_EVENT_BYTES {
                return Err(Code::Failed.error("an event of the reply is over 16 MiB"));
            }
        }
        Ok(events)
    }

    /// The last event of a stream that did not end it with a blank line.
    pub fn finish(&mut self) -> Vec<Event> {
        self.end_line().into_iter().chain(self.end_line()).collect()
    }

    fn end_line(&mut self) -> Option<Event> {
        let bytes = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_start_matches('\u{feff}');
        if line.is_empty() {
            let data = std::mem::take(&mut self.data);
            return (!data.trim().is_empty()).then_some(Event::Data(data));
        }
        let (field, value) = line.split_once(':')?;
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "data" if self.data.is_empty() => self.data.push_str(value),
            "data" => self.data.extend(["\n", value]),
            "error" => return Some(Event::Error(value.to_owned())),
            _ => {}
        }
        None
    }
}
