//! What the scripted model answers, and how chat completions spell it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::Request;

/// The answer that scenarios end with, unless the answer matters.
pub const DONE: &str = "Done.";

static CALLS: AtomicU64 = AtomicU64::new(1);

/// One response.
#[derive(Clone, Default)]
pub struct Reply {
    text: String,
    reasoning: String,
    calls: Vec<(String, String)>,
    is_cut: bool,
    raw: Option<Vec<Vec<u8>>>,
    pub(crate) status: Option<u16>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) pause: Duration,
    pub(crate) hangs: bool,
    compute: Option<Arc<Compute>>,
}

type Compute = dyn Fn(&Request) -> Reply + Send + Sync;

/// A reply that is just text.
pub fn say(text: impl Into<String>) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

/// A direct call of a tool.
pub fn call(tool: &str, arguments: Value) -> Reply {
    Reply::default().and_call(tool, &arguments.to_string())
}

/// A call of `ipython`. The indent of the first line is removed from every line.
pub fn cell(source: &str) -> Reply {
    let source = source.trim_start_matches('\n').trim_end();
    let indent = &source[..source.len() - source.trim_start_matches(' ').len()];
    let lines: Vec<_> =
        source.lines().map(|line| line.strip_prefix(indent).unwrap_or(line)).collect();
    call("ipython", json!({ "cell": lines.join("\n"), "description": "A step" }))
}

/// An HTTP error with a JSON body.
pub fn error(status: u16, message: &str) -> Reply {
    raw([json!({ "error": { "message": message } }).to_string()]).with_status(status)
}

/// A body that is sent as it is, one write for each piece, in any API's dialect.
pub fn raw<T: Into<Vec<u8>>>(pieces: impl IntoIterator<Item = T>) -> Reply {
    Reply { raw: Some(pieces.into_iter().map(Into::into).collect()), ..Reply::default() }
}

impl Reply {
    /// A reply that is decided while its request is in flight. The function may block.
    pub fn from_fn(compute: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self { compute: Some(Arc::new(compute)), ..Self::default() }
    }

    /// Adds a call whose arguments are sent exactly as given.
    pub fn and_call(mut self, tool: &str, arguments: &str) -> Self {
        self.calls.push((tool.to_owned(), arguments.to_owned()));
        self
    }

    /// Adds the calls of another reply.
    pub fn and(mut self, other: Self) -> Self {
        self.calls.extend(other.calls);
        self
    }

    /// Adds thinking.
    pub fn thinking(self, reasoning: &str) -> Self {
        Self { reasoning: reasoning.to_owned(), ..self }
    }

    /// Ends as if the output limit was reached.
    pub fn cut(self) -> Self {
        Self { is_cut: true, ..self }
    }

    /// Sends the content, and then stays silent until the client hangs up.
    pub fn hanging(self) -> Self {
        Self { hangs: true, ..self }
    }

    /// Streams the text word by word, with this pause before each write.
    pub fn paced(self, pause: Duration) -> Self {
        Self { pause, ..self }
    }

    /// Sets the HTTP status.
    pub fn with_status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Adds an HTTP header.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub(crate) fn decide(self, request: &Request) -> Self {
        self.compute.clone().map_or(self, |compute| compute(request).decide(request))
    }

    /// The body, as the pieces to write. Usage is a token for every four bytes.
    pub(crate) fn pieces(&self, request: &Request) -> Vec<Vec<u8>> {
        if let Some(raw) = &self.raw {
            return raw.clone();
        }
        let delta = |delta: Value| json!({ "choices": [{ "index": 0, "delta": delta }] });
        let mut events =
            vec![delta(json!({ "role": "assistant", "reasoning_content": self.reasoning }))];
        let words =
            self.text.split_inclusive(|character| character == ' ' && !self.pause.is_zero());
        events.extend(words.map(|word| delta(json!({ "content": word }))));
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            let id = format!("call_{}", CALLS.fetch_add(1, Ordering::Relaxed));
            let function = json!({ "name": name, "arguments": arguments });
            events.push(delta(json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": function }] })));
        }
        let mut pieces: Vec<_> = events.iter().map(|event| format!("data: {event}\n\n")).collect();
        if !self.hangs {
            let reason = if self.is_cut { "length" } else { "stop" };
            let output = self.text.len() + self.calls.iter().map(|(_, it)| it.len()).sum::<usize>();
            let usage = json!({ "prompt_tokens": request.raw.len() / 4, "completion_tokens": output / 4 + 1 });
            let last = json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }], "usage": usage });
            pieces.push(format!("data: {last}\n\ndata: [DONE]\n\n"));
        }
        if self.pause.is_zero() {
            pieces = vec![pieces.concat()];
        }
        pieces.into_iter().map(String::into_bytes).collect()
    }
}
