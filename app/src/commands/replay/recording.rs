//! What one agent's log holds that a replay needs.

use std::collections::{HashMap, HashSet, VecDeque};

use dashr_sdk::agents::Status;
use dashr_sdk::agents::records::{
    AssistantMessage, RequestHeader, TurnEnd, TurnStart, UserMessage,
};
use dashr_sdk::llm::Reply;
use dashr_sdk::message::{Block, Message, source};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Forked, Header, Logged, Query, Record, Sessions};
use dashr_sdk::subagents::QueryReply;

use dashr_transcript::{self as transcript, CallOutcome, Item};

pub struct Recording {
    pub header: Header,
    /// The prompt that a child was started with.
    pub prompt: String,
    pub context_window: Option<u64>,
    /// The replies that have yet to be played.
    pub steps: VecDeque<Step>,
    /// The results to compare with, in order.
    pub results: Vec<CallOutcome>,
    /// How many calls are left out, because a person or a crash cut them short.
    pub interrupted: usize,
    /// What compaction summarised the context as, in order.
    pub summaries: VecDeque<String>,
    /// The replies to plain model calls, by the hash of their prompt.
    pub queries: HashMap<String, VecDeque<QueryReply>>,
}

/// A reply, and what the person had said since the one before it.
pub struct Step {
    pub requests: Vec<Message>,
    /// Whether those requests began a turn, and did not steer one.
    pub begins_turn: bool,
    pub reply: Reply,
}

impl Recording {
    /// A root's recording, and then those of its descendants.
    pub async fn tree(sessions: &dyn Sessions, root: Header) -> Result<Vec<Self>> {
        let (mut recordings, mut waiting) = (Vec::new(), VecDeque::from([root]));
        while let Some(header) = waiting.pop_front() {
            let children = sessions.list(Some(header.id.clone())).await?;
            waiting.extend(children.into_iter().map(|child| child.header));
            let events = own_events(sessions, &header.id).await?;
            recordings.push(Self::new(header, events));
        }
        Ok(recordings)
    }

    fn new(header: Header, mut events: Vec<Logged>) -> Self {
        let interrupted = drop_interrupted_calls(&mut events);
        let mut recording = Self {
            header,
            prompt: String::new(),
            context_window: None,
            steps: VecDeque::new(),
            results: results(&events),
            interrupted,
            summaries: VecDeque::new(),
            queries: HashMap::new(),
        };
        let (mut requests, mut begins_turn) = (Vec::new(), false);
        for Logged { entry, .. } in &events {
            begins_turn |= entry.kind == TurnStart::TYPE;
            if let Some(reply) = entry.record::<QueryReply>() {
                recording.queries.entry(reply.prompt_sha256.clone()).or_default().push_back(reply);
            }
            recording.context_window = recording
                .context_window
                .or(entry.record().map(|it: RequestHeader| it.context_window));
            let Some(message) = entry.message.clone().filter(|_| entry.replaces.is_none()) else {
                continue;
            };
            if let Some(AssistantMessage { usage, cut, .. }) = entry.record() {
                let reply =
                    Reply::new(message).with_usage(usage.unwrap_or_default()).with_is_cut(cut);
                let (requests, begins_turn) =
                    (std::mem::take(&mut requests), std::mem::take(&mut begins_turn));
                recording.steps.push_back(Step { requests, begins_turn, reply });
            } else if entry.kind == UserMessage::TYPE && message.source == source::USER {
                requests.push((*message).clone());
            } else if message.source == source::PARENT && recording.prompt.is_empty() {
                recording.prompt = message.text();
            }
        }
        for item in transcript::items(&events) {
            if let Item::Compacted(summary) = item {
                // Compaction puts words of its own around the model's.
                let inside = summary
                    .split_once("<summary>\n")
                    .and_then(|(_, it)| it.split_once("\n</summary>"));
                recording.summaries.push_back(inside.map_or(&*summary, |(it, _)| it).to_owned());
            }
        }
        recording
    }
}

/// A session's events, less those that a forked child copied from its parent.
pub async fn own_events(sessions: &dyn Sessions, id: &str) -> Result<Vec<Logged>> {
    let session = sessions.view(id).await?;
    let mut events = session.read(Query::new()).await?;
    if session.header().await?.parent.is_some() {
        let copied = events.iter().rposition(|event| event.entry.kind == Forked::TYPE);
        events.drain(..copied.unwrap_or(0));
    }
    Ok(events)
}

/// The results of the direct calls among some events.
pub fn results(events: &[Logged]) -> Vec<CallOutcome> {
    let result = |item| if let Item::Result(outcome) = item { Some(outcome) } else { None };
    transcript::items(events)
        .into_iter()
        .filter_map(result)
        .filter(|it| !it.call.is_users)
        .collect()
}

/// Takes the calls that failed at the end of an interrupted turn out of their reply, and counts
/// them. Nobody would be there to stop them a second time.
fn drop_interrupted_calls(events: &mut [Logged]) -> usize {
    let (mut is_interrupted, mut failed, mut dropped) = (false, HashSet::new(), 0);
    for Logged { entry, .. } in events.iter_mut().rev() {
        if let Some(TurnEnd { outcome, .. }) = entry.record() {
            is_interrupted = outcome.status == Status::Interrupted;
        }
        let Some(message) = entry.message.as_mut().filter(|_| is_interrupted) else { continue };
        if message.is_error {
            failed.extend(message.call_id.clone());
        } else if entry.kind == AssistantMessage::TYPE {
            let is_kept =
                |block: &Block| !matches!(block, Block::ToolCall(it) if failed.contains(&it.id));
            Arc::make_mut(message).content.retain(is_kept);
            dropped += std::mem::take(&mut failed).len();
            is_interrupted = false;
        }
    }
    dropped
}
