//! The file that a scripted model reads its replies from.

use dashr_sdk::message::{Block, ToolCall};
use dashr_sdk::prelude::*;

use crate::draft::invent_id;

const VERSION: u32 = 1;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Script {
    version: Option<u32>,
    /// Each root agent's replies, one a step.
    pub replies: Vec<Line>,
    pub agents: Vec<Child>,
    pub query: Vec<Line>,
    pub compaction: Vec<Line>,
    pub refine: Vec<Line>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Child {
    /// A text in the prompt of the child that this is for.
    pub when: String,
    pub replies: Vec<Line>,
}

/// One reply, and what must hold of the request that it answers.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Line {
    pub when: String,
    pub expect: Texts,
    pub expect_in_request: Texts,
    think: String,
    say: String,
    cell: Option<String>,
    description: Option<String>,
    calls: Vec<Call>,
    pub cut: bool,
    pub error: Option<Error>,
}

/// One text or several. A bare number counts as the text that it is written with.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
pub struct Texts(pub Vec<String>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    name: String,
    arguments: Option<Value>,
    id: Option<String>,
}

impl Script {
    pub fn parse(source: &str) -> Result<Self, String> {
        let script: Self = match source.trim_start() {
            // A recorded session can be larger than the YAML reader allows.
            json if json.starts_with("{\"") => {
                serde_json::from_str(json).map_err(|it| it.to_string())
            }
            _ => serde_saphyr::from_str(source).map_err(|it| it.to_string()),
        }?;
        match script.version {
            None | Some(VERSION) => Ok(script),
            Some(other) => Err(format!("its version is {other}, and only {VERSION} is known")),
        }
    }
}

impl Line {
    pub fn blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::new();
        if !self.think.is_empty() {
            blocks.push(Block::Reasoning { text: self.think.clone() });
        }
        if !self.say.is_empty() {
            blocks.push(Block::Text { text: self.say.clone() });
        }
        if let Some(cell) = &self.cell {
            let description = self.description.as_deref().unwrap_or("Run a cell");
            let arguments = json!({"cell": cell, "description": description}).to_string();
            blocks.push(Block::ToolCall(ToolCall::new(invent_id(), "ipython", arguments)));
        }
        for call in &self.calls {
            let id = call.id.clone().unwrap_or_else(invent_id);
            let arguments = call.arguments.clone().map_or("{}".into(), as_text);
            blocks.push(Block::ToolCall(ToolCall::new(id, &call.name, arguments)));
        }
        blocks
    }
}

impl From<Value> for Texts {
    fn from(value: Value) -> Self {
        Self(match value {
            Value::Null => Vec::new(),
            Value::Array(items) => items.into_iter().map(as_text).collect(),
            one => vec![as_text(one)],
        })
    }
}

fn as_text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}
