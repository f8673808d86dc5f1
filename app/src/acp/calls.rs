//! Calls, as an editor is shown them.

use agent_client_protocol::v1::schema::{
    Diff, ToolCall, ToolCallContent, ToolCallLocation, ToolCallStatus, ToolCallUpdateFields,
    ToolKind,
};
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Caption, SideEffect};
use dashr_transcript::export::fence;
use dashr_transcript::{Call, CallOutcome, Change, Nested};

/// An id that no other call or message has. Models reuse the ids of their calls.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub fn status(has_failed: bool) -> ToolCallStatus {
    if has_failed { ToolCallStatus::Failed } else { ToolCallStatus::Completed }
}

pub fn started(id: String, call: &Call, workspace: &Utf8Path) -> ToolCall {
    let path = call.caption.path.as_ref().map(|path| workspace.join(path));
    describe(id, call.title(), call)
        .status(ToolCallStatus::InProgress)
        .content(code(call).into_iter().collect())
        .locations(path.map(ToolCallLocation::new).into_iter().collect())
}

/// A running call with the end of what it has printed.
pub fn running(call: &Call, tail: &str) -> ToolCallUpdateFields {
    let content = code(call).into_iter().chain([fence("", tail).into()]);
    ToolCallUpdateFields::new().content(content.collect::<Vec<_>>())
}

pub fn ended(outcome: &CallOutcome, workspace: &Utf8Path) -> ToolCallUpdateFields {
    let CallOutcome { call, text, is_error, changes, .. } = outcome;
    let content = code(call).into_iter().chain(diffs(changes, workspace));
    ToolCallUpdateFields::new()
        .status(status(*is_error))
        .content(content.chain([fence("", text).into()]).collect::<Vec<_>>())
        .raw_output(json!(text))
}

pub fn nested(nested: &Nested, workspace: &Utf8Path) -> ToolCall {
    let failure = nested.failure.iter().map(|failure| fence("", failure).into());
    describe(new_id(), nested.title(), &nested.call)
        .status(status(nested.failure.is_some()))
        .content(failure.chain(diffs(&nested.changes, workspace)).collect())
        // A cell may have changed its folder, so only the log knows which file was meant.
        .locations(nested.files.iter().map(|file| ToolCallLocation::new(&file.path)).collect())
        .raw_output(nested.value.clone())
}

fn describe(id: String, title: String, call: &Call) -> ToolCall {
    let described = ToolCall::new(id, title).name(call.name.clone()).kind(kind(&call.caption));
    described.raw_input(call.arguments.clone())
}

fn code(call: &Call) -> Option<ToolCallContent> {
    Some(fence(&call.caption.language, call.code()?).into())
}

fn diffs(changes: &[Change], workspace: &Utf8Path) -> impl Iterator<Item = ToolCallContent> {
    changes.iter().map(|change| {
        let (old, new) = change.sides();
        Diff::new(workspace.join(&change.path), new).old_text(old).into()
    })
}

fn kind(Caption { effects, path, .. }: &Caption) -> ToolKind {
    let kinds = [
        (SideEffect::Run, ToolKind::Execute),
        (SideEffect::Write, ToolKind::Edit),
        (SideEffect::Network, ToolKind::Fetch),
        (SideEffect::Read, if path.is_some() { ToolKind::Read } else { ToolKind::Search }),
        (SideEffect::Loop, ToolKind::Think),
    ];
    let kind = kinds.into_iter().find(|(effect, _)| effects.contains(effect));
    kind.map_or(ToolKind::Other, |(_, kind)| kind)
}
