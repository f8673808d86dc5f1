//! dsh's events as ours.
//!
//! Chunks are dropped, as the reply that follows them says it all, so events get new seqs. An event
//! with no counterpart is kept under `dsh/`, where no plugin takes it for its own: a log from
//! elsewhere must not set the sandbox or start a goal.

use std::collections::HashMap;

use dashr_sdk::agents::records::{
    AssistantMessage, CallResult, CallStart, Queued, RequestHeader, StepEnd, StepStart, TurnEnd,
    TurnStart, UserMessage,
};
use dashr_sdk::agents::{Delivery, Outcome, Status};
use dashr_sdk::compaction::{self, Pruned, Summarised};
use dashr_sdk::llm::{Preamble, Usage};
use dashr_sdk::message::Message;
use dashr_sdk::planning::Todos;
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Entry, Logged, Span};
use dashr_sdk::tools::{FileOp, NestedCall};

use super::messages::{Pictures, Reader, field};
use super::rows::Row;

const HANDOVER: &str = "The conversation up to here took place in another agent, dsh. Its tools, \
    sandbox, jobs and subagents are gone, and what it said of them no longer holds. Use the tools \
    that you have now.";

pub struct Translator {
    /// The events that have not been taken yet.
    pub ready: Vec<Logged>,
    pub pictures: Pictures,
    cwd: Utf8PathBuf,
    time: u64,
    their_seq: u64,
    our_seq: u64,
    /// Our seq for theirs, of each event that has a message.
    nodes: HashMap<u64, u64>,
    /// The tool and the arguments of each call in the latest reply, by its id.
    calls: HashMap<String, (String, Value)>,
    /// The turn's latest reply.
    answer: String,
    /// The size of the latest request, and the window that it had.
    tokens: u64,
    context_window: u64,
}

impl Translator {
    pub fn new(cwd: Utf8PathBuf, created: u64, pictures: Pictures) -> Self {
        Self {
            ready: Vec::new(),
            pictures,
            cwd,
            time: created,
            their_seq: 0,
            our_seq: 0,
            nodes: HashMap::new(),
            calls: HashMap::new(),
            answer: String::new(),
            tokens: 0,
            context_window: 0,
        }
    }

    pub fn add(&mut self, row: Row, folder: &Utf8Path) -> Result<()> {
        let seq = self.their_seq;
        if let Some(found) = row.seq.filter(|found| *found != seq) {
            return Err(
                Code::InvalidArgs.error(format!("it has event {found} where {seq} belongs"))
            );
        }
        self.time = row.time.unwrap_or(self.time);
        let packed = |key| row.data[key].as_array().map(|deltas| deltas.len() as u64);
        let chunks = match row.kind.as_str() {
            "assistant/chunk" => Some(1),
            "text-chunks" | "reasoning-chunks" => packed("texts"),
            "tool-call-chunks" => packed("args"),
            _ => None,
        };
        self.their_seq += chunks.unwrap_or(1);
        if chunks.is_none() {
            let entry = self.translate(row, folder)?;
            if entry.message.is_some() {
                self.nodes.insert(seq, self.our_seq);
            }
            self.push(entry);
        }
        Ok(())
    }

    /// Leaves a note that the model gets with its next request.
    pub fn finish(&mut self) -> Result<()> {
        self.push(Entry::of(&Queued::new(Delivery::Inject, Message::user("import", HANDOVER)))?);
        Ok(())
    }

    fn push(&mut self, entry: Entry) -> u64 {
        self.ready.push(Logged::new(self.our_seq, self.time, entry));
        self.our_seq += 1;
        self.our_seq - 1
    }

    fn translate(&mut self, row: Row, folder: &Utf8Path) -> Result<Entry> {
        let (data, replaces) = (&row.data, self.span(&row.surface_op)?);
        let mut read = Reader { pictures: &mut self.pictures, folder };
        let text = |key| field::<&str>(data, key);
        let entry = match (row.kind.as_str(), replaces) {
            ("user/message" | "steering/message", None) => {
                let message = read.told(data)?;
                self.told(message)?
            }
            ("user/message", Some(_)) => {
                let mut summary = read.told(data)?;
                summary.source = compaction::SOURCE.into();
                Entry::of(&Summarised::new("imported", self.tokens))?.showing(summary)
            }
            ("assistant/message", _) => {
                let message = read.reply(data)?;
                self.reply(data, message)?
            }
            ("tool/result", None) => {
                let message = read.result(data)?;
                self.result(message)?
            }
            ("tool/result", Some(_)) => Entry::of(&Pruned::new())?.showing(read.result(data)?),
            ("tool/call", _) => Entry::of(&CallStart::new(text("callId")?, text("name")?))?,
            ("tool/code-dispatch", _) => Entry::of(&self.nested(data)?)?,
            ("turn/start", _) => Entry::of(&TurnStart::new(number(data, "turn")?))?,
            ("turn/end", _) => {
                let outcome = outcome(&data["reason"], std::mem::take(&mut self.answer));
                Entry::of(&TurnEnd::new(number(data, "turn")?, outcome))?
            }
            ("step/start", _) => {
                Entry::of(&StepStart::new(number(data, "turn")?, number(data, "step")?))?
            }
            ("step/end", _) => Entry::of(&StepEnd::new())?,
            ("request/header", _) => Entry::of(&self.request_header(&data["header"]))?,
            ("todo/write", _) if Todos::deserialize(data).is_ok() => {
                Entry::of(&Todos::deserialize(data)?)?
            }
            (kind, _) => {
                if kind == "request/context" {
                    self.context_window = data["contextWindow"].as_u64().unwrap_or(0);
                }
                Entry::new(format!("dsh/{kind}")).with_data(row.data)
            }
        };
        Ok(entry.with_replaces(replaces))
    }

    fn span(&self, operation: &Value) -> Result<Option<Span>> {
        if operation["op"] != "replace" {
            return Ok(None);
        }
        let ours = |key| {
            let seq: u64 = field(operation, key)?;
            self.nodes.get(&seq).copied().ok_or_else(|| {
                Code::InvalidArgs.error(format!("it replaces event {seq}, which is no message"))
            })
        };
        Ok(Some(Span::new(ours("start")?, ours("end")?)))
    }

    /// A request passes through the inbox, which is where a listing finds a session's title.
    fn told(&mut self, message: Message) -> Result<Entry> {
        let mut entry = Entry::of(&UserMessage::new())?;
        if message.is_request() {
            let queued = Entry::of(&Queued::new(Delivery::FollowUp, message.clone()))?;
            entry.sources.push(self.push(queued));
        }
        Ok(entry.showing(message))
    }

    fn reply(&mut self, data: &Value, message: Message) -> Result<Entry> {
        let count = |key| data["usage"][key].as_u64().unwrap_or(0);
        let usage = Usage::new()
            .with_input(count("inputTokens"))
            .with_cache_read(count("cacheReadTokens"))
            .with_cache_write(count("cacheWriteTokens"))
            .with_output(count("outputTokens"));
        let calls = message.calls().map(|call| {
            (call.id.clone(), (call.name.clone(), call.arguments.parse().unwrap_or_default()))
        });
        (self.calls, self.answer, self.tokens) = (calls.collect(), message.text(), usage.prompt());
        let record = AssistantMessage::new()
            .with_usage(data["usage"].is_object().then_some(usage))
            .with_interrupted(data["interrupted"] == true);
        Ok(Entry::of(&record)?.showing(message))
    }

    fn result(&mut self, message: Message) -> Result<Entry> {
        let call = message.call_id.as_ref().and_then(|id| self.calls.remove(id));
        let (name, arguments) = call.unwrap_or_default();
        let files = if message.is_error { Vec::new() } else { self.files(&name, &arguments) };
        Ok(Entry::of(&CallResult::new(name).with_files(files))?.showing(message))
    }

    fn nested(&self, data: &Value) -> Result<NestedCall> {
        let (name, arguments) = (field::<&str>(data, "name")?, &data["arguments"]);
        let blocks = data["content"].as_array().into_iter().flatten();
        let text = blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n");
        let record = NestedCall::new(name, arguments.clone())
            .with_call_id(data["rootCallId"].as_str().unwrap_or_default());
        Ok(match data["isError"] == true {
            true => record.with_error(Code::Failed.error(text)),
            false => record.with_value(Value::from(text)).with_files(self.files(name, arguments)),
        })
    }

    /// What `recall` lists as read or changed.
    fn files(&self, tool: &str, arguments: &Value) -> Vec<FileOp> {
        let changed = matches!(tool, "write" | "edit");
        let path = arguments["file_path"].as_str().filter(|_| changed || tool == "read");
        path.map(|path| FileOp::new(self.cwd.join(path)).with_changed(changed))
            .into_iter()
            .collect()
    }

    fn request_header(&self, header: &Value) -> RequestHeader {
        let setting = |key| header["config"][key].as_str();
        let model = [setting("provider"), setting("model")].map(Option::unwrap_or_default);
        let preamble = Preamble::new()
            .with_system(header["system"].as_str().unwrap_or_default())
            .with_tools(field(header, "tools").unwrap_or_default());
        RequestHeader::new(model.join("/"), self.context_window, preamble)
            .with_effort(setting("reasoningEffort").map(str::to_owned))
    }
}

/// The number of a turn or a step. The loop counts on from it, so it must be far from overflowing.
fn number(data: &Value, key: &str) -> Result<u64> {
    field::<u32>(data, key).map(u64::from)
}

fn outcome(reason: &Value, answer: String) -> Outcome {
    match reason["kind"].as_str().unwrap_or("unknown") {
        "completed" => Outcome::new(Status::Completed).with_text(answer),
        "aborted" | "disposed" | "interrupted" => Outcome::new(Status::Interrupted),
        kind => {
            let cause = reason["error"]["message"].as_str().unwrap_or(kind);
            Outcome::new(Status::Failed)
                .with_error(Code::Failed.error(format!("dsh ended the turn: {cause}")))
        }
    }
}
