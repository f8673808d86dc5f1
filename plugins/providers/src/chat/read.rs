use std::collections::HashMap;

use dashr_sdk::llm::Delta;
use dashr_sdk::message::{Block, ToolCall};
use dashr_sdk::prelude::*;

use crate::api::{Draft, Reader, count, inclusive_usage, text};
use crate::failure;

const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];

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
        self.usage(&chunk["usage"]);
        self.usage(&choice["usage"]);
        let delta = &choice["delta"];
        self.reasoning(delta, deltas);
        for piece in [text(&delta["content"]), text(&delta["refusal"])] {
            if !piece.is_empty() {
                let open = || self.draft.open(Block::Text { text: String::new() }, Value::Null);
                let place = *self.text.get_or_insert_with(open);
                deltas.extend(self.draft.extend(place, piece));
            }
        }
        for fragment in delta["tool_calls"].as_array().into_iter().flatten() {
            deltas.extend(self.call(fragment));
        }
        match text(&choice["finish_reason"]) {
            "" => {}
            "content_filter" => {
                return Err(Code::Failed.error("its content filter stopped the reply"));
            }
            reason @ ("error" | "network_error" | "insufficient_system_resource" | "abort") => {
                return Err(Code::Transient.error(format!("the reply ended with `{reason}`")));
            }
            reason => {
                self.draft.is_whole = true;
                self.draft.is_cut |= matches!(reason, "length" | "max_tokens" | "model_length");
            }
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
            self.draft.usage = inclusive_usage(prompt, cached, count(written), output);
        }
    }

    fn reasoning(&mut self, delta: &Value, deltas: &mut Vec<Delta>) {
        let field = REASONING_FIELDS.into_iter().find(|field| !text(&delta[field]).is_empty());
        let details = delta["reasoning_details"].as_array().map_or(&[][..], Vec::as_slice);
        if field.is_none() && details.is_empty() {
            return;
        }
        let open = || self.draft.open(Block::Reasoning { text: String::new() }, Value::Null);
        let place = *self.reasoning.get_or_insert_with(open);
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
            whole @ Value::Object(_) => self.draft.extend(place, &whole.to_string()),
            piece => self.draft.extend(place, text(piece)),
        }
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
