//! The calls of one reply: run in a pool where their tools allow it, and logged in order.

use dashr_sdk::agents::events::Answered;
use dashr_sdk::agents::records::{CallResult, CallStart};
use dashr_sdk::message::{Block, Message, ToolCall};
use dashr_sdk::output::{self, Capture};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Entry;
use dashr_sdk::tools::{Call, Output, Spec};
use futures::StreamExt;

use crate::runner::Runner;
use crate::turn::Turn;

const POOL: usize = 10;
const NEVER_STARTED: &str = "This call never started, because the turn was interrupted.";
/// A result that is longer than this was not shortened by its tool.
const MAX_RESULT_BYTES: usize = 2 * output::MAX_BYTES + 4096;

impl Turn {
    pub async fn run_calls(&self, reply: &Message) -> Result<()> {
        let Runner { ctx, agent, services, .. } = &*self.runner;
        let calls: Vec<ToolCall> = reply.calls().cloned().collect();
        let specs =
            if calls.is_empty() { Vec::new() } else { services.tools.list(&agent.scope).await? };
        let spec = |call: &ToolCall| specs.iter().find(|spec| spec.name == call.name).cloned();
        let overlaps = |call: &ToolCall| spec(call).is_some_and(|spec| spec.concurrent);
        let batches: Vec<_> =
            calls.chunk_by(|a, b| overlaps(a) && overlaps(b)).map(<[_]>::to_vec).collect();
        for batch in batches {
            let mut finished = futures::stream::iter(batch)
                .map(|call| self.run_call(spec(&call), call))
                .buffered(POOL);
            while let Some(finished) = finished.next().await {
                let (call, record, result) = finished?;
                let result = Arc::new(result);
                self.append(Entry::of(&record)?.showing(result.clone())).await?;
                self.heard(ctx.emit(Answered::new(agent.clone(), call, result))).await;
            }
        }
        Ok(())
    }

    /// Only a failure of the log is an error. Any other is the call's result.
    async fn run_call(
        &self,
        spec: Option<Arc<Spec>>,
        call: ToolCall,
    ) -> Result<(ToolCall, CallResult, Message)> {
        let Runner { agent, services, .. } = &*self.runner;
        let record = CallResult::new(&call.name);
        let failure = |text: String| Message::result(&call.id, text).with_is_error(true);
        let arguments = match self.arguments(&call) {
            Ok(arguments) => arguments,
            Err(reason) => return Ok((call.clone(), record, failure(reason))),
        };
        let start = CallStart::new(&call.id, &call.name);
        let start = start.with_caption(spec.map(|spec| spec.caption(&arguments)));
        let durable = async {
            let seq = agent.session.log(&start).await?;
            agent.session.flush().await.map(|()| seq)
        };
        let Some(seq) = self.heard(durable).await.transpose()? else {
            return Ok((call.clone(), record, failure(NEVER_STARTED.into())));
        };
        let direct = Call::new(agent.clone(), &call.name, arguments)
            .with_id(&call.id)
            .with_is_direct(true)
            .with_cancel(self.cancel.child());
        let (record, result) = match self.or_abandon(services.tools.call(direct)).await {
            Ok(output) => {
                let spill = agent.folder.join(format!("spill/call-{seq}.txt"));
                (record.with_files(output.files.clone()), result_of(&call, output, spill))
            }
            Err(error) if self.cancel.is_cancelled() => {
                let mut text = "This call was interrupted, and may have partly run.".to_owned();
                // A tool may say how far it came.
                if error.code == Code::Cancelled && error != Error::cancelled() {
                    text = format!("{text}\n{}", error.message);
                }
                (record, failure(text))
            }
            Err(error) => (record, failure(format!("{}: {}", error.code, error.message))),
        };
        Ok((call, record, result))
    }

    /// The call's arguments, or why it does not run.
    fn arguments(&self, call: &ToolCall) -> Result<Value, String> {
        if self.cancel.is_cancelled() {
            return Err(NEVER_STARTED.into());
        }
        let json = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        json.parse::<Value>().map_err(|error| {
            format!("INVALID_ARGS: the arguments are not valid JSON ({error}), so nothing ran. Send the call again with one JSON object.")
        })
    }
}

fn result_of(call: &ToolCall, output: Output, spill: Utf8PathBuf) -> Message {
    let mut text = output.text.unwrap_or_else(|| match output.value {
        Value::String(text) => text,
        value => value.to_string(),
    });
    if text.len() > MAX_RESULT_BYTES {
        let mut capture = Capture::new(spill);
        capture.push(text.as_bytes());
        text = capture.finish().text;
    }
    let mut result = Message::result(&call.id, text).with_is_error(output.is_error);
    result.content.extend(output.images.into_iter().map(Block::Image));
    result
}
