use std::collections::HashMap;

use dashr_sdk::llm::Delta;
use dashr_sdk::message::{Block, ToolCall};
use dashr_sdk::prelude::*;

use crate::api::{Reader, charged, count, inclusive_usage, not_understood, text};
use crate::draft::{Draft, Ending};
use crate::failure;

const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];
/// Kinds of output that a conversation of ours has no place for.
const FOREIGN_FIELDS: [&str; 2] = ["audio", "images"];

/// Each `usize` is a place in the draft.
#[derive(Default)]
pub struct Chunks {
    draft: Draft,
    text: Option<usize>,
    reasoning: Option<usize>,
    calls_by_index: HashMap<u64, usize>,
    calls_by_id: HashMap<String, usize>,
    latest_call: Option<usize>,
}

impl Reader for Chunks {
    fn read(&mut self, chunk: &Value, deltas: &mut Vec<Delta>) -> Result<()> {
        let choice = &chunk["choices"][0];
        let is_failure = |it: &&Value| !it["error"].is_null() || it["object"] == "error";
        if let Some(failed) = [chunk, choice].into_iter().find(is_failure) {
            return Err(failure::of_event(failed));
        }
        for usage in [&chunk["usage"], &choice["usage"], &chunk["x_groq"]["usage"]] {
            self.usage(usage);
        }
        let delta = &choice["delta"];
        if let Some(field) = FOREIGN_FIELDS.into_iter().find(|field| is_given(&delta[field])) {
            return Err(not_understood("output", &json!({ field: delta[field] })));
        }
        self.reasoning(delta, deltas);
        self.content(&delta["content"], false, deltas)?;
        self.content(&delta["refusal"], false, deltas)?;
        match &delta["tool_calls"] {
            Value::Array(fragments) => {
                deltas.extend(fragments.iter().filter_map(|it| self.call(it)))
            }
            other if is_given(other) => return Err(not_understood("calls", other)),
            _ => {}
        }
        if is_given(&delta["function_call"]) {
            deltas.extend(self.call(&json!({ "index": 0, "function": delta["function_call"] })));
        }
        if is_given(&choice["finish_reason"]) {
            self.draft.is_whole = true;
            self.draft.end(Ending::of(&choice["finish_reason"], ""));
        }
        Ok(())
    }

    fn done(&mut self) {
        self.draft.is_whole = true;
        self.draft.is_closed = true;
    }

    fn draft(&mut self) -> &mut Draft {
        &mut self.draft
    }
}

impl Chunks {
    fn usage(&mut self, usage: &Value) {
        let details = &usage["prompt_tokens_details"];
        let cached = count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"]));
        let (prompt, written) = (count(&usage["prompt_tokens"]), &details["cache_write_tokens"]);
        // Gemini counts thinking in the total alone.
        let output = count(&usage["total_tokens"]).saturating_sub(prompt);
        let output = output.max(count(&usage["completion_tokens"]));
        if prompt > 0 || output > 0 {
            let counts = inclusive_usage(prompt, cached, count(written), output);
            self.draft.usage = counts.with_cost(self.draft.usage.cost);
        }
        self.draft.usage.cost = charged(usage).or(self.draft.usage.cost);
    }

    /// Content is a text or, from Mistral, a list of parts.
    fn content(
        &mut self,
        content: &Value,
        is_thought: bool,
        deltas: &mut Vec<Delta>,
    ) -> Result<()> {
        match (content, text(&content["type"])) {
            (empty, _) if !is_given(empty) => {}
            (Value::String(piece), _) => {
                let place = self.place(is_thought);
                deltas.extend(self.draft.extend(place, piece));
            }
            (Value::Array(parts), _) => {
                parts.iter().try_for_each(|part| self.content(part, is_thought, deltas))?;
            }
            (part, "text") if part["text"].is_string() => {
                self.content(&part["text"], is_thought, deltas)?
            }
            (part, "thinking") => self.content(&part["thinking"], true, deltas)?,
            (other, _) => return Err(not_understood("content", other)),
        }
        Ok(())
    }

    /// The place of the one block of thinking, or of text.
    fn place(&mut self, is_thought: bool) -> usize {
        let (place, block) = match is_thought {
            true => (&mut self.reasoning, Block::Reasoning { text: String::new() }),
            false => (&mut self.text, Block::Text { text: String::new() }),
        };
        *place.get_or_insert_with(|| self.draft.open(block, Value::Null))
    }

    fn reasoning(&mut self, delta: &Value, deltas: &mut Vec<Delta>) {
        let field = REASONING_FIELDS.into_iter().find(|field| !text(&delta[field]).is_empty());
        let details = delta["reasoning_details"].as_array().map_or(&[][..], Vec::as_slice);
        if field.is_none() && details.is_empty() {
            return;
        }
        let place = self.place(true);
        let state = &mut self.draft.parts[place].1;
        for detail in details {
            add_detail(&mut state["details"], detail);
        }
        if let Some(field) = field {
            state["field"] = field.into();
            deltas.extend(self.draft.extend(place, text(&delta[field])));
        }
    }

    fn is_closed(&self, place: usize) -> bool {
        let Block::ToolCall(call) = &self.draft.parts[place].0 else { return true };
        call.arguments.ends_with('}') && call.arguments.parse::<Value>().is_ok()
    }

    fn call(&mut self, fragment: &Value) -> Option<Delta> {
        let (id, index) = (text(&fragment["id"]), fragment["index"].as_u64());
        let name = text(&fragment["function"]["name"]);
        let known = match index {
            Some(index) => self.calls_by_index.get(&index).copied(),
            // With neither an index nor an id, a name after whole arguments opens a call.
            None if id.is_empty() => {
                self.latest_call.filter(|it| name.is_empty() || !self.is_closed(*it))
            }
            None => self.calls_by_id.get(id).copied(),
        };
        let continues = |place: &usize| match &self.draft.parts[*place].0 {
            Block::ToolCall(call) => id.is_empty() || call.id.is_empty() || call.id == id,
            _ => false,
        };
        let place = known.filter(continues).unwrap_or_else(|| {
            self.draft.open(Block::ToolCall(ToolCall::new("", "", "")), Value::Null)
        });
        self.latest_call = Some(place);
        self.calls_by_index.extend(index.map(|index| (index, place)));
        let (Block::ToolCall(call), state) = &mut self.draft.parts[place] else { return None };
        if call.id.is_empty() && !id.is_empty() {
            call.id = id.to_owned();
            self.calls_by_id.insert(id.to_owned(), place);
        }
        if call.name.is_empty() {
            call.name = name.to_owned();
        }
        if state.is_null() {
            *state = fragment["extra_content"].clone();
        }
        match &fragment["function"]["arguments"] {
            piece @ (Value::String(_) | Value::Null) => self.draft.extend(place, text(piece)),
            whole => self.draft.extend(place, &whole.to_string()),
        }
    }
}

/// Null, absent and empty are alike.
fn is_given(field: &Value) -> bool {
    match field {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(is_given),
        _ => true,
    }
}

/// OpenRouter streams each detail in pieces, and wants it back whole.
fn add_detail(details: &mut Value, piece: &Value) {
    let Some(fields) = piece.as_object() else { return };
    let Value::Array(details) = details else { return *details = json!([piece]) };
    let is_continued = |last: &&mut Value| {
        (&last["type"], &last["index"]) == (&piece["type"], &piece["index"])
            && piece["data"].is_null()
            && text(&last["signature"]).is_empty()
    };
    let Some(last) = details.last_mut().filter(is_continued) else {
        return details.push(piece.clone());
    };
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        match &mut last[name] {
            Value::String(whole) if name == "text" || name == "summary" => *whole += text(value),
            slot => *slot = value.clone(),
        }
    }
}
