//! A request as the scripted model received it.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Instant;

use serde_json::Value;

/// One request. The methods that read its messages know chat completions only.
#[derive(Debug)]
pub struct Request {
    /// Such as `POST`.
    pub method: String,
    /// The path of its URL.
    pub path: String,
    /// Its headers, by lower-case name.
    pub headers: HashMap<String, String>,
    /// Its body.
    pub raw: String,
    /// When its last byte came.
    pub arrived: Instant,
    /// When the last byte of its reply was about to be written.
    pub answered: OnceLock<Instant>,
    /// Parsed on first use, so that a benchmark's model can answer at once.
    pub(crate) body: OnceLock<Value>,
}

impl Request {
    /// Its body as JSON.
    pub fn body(&self) -> &Value {
        self.body.get_or_init(|| serde_json::from_str(&self.raw).expect("the body is JSON"))
    }

    /// Its method and path, without the query.
    pub fn route(&self) -> String {
        format!("{} {}", self.method, self.path.split('?').next().unwrap_or_default())
    }

    /// The agent that it is from.
    pub fn session(&self) -> &str {
        self.headers.get("x-dashr-session").map_or("", String::as_str)
    }

    /// `agent`, `compaction`, `query` or `refine`.
    pub fn purpose(&self) -> &str {
        self.headers.get("x-dashr-purpose").map_or("", String::as_str)
    }

    /// Its messages, the system prompt among them.
    pub fn messages(&self) -> &[Value] {
        self.body()["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The system prompt.
    pub fn system(&self) -> String {
        self.texts(|role| role == "system").concat()
    }

    /// The text of every message but the system prompt.
    pub fn conversation(&self) -> String {
        self.texts(|role| role != "system").join("\n")
    }

    /// The text of each tool result.
    pub fn results(&self) -> Vec<String> {
        self.texts(|role| role == "tool")
    }

    /// The text of the last message.
    pub fn last(&self) -> String {
        self.messages().last().map(text).unwrap_or_default()
    }

    /// The names of the tools on the wire.
    pub fn tools(&self) -> Vec<String> {
        let tools = self.body()["tools"].as_array().into_iter().flatten();
        tools.filter_map(|tool| tool["function"]["name"].as_str().map(str::to_owned)).collect()
    }

    /// Why a real provider would refuse its messages, if it would.
    pub fn fault(&self) -> Option<String> {
        let mut owed: Vec<&Value> = Vec::new();
        for message in self.messages() {
            if message["role"] == "tool" {
                let Some(at) = owed.iter().position(|id| **id == message["tool_call_id"]) else {
                    return Some(format!("a result answers no call: {message}"));
                };
                owed.remove(at);
            } else if owed.is_empty() {
                owed.extend(
                    message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]),
                );
                if owed.is_empty() && message["content"].is_null() {
                    return Some(format!("a message is empty: {message}"));
                }
            } else {
                break;
            }
        }
        owed.first().map(|id| format!("the call {id} has no result"))
    }

    pub(crate) fn texts(&self, has_role: impl Fn(&str) -> bool) -> Vec<String> {
        let messages = self.messages().iter();
        messages
            .filter(|message| has_role(message["role"].as_str().unwrap_or_default()))
            .map(text)
            .collect()
    }
}

fn text(message: &Value) -> String {
    match &message["content"] {
        Value::Array(parts) => {
            parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")
        }
        content => content.as_str().unwrap_or_default().to_owned(),
    }
}
