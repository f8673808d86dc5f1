//! From the bytes of a reply to its draft, and to what a person sees of it meanwhile.

use dashr_sdk::llm::Delta;
use dashr_sdk::prelude::*;
use reqwest::header::HeaderMap;

use crate::api::Reader;
use crate::draft::{Draft, ThinkTags};
use crate::failure::{self, MAX_ERROR_BYTES};
use crate::sse;

/// The longest reply of any model, one token an event, is about a fifth of this.
const MAX_REPLY_BYTES: usize = 256 << 20;

/// The events of one reply, from bytes.
pub struct Stream {
    decoder: sse::Decoder,
    reader: Box<dyn Reader>,
    /// The start of the body, until it has shown itself to be a stream of events.
    opening: Option<Vec<u8>>,
    bytes: usize,
    tags: ThinkTags,
}

impl Stream {
    pub fn new(reader: Box<dyn Reader>) -> Self {
        let (decoder, tags) = Default::default();
        Self { decoder, reader, opening: Some(Vec::new()), bytes: 0, tags }
    }

    pub fn draft(&mut self) -> &mut Draft {
        self.reader.draft()
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Delta>> {
        self.bytes += bytes.len();
        if self.bytes > MAX_REPLY_BYTES {
            return Err(Code::Failed.error("the reply has passed 256 MiB without an end"));
        }
        if let Some(opening) = self.opening.as_mut().filter(|it| it.len() < MAX_ERROR_BYTES) {
            opening.extend(bytes);
        }
        let mut deltas = Vec::new();
        for event in self.decoder.push(bytes)? {
            self.read(event, &mut deltas)?;
        }
        Ok(deltas.into_iter().flat_map(|delta| self.tags.sort(delta)).collect())
    }

    pub fn finish(&mut self) -> Result<Draft> {
        for event in self.decoder.finish() {
            self.read(event, &mut Vec::new())?;
        }
        let opening = String::from_utf8_lossy(self.opening.as_deref().unwrap_or_default());
        let is_framing = |line: &str| {
            let starts = [":", "event:", "data:", "id:", "retry:"];
            // A stream may be cut within a field's name.
            let fits = |start: &&str| line.starts_with(start) || start.starts_with(line);
            line.trim().is_empty() || starts.iter().any(fits)
        };
        if !opening.trim_start_matches('\u{feff}').lines().all(is_framing) {
            let error = failure::of_response(None, &HeaderMap::new(), &opening);
            return Err(error.context("it sent no stream of events, but this"));
        }
        Ok(std::mem::take(self.reader.draft()))
    }

    fn read(&mut self, event: sse::Event, deltas: &mut Vec<Delta>) -> Result<()> {
        self.opening = None;
        let draft = self.reader.draft();
        match event {
            _ if draft.is_closed => {}
            sse::Event::Error(body) => {
                return Err(failure::of_response(None, &HeaderMap::new(), &body));
            }
            sse::Event::Data(data) if data.trim() == "[DONE]" => self.reader.done(),
            sse::Event::Data(data) => {
                let event = serde_json::from_str(&data).map_err(|error| {
                    Code::Transient.error(format!("an event of the reply is not JSON ({error})"))
                })?;
                self.reader.read(&event, deltas)?;
            }
        }
        Ok(())
    }
}
