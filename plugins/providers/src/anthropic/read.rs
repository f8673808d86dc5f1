use std::collections::HashMap;

use dashr_sdk::llm::Delta;
use dashr_sdk::message::{Block, ToolCall};
use dashr_sdk::prelude::*;

use crate::api::{Reader, charged, count, not_understood, text};
use crate::draft::{Draft, Ending};
use crate::failure;

#[derive(Default)]
pub struct Events {
    draft: Draft,
    /// The place in the draft of each block's index. The work of a server's own tool has none.
    places: HashMap<u64, Option<usize>>,
}

impl Reader for Events {
    fn read(&mut self, event: &Value, deltas: &mut Vec<Delta>) -> Result<()> {
        let index = count(&event["index"]);
        match text(&event["type"]) {
            "message_start" => self.usage(&event["message"]["usage"]),
            "content_block_start" => deltas.extend(self.start(index, &event["content_block"])?),
            "content_block_delta" => deltas.extend(self.extend(index, &event["delta"])?),
            "message_delta" => {
                self.usage(&event["usage"]);
                let (reason, details) =
                    (&event["delta"]["stop_reason"], &event["delta"]["stop_details"]);
                if !reason.is_null() {
                    self.draft.end(Ending::of(reason, text(&details["explanation"])));
                }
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
    fn start(&mut self, index: u64, block: &Value) -> Result<Option<Delta>> {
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
            kind if kind == "server_tool_use" || kind.ends_with("_tool_result") => {
                self.places.insert(index, None);
                return Ok(None);
            }
            _ => return Err(not_understood("a block", block)),
        };
        let place = self.draft.open(opened, state);
        self.places.insert(index, Some(place));
        Ok(self.draft.extend(place, &first))
    }

    fn extend(&mut self, index: u64, delta: &Value) -> Result<Option<Delta>> {
        let place =
            self.places.get(&index).ok_or_else(|| not_understood("a stray piece", delta))?;
        let Some(place) = *place else { return Ok(None) };
        let field = match (text(&delta["type"]), &mut self.draft.parts[place]) {
            ("text_delta", (Block::Text { .. }, _)) => "text",
            ("thinking_delta", (Block::Reasoning { .. }, _)) => "thinking",
            ("input_json_delta", (Block::ToolCall(_), _)) => "partial_json",
            ("signature_delta", (_, state)) => {
                if let Some(Value::String(whole)) = state.get_mut("signature") {
                    whole.push_str(text(&delta["signature"]));
                }
                return Ok(None);
            }
            ("citations_delta", _) => return Ok(None),
            _ => return Err(not_understood("a piece", delta)),
        };
        Ok(self.draft.extend(place, text(&delta[field])))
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
        usage.cost = charged(counts).or(usage.cost);
    }
}
