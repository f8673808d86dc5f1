use std::collections::HashMap;

use dashr_sdk::llm::Delta;
use dashr_sdk::message::{Block, ToolCall};
use dashr_sdk::prelude::*;

use crate::api::{Draft, Reader, count, text};
use crate::failure;

#[derive(Default)]
pub struct Events {
    draft: Draft,
    /// The place in the draft of each block's index.
    places: HashMap<u64, usize>,
}

impl Reader for Events {
    fn read(&mut self, event: &Value, deltas: &mut Vec<Delta>) -> Result<()> {
        let index = count(&event["index"]);
        match text(&event["type"]) {
            "message_start" => self.usage(&event["message"]["usage"]),
            "content_block_start" => deltas.extend(self.start(index, &event["content_block"])),
            "content_block_delta" => deltas.extend(self.extend(index, &event["delta"])),
            "message_delta" => {
                self.usage(&event["usage"]);
                self.stop(text(&event["delta"]["stop_reason"]))?;
            }
            "message_stop" => (self.draft.is_whole, self.draft.is_closed) = (true, true),
            kind if kind == "error" || !event["error"].is_null() => {
                return Err(failure::of_event(event));
            }
            _ => {}
        }
        Ok(())
    }

    fn draft(&mut self) -> &mut Draft {
        &mut self.draft
    }
}

impl Events {
    fn start(&mut self, index: u64, block: &Value) -> Option<Delta> {
        let reasoning = Block::Reasoning { text: String::new() };
        let (opened, state, first) = match text(&block["type"]) {
            "text" => {
                (Block::Text { text: String::new() }, Value::Null, text(&block["text"]).into())
            }
            "thinking" => {
                let state = json!({"signature": text(&block["signature"])});
                (reasoning, state, text(&block["thinking"]).into())
            }
            "redacted_thinking" => (reasoning, json!({"data": block["data"]}), String::new()),
            "tool_use" => {
                let call = ToolCall::new(text(&block["id"]), text(&block["name"]), "");
                // Some gateways send the whole input here.
                let input = block.get("input").filter(|it| it.is_object() && **it != json!({}));
                (
                    Block::ToolCall(call),
                    Value::Null,
                    input.map(Value::to_string).unwrap_or_default(),
                )
            }
            _ => return None,
        };
        let place = self.draft.open(opened, state);
        self.places.insert(index, place);
        self.draft.extend(place, &first)
    }

    fn extend(&mut self, index: u64, delta: &Value) -> Option<Delta> {
        let place = *self.places.get(&index)?;
        let field = match text(&delta["type"]) {
            "text_delta" => "text",
            "thinking_delta" => "thinking",
            "input_json_delta" => "partial_json",
            "signature_delta" => {
                if let Value::String(whole) = self.draft.parts[place].1.get_mut("signature")? {
                    whole.push_str(text(&delta["signature"]));
                }
                return None;
            }
            _ => return None,
        };
        self.draft.extend(place, text(&delta[field]))
    }

    /// A later count replaces an earlier one, and does not add to it.
    fn usage(&mut self, counts: &Value) {
        let usage = &mut self.draft.usage;
        for (slot, field) in [
            (&mut usage.input, "input_tokens"),
            (&mut usage.cache_read, "cache_read_input_tokens"),
            (&mut usage.cache_write, "cache_creation_input_tokens"),
            (&mut usage.output, "output_tokens"),
        ] {
            *slot = counts[field].as_u64().unwrap_or(*slot);
        }
    }

    fn stop(&mut self, reason: &str) -> Result<()> {
        match reason {
            "max_tokens" | "model_context_window_exceeded" => self.draft.is_cut = true,
            "pause_turn" => return Err(Code::Transient.error("the reply was paused")),
            "refusal" => {
                let message = "the model refused; word the request differently, or change model";
                return Err(Code::Failed.error(message));
            }
            _ => {}
        }
        Ok(())
    }
}
