use dashr_sdk::llm::Delta;
use dashr_sdk::message::{Block, ToolCall};
use dashr_sdk::prelude::*;

use crate::api::{Reader, charged, count, inclusive_usage, not_understood, text};
use crate::draft::{Draft, Ending};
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
            "function_call_arguments.delta" => {
                self.draft.end(Ending::Calls);
                deltas.push(Delta::Arguments(piece()));
            }
            "output_item.done" => self.item(&event["item"])?,
            kind @ ("completed" | "incomplete") => self.end(&event["response"], kind)?,
            "failed" => {
                self.usage(&event["response"]["usage"]);
                return Err(failure::of_event(&event["response"]));
            }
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
    fn item(&mut self, item: &Value) -> Result<()> {
        let (block, state) = match text(&item["type"]) {
            "message" => {
                self.unfinished.clear();
                let mut state = json!({"id": item["id"], "status": "completed"});
                if item["phase"].is_string() {
                    state["phase"] = item["phase"].clone();
                }
                (Block::Text { text: texts(&[&item["content"]])?.concat() }, state)
            }
            "reasoning" => {
                let text = texts(&[&item["summary"], &item["content"]])?.join("\n\n");
                (Block::Reasoning { text }, item.clone())
            }
            "function_call" => {
                if item["status"] == "incomplete" {
                    self.draft.end(Ending::Cut);
                }
                let [id, name, arguments] =
                    ["call_id", "name", "arguments"].map(|it| text(&item[it]));
                (Block::ToolCall(ToolCall::new(id, name, arguments)), json!({"id": item["id"]}))
            }
            // The server has run these itself.
            "web_search_call" | "file_search_call" => return Ok(()),
            _ => return Err(not_understood("an item", item)),
        };
        self.draft.open(block, state);
        Ok(())
    }

    fn end(&mut self, response: &Value, kind: &str) -> Result<()> {
        self.usage(&response["usage"]);
        if self.draft.parts.is_empty() {
            response["output"].as_array().into_iter().flatten().try_for_each(|it| self.item(it))?;
        }
        if !self.unfinished.is_empty() {
            let text = std::mem::take(&mut self.unfinished);
            self.draft.open(Block::Text { text }, Value::Null);
        }
        let reasons = [&response["incomplete_details"]["reason"], &response["status"]];
        self.draft.end(Ending::of(&json!(kind), ""));
        for reason in reasons.into_iter().filter(|reason| !reason.is_null()) {
            self.draft.end(Ending::of(reason, ""));
        }
        (self.draft.is_whole, self.draft.is_closed) = (true, true);
        Ok(())
    }

    fn usage(&mut self, usage: &Value) {
        let details = &usage["input_tokens_details"];
        let counts = inclusive_usage(
            count(&usage["input_tokens"]),
            count(&details["cached_tokens"]),
            count(&details["cache_write_tokens"]),
            count(&usage["output_tokens"]),
        );
        self.draft.usage = counts.with_cost(charged(usage));
    }
}

fn texts<'a>(lists: &[&'a Value]) -> Result<Vec<&'a str>> {
    let parts = lists.iter().flat_map(|list| match list {
        Value::Array(parts) => parts.as_slice(),
        Value::Null => &[],
        one => std::slice::from_ref(*one),
    });
    let text_of = |part: &'a Value| {
        let found = [part, &part["text"], &part["refusal"]].into_iter().find_map(Value::as_str);
        found.ok_or_else(|| not_understood("content", part))
    };
    parts.map(text_of).collect()
}
