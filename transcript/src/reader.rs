//! From the events of a log to items.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use dashr_sdk::agents::Delivery;
use dashr_sdk::agents::records::{AssistantMessage, CallResult, CallStart, Queued, TurnEnd};
use dashr_sdk::checkpoints::Changed;
use dashr_sdk::commands::{UserCall, UserResult};
use dashr_sdk::compaction::Summarised;
use dashr_sdk::kernels::Displayed;
use dashr_sdk::message::{Block, Image, Message, ToolCall, source};
use dashr_sdk::sessions::{Logged, Record};
use dashr_sdk::tools::NestedCall;

use crate::{Call, CallOutcome, Change, Item, Nested, call, stop_reason, uncaptioned};

const SHOWN_DIFFS: usize = 64;

/// Turns the events of one log, given in order, into items.
#[derive(Default)]
pub struct Reader {
    /// The calls of the latest reply that have no result yet, each also as it was shown once it started.
    open: HashMap<String, (ToolCall, Option<Arc<Call>>)>,
    /// The person's own calls that have no result yet.
    users: HashMap<String, Arc<Call>>,
    displayed: HashMap<String, Displayed>,
    /// The seqs of the messages that were shown when they were queued.
    announced: HashSet<u64>,
    /// The newest diffs that tools have shown since the files were last looked at.
    shown: Vec<Change>,
}

impl Reader {
    /// The items that one more event adds.
    pub fn read(&mut self, event: &Logged) -> Vec<Item> {
        let items = self.items(event);
        for item in &items {
            if let Item::Nested(Nested { changes, .. })
            | Item::Result(CallOutcome { changes, .. }) = item
            {
                self.shown.extend(changes.iter().cloned());
            }
        }
        self.shown.drain(..self.shown.len().saturating_sub(SHOWN_DIFFS));
        items
    }

    fn items(&mut self, event: &Logged) -> Vec<Item> {
        let entry = &event.entry;
        match (entry.kind.as_str(), &entry.message, entry.replaces) {
            (Summarised::TYPE, Some(message), _) => vec![Item::Compacted(message.text())],
            // A pruned result or a tagged summary is no news.
            (_, _, Some(_)) => Vec::new(),
            (AssistantMessage::TYPE, Some(message), _) => self.reply(message),
            (CallResult::TYPE, Some(message), _) => self.result(message, entry.record()),
            (_, Some(_), _) if entry.sources.iter().any(|seq| self.announced.remove(seq)) => {
                Vec::new()
            }
            (_, Some(message), _) => told(message).into_iter().collect(),
            (CallStart::TYPE, ..) => {
                entry.record().and_then(|start| self.start(start)).into_iter().collect()
            }
            (NestedCall::TYPE, ..) => {
                let nested = entry.record().map(Nested::new).filter(|it| !it.call.caption.hidden);
                nested.map(Item::Nested).into_iter().collect()
            }
            // It may be long before the model reads a message that starts no turn.
            (Queued::TYPE, ..) => {
                let quiet = entry.record().filter(|it: &Queued| it.delivery == Delivery::Inject);
                let item = quiet.and_then(|it| told(&it.queued));
                self.announced.extend(item.is_some().then_some(event.seq));
                item.into_iter().collect()
            }
            (UserCall::TYPE, ..) => {
                let call = entry.record().map(Call::of_user).map(Arc::new);
                self.users.extend(call.iter().map(|call| (call.id.clone(), call.clone())));
                call.map(Item::Call).into_iter().collect()
            }
            (UserResult::TYPE, ..) => {
                entry.record().and_then(|it| self.user_result(it)).into_iter().collect()
            }
            (Displayed::TYPE, ..) => {
                self.displayed.extend(entry.record().map(|it: Displayed| (it.call_id.clone(), it)));
                Vec::new()
            }
            (Changed::TYPE, ..) => {
                entry.record().and_then(|it| self.changed(it)).into_iter().collect()
            }
            (TurnEnd::TYPE, ..) => {
                let reason = entry.record().and_then(|end: TurnEnd| stop_reason(&end.outcome));
                reason.map(Item::Stopped).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    fn reply(&mut self, message: &Message) -> Vec<Item> {
        let calls = message.calls().map(|it| (it.id.clone(), (it.clone(), None)));
        self.open = calls.collect();
        let (mut thinking, mut answer) = (String::new(), String::new());
        for block in &message.content {
            match block {
                Block::Reasoning { text } => thinking.push_str(text),
                Block::Text { text } => answer.push_str(text),
                _ => {}
            }
        }
        let thinking = (!thinking.trim().is_empty()).then_some(Item::Thinking(thinking));
        let answer = (!answer.trim().is_empty()).then_some(Item::Answer(answer));
        thinking.into_iter().chain(answer).collect()
    }

    fn start(&mut self, start: CallStart) -> Option<Item> {
        let (call, shown) = self.open.get_mut(&start.call_id)?;
        Some(Item::Call(shown.insert(Arc::new(Call::direct(call, start.caption))).clone()))
    }

    fn result(&mut self, message: &Message, record: Option<CallResult>) -> Vec<Item> {
        let open = message.call_id.as_ref().and_then(|id| self.open.remove(id));
        let Some((call, shown)) = open else { return Vec::new() };
        let (started, files) = (shown.is_some(), record.map(|it| it.files).unwrap_or_default());
        let call = shown.unwrap_or_else(|| Arc::new(Call::direct(&call, None)));

        let outcome = CallOutcome {
            call: call.clone(),
            text: message.text(),
            images: images_of(message),
            is_error: message.is_error,
            changes: if message.is_error { Vec::new() } else { call.changes(&files, None) },
            displayed: self
                .displayed
                .remove(&call.id)
                .or_else(|| uncaptioned::raised(&call, message)),
        };
        (!started).then_some(Item::Call(call)).into_iter().chain([Item::Result(outcome)]).collect()
    }

    fn user_result(&mut self, result: UserResult) -> Option<Item> {
        let UserResult { call_id, text, images, is_error, .. } = result;
        let (call, displayed) = (self.users.remove(&call_id)?, self.displayed.remove(&call_id));
        let changes = Vec::new();
        Some(Item::Result(CallOutcome { call, text, images, is_error, changes, displayed }))
    }

    /// Leaves out each file whose every changed line a tool has shown.
    fn changed(&mut self, mut changed: Changed) -> Option<Item> {
        let shown = std::mem::take(&mut self.shown);
        changed.changes.retain(|change| {
            let own = shown.iter().filter(|it| Path::new(&it.path).ends_with(&change.path));
            let lines: HashSet<_> = own.flat_map(|it| changed_lines(&it.diff)).collect();
            let is_shown = |diff: &String| changed_lines(diff).all(|line| lines.contains(line));
            !change.diff.as_ref().is_some_and(is_shown)
        });
        (!changed.changes.is_empty()).then_some(Item::Changed(changed))
    }
}

fn changed_lines(diff: &str) -> impl Iterator<Item = &str> {
    call::hunks(diff).lines().filter(|line| line.starts_with(['+', '-']))
}

fn told(message: &Message) -> Option<Item> {
    if message.is_request() {
        return Some(Item::Request(message.text()));
    }
    let is_known =
        message.source.starts_with(source::FACT_PREFIX) || message.source == source::USER_CALL;
    (!is_known).then(|| Item::Note { source: message.source.clone(), text: message.text() })
}

pub(crate) fn images_of(message: &Message) -> Vec<Image> {
    let image = |block: &Block| match block {
        Block::Image(image) => Some(image.clone()),
        _ => None,
    };
    message.content.iter().filter_map(image).collect()
}
