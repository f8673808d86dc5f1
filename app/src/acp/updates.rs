//! The root agent's events as `session/update` notifications.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use agent_client_protocol::v1::schema::{
    ContentChunk, Diff, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, SessionNotification,
    SessionUpdate, ToolCall, ToolCallContent, ToolCallLocation, ToolCallStatus, ToolCallUpdate,
    ToolCallUpdateFields, ToolKind, UsageUpdate,
};
use dashr_sdk::agents::events::{Started, Streamed};
use dashr_sdk::agents::records::{AssistantMessage, RequestHeader};
use dashr_sdk::llm::Delta;
use dashr_sdk::planning::{Todo, TodoStatus, Todos};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::{Appended, Logged, Query};
use dashr_sdk::user::Notice;
use parking_lot::Mutex;

use super::Editor;
use crate::diagnostics;
use dashr_transcript::export::fence;
use dashr_transcript::{Call, CallOutcome, Item, Nested, Reader};

/// How many of a step's nested calls are shown, not counting those that changed a file.
const NESTED_CALLS: usize = 20;

pub struct Updates {
    pub editor: Editor,
    workspace: Utf8PathBuf,
    session: OnceLock<String>,
    /// Models reuse the ids of calls, so the editor is given others.
    calls: AtomicU64,
    /// Warnings from before the editor knew of the session.
    held: Mutex<Option<Vec<String>>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    reader: Reader,
    /// The editor's id for each running call.
    running: HashMap<String, String>,
    nested: usize,
    has_streamed_words: bool,
    has_streamed_thinking: bool,
    context_window: u64,
}

impl Updates {
    pub fn new(editor: Editor, workspace: Utf8PathBuf) -> Self {
        let held = Mutex::new(Some(Vec::new()));
        Self {
            editor,
            workspace,
            session: OnceLock::new(),
            calls: AtomicU64::new(0),
            held,
            state: Mutex::default(),
        }
    }

    pub async fn attach(self: &Arc<Self>, ctx: &Context) -> Result<()> {
        ctx.ordered(i32::MIN).on(self.clone(), Self::started).await?;
        ctx.on(self.clone(), Self::appended).await?;
        ctx.on(self.clone(), Self::streamed).await?;
        ctx.on(self.clone(), Self::noticed).await.map(drop)
    }

    /// The session's id, once its agent has started.
    pub fn session(&self) -> Option<&str> {
        self.session.get().map(String::as_str)
    }

    pub fn next_id(&self) -> String {
        format!("call-{}", self.calls.fetch_add(1, Ordering::Relaxed))
    }

    pub fn send(&self, update: SessionUpdate) {
        let Some(session) = self.session() else { return };
        // This fails only when the editor has gone, and then the server ends.
        drop(self.editor.send_notification(SessionNotification::new(session.to_owned(), update)));
    }

    /// A paragraph from DASHR itself, among the agent's words.
    pub fn say(&self, text: &str) {
        self.send(SessionUpdate::AgentMessageChunk(chunk(format!("\n\n{text}\n\n"))));
    }

    pub fn release_notices(&self) {
        self.held.lock().take().into_iter().flatten().for_each(|text| self.say(&text));
    }

    async fn started(self: Arc<Self>, Started { agent, .. }: Started) -> Result<()> {
        if agent.parent.is_none() {
            let past = agent.session.read(Query::new()).await?;
            self.session.get_or_init(|| agent.id);
            past.iter().for_each(|event| self.read(event, true));
        }
        Ok(())
    }

    async fn appended(self: Arc<Self>, Appended { session, event, .. }: Appended) -> Result<()> {
        if self.session() == Some(&session) {
            self.read(&event, false);
        }
        Ok(())
    }

    async fn streamed(self: Arc<Self>, Streamed { agent, delta, .. }: Streamed) -> Result<()> {
        let mut state = self.state.lock();
        match delta {
            _ if self.session() != Some(&agent) => {}
            Delta::Start => {
                state.has_streamed_thinking = false;
                if std::mem::take(&mut state.has_streamed_words) {
                    self.say("*That reply broke off, and starts again.*");
                }
            }
            Delta::Text(text) => {
                state.has_streamed_words = true;
                self.send(SessionUpdate::AgentMessageChunk(chunk(text)));
            }
            Delta::Reasoning(text) => {
                state.has_streamed_thinking = true;
                self.send(SessionUpdate::AgentThoughtChunk(chunk(text)));
            }
            _ => {}
        }
        Ok(())
    }

    async fn noticed(self: Arc<Self>, Notice { text, is_warning, .. }: Notice) -> Result<()> {
        diagnostics::line(&text);
        match &mut *self.held.lock() {
            Some(held) => held.extend(is_warning.then_some(text)),
            None if is_warning => self.say(&text),
            None => self.send(SessionUpdate::AgentThoughtChunk(chunk(format!("\n\n{text}\n\n")))),
        }
        Ok(())
    }

    fn read(&self, event: &Logged, is_past: bool) {
        let state = &mut *self.state.lock();
        for item in state.reader.read(event) {
            let update = match item {
                Item::Request(text) if is_past => SessionUpdate::UserMessageChunk(chunk(text)),
                Item::Thinking(text) if !state.has_streamed_thinking => {
                    SessionUpdate::AgentThoughtChunk(chunk(text))
                }
                Item::Answer(text) if !state.has_streamed_words => {
                    SessionUpdate::AgentMessageChunk(chunk(text))
                }
                Item::Call(call) => {
                    let id = self.next_id();
                    state.running.insert(call.id.clone(), id.clone());
                    SessionUpdate::ToolCall(
                        self.describe(id, &call).status(ToolCallStatus::InProgress),
                    )
                }
                Item::Nested(nested) if nested.diff.is_some() || state.nested < NESTED_CALLS => {
                    state.nested += 1;
                    SessionUpdate::ToolCall(self.describe_nested(&nested))
                }
                Item::Result(outcome) => {
                    let Some(id) = state.running.remove(&outcome.call.id) else { continue };
                    SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, self.conclude(&outcome)))
                }
                _ => continue,
            };
            self.send(update);
        }
        if let Some(RequestHeader { context_window, .. }) = event.entry.record() {
            state.context_window = context_window;
        }
        if let Some(AssistantMessage { usage, .. }) = event.entry.record() {
            (state.has_streamed_words, state.has_streamed_thinking, state.nested) =
                (false, false, 0);
            if let Some(usage) = usage {
                self.send(SessionUpdate::UsageUpdate(UsageUpdate::new(
                    usage.total(),
                    state.context_window,
                )));
            }
        }
        if let Some(Todos { todos, .. }) = event.entry.record() {
            self.send(SessionUpdate::Plan(Plan::new(todos.into_iter().map(plan_entry).collect())));
        }
    }

    fn describe(&self, id: String, call: &Call) -> ToolCall {
        let path = call.arguments["file_path"].as_str().map(|path| self.workspace.join(path));
        ToolCall::new(id, call.title())
            .kind(kind(&call.name))
            .content(self.source(call, None).into_iter().collect())
            .locations(path.map(ToolCallLocation::new).into_iter().collect())
            .raw_input(call.arguments.clone())
    }

    fn describe_nested(&self, nested: &Nested) -> ToolCall {
        // A cell may have changed its folder, so only the log knows which file was meant.
        let paths = nested.files.iter().map(|file| file.path.as_path());
        let content = match &nested.failure {
            Some(failure) => Some(fence("", failure).into()),
            None => self.source(&nested.call, paths.clone().next()),
        };
        let content = content.or_else(|| Some(fence("diff", nested.diff.as_ref()?).into()));
        ToolCall::new(self.next_id(), nested.title())
            .kind(kind(&nested.call.name))
            .status(status(nested.failure.is_some()))
            .content(content.into_iter().collect())
            .locations(paths.map(ToolCallLocation::new).collect())
            .raw_input(nested.call.arguments.clone())
    }

    fn conclude(
        &self,
        CallOutcome { call, text, is_error, .. }: &CallOutcome,
    ) -> ToolCallUpdateFields {
        let content = self.source(call, None).into_iter().chain([fence("", text).into()]);
        ToolCallUpdateFields::new().status(status(*is_error)).content(content.collect::<Vec<_>>())
    }

    /// A cell's code, or an edit's diff.
    fn source(&self, call: &Call, path: Option<&Utf8Path>) -> Option<ToolCallContent> {
        if let Some(code) = call.code() {
            return Some(fence("python", code).into());
        }
        let change = call.change()?;
        let path = self.workspace.join(path.unwrap_or(change.path.into()));
        Some(Diff::new(path, change.new).old_text(change.old.map(str::to_owned)).into())
    }
}

fn chunk(text: String) -> ContentChunk {
    ContentChunk::new(text.into())
}

fn status(has_failed: bool) -> ToolCallStatus {
    if has_failed { ToolCallStatus::Failed } else { ToolCallStatus::Completed }
}

fn kind(tool: &str) -> ToolKind {
    match tool {
        "read" | "read_image" | "skill" => ToolKind::Read,
        "edit" | "write" => ToolKind::Edit,
        "glob" | "grep" | "recall" | "web_search" => ToolKind::Search,
        "ipython" | "bash" => ToolKind::Execute,
        "web_fetch" => ToolKind::Fetch,
        "todo_write" => ToolKind::Think,
        _ => ToolKind::Other,
    }
}

fn plan_entry(todo: Todo) -> PlanEntry {
    let status = match todo.status {
        TodoStatus::InProgress => PlanEntryStatus::InProgress,
        TodoStatus::Completed => PlanEntryStatus::Completed,
        _ => PlanEntryStatus::Pending,
    };
    PlanEntry::new(todo.content, PlanEntryPriority::Medium, status)
}
