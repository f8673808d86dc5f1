use dashr_sdk::llm::Delta;
use dashr_sdk::message::{Block, ToolCall};
use dashr_sdk::prelude::*;

use crate::api::{Draft, Reader, count, inclusive_usage, text};
use crate::failure;

/// Deltas are only shown. The reply is built from whole items.
#[derive(Default)]
pub struct Events {
    draft: Draft,
    /// The text of a message that is not done, which is all that a cut reply may leave of it.
    unfinished: String,
}

impl Reader for Events {
    fn read(&mut self, event: &Value, deltas: &mut Vec<Delta>) -> Result<()> {
        let piece = || text(&event["delta"]).to_owned();
        match text(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => {
                self.unfinished += text(&event["delta"]);
                deltas.push(Delta::Text(piece()));
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                deltas.push(Delta::Reasoning(piece()));
            }
            "reasoning_summary_part.added" if count(&event["summary_index"]) > 0 => {
                deltas.push(Delta::Reasoning("\n\n".into()));
            }
            "function_call_arguments.delta" => deltas.push(Delta::Arguments(piece())),
            "output_item.done" => self.item(&event["item"]),
            kind @ ("completed" | "incomplete") => self.end(&event["response"], kind)?,
            "failed" => return Err(failure::of_event(&event["response"])),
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
    fn item(&mut self, item: &Value) {
        let (block, state) = match text(&item["type"]) {
            "message" => {
                self.unfinished.clear();
                let mut state = json!({"id": item["id"], "status": "completed"});
                if item["phase"].is_string() {
                    state["phase"] = item["phase"].clone();
                }
                (Block::Text { text: texts(&[&item["content"]]).concat() }, state)
            }
            "reasoning" => {
                let text = texts(&[&item["summary"], &item["content"]]).join("\n\n");
                (Block::Reasoning { text }, item.clone())
            }
            "function_call" => {
                self.draft.is_cut |= item["status"] == "incomplete";
                let [id, name, arguments] =
                    ["call_id", "name", "arguments"].map(|it| text(&item[it]));
                (Block::ToolCall(ToolCall::new(id, name, arguments)), json!({"id": item["id"]}))
            }
            _ => return,
        };
        self.draft.open(block, state);
    }

    fn end(&mut self, response: &Value, kind: &str) -> Result<()> {
        if response["incomplete_details"]["reason"] == "content_filter" {
            return Err(Code::Failed.error("its content filter stopped the reply"));
        }
        if self.draft.parts.is_empty() {
            response["output"].as_array().into_iter().flatten().for_each(|item| self.item(item));
        }
        if !self.unfinished.is_empty() {
            let text = std::mem::take(&mut self.unfinished);
            self.draft.open(Block::Text { text }, Value::Null);
        }
        let (usage, details) = (&response["usage"], &response["usage"]["input_tokens_details"]);
        self.draft.usage = inclusive_usage(
            count(&usage["input_tokens"]),
            count(&details["cached_tokens"]),
            count(&details["cache_write_tokens"]),
            count(&usage["output_tokens"]),
        );
        self.draft.is_cut |= kind == "incomplete" || response["status"] == "incomplete";
        (self.draft.is_whole, self.draft.is_closed) = (true, true);
        Ok(())
    }
}

fn texts<'a>(lists: &[&'a Value]) -> Vec<&'a str> {
    let parts = lists.iter().filter_map(|list| list.as_array()).flatten();
    parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect()
}
