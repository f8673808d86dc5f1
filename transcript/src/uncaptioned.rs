//! The one place that knows tools by name, for calls whose log has no caption: those of 0.1.0 and
//! of imported sessions, and those that never started.

use std::time::Duration;

use dashr_sdk::kernels::{Displayed, Raised};
use dashr_sdk::message::Message;
use dashr_sdk::text::headline;
use dashr_sdk::tools::{Caption, FileOp, SideEffect};
use serde_json::Value;
use similar::TextDiff;

use crate::{Call, Change};

/// The arguments that say most about a call, best first.
const SUBJECTS: [&str; 8] =
    ["command", "pattern", "file_path", "url", "query", "label", "prompt", "name"];
/// The tools behind a cell's agent functions. The call of the function says the same.
const HIDDEN: &str =
    "subagent subagent_fork interrupt_agent send_message list_agents workflow ralph";

pub fn caption(tool: &str, arguments: &Value) -> Caption {
    let text = |key: &str| arguments.get(key)?.as_str();
    let effect = match tool {
        "read" | "read_image" | "skill" | "glob" | "grep" | "recall" => Some(SideEffect::Read),
        "edit" | "write" => Some(SideEffect::Write),
        "ipython" | "bash" => Some(SideEffect::Run),
        "web_fetch" | "web_search" => Some(SideEffect::Network),
        _ => None,
    };
    let caption = Caption::new().with_effects(effect.into_iter().collect());
    if tool == "ipython" {
        let code = ["cell", "code"].into_iter().find(|key| text(key).is_some());
        return caption
            .with_subject(headline(text("description").unwrap_or_default(), 200))
            .with_code(code.map(str::to_owned))
            .with_language("python");
    }
    let first = || arguments.as_object()?.values().find_map(Value::as_str);
    // The log keeps only the head of long arguments, which is JSON and says little.
    let subject =
        SUBJECTS.into_iter().find_map(text).or_else(first).filter(|_| text("sha256").is_none());
    caption
        .with_subject(headline(subject.unwrap_or_default(), 200))
        .with_path(text("file_path").map(str::to_owned))
        .with_hidden(HIDDEN.split(' ').any(|hidden| hidden == tool))
}

/// What a call asked to have written. Where in the file that is may not be known.
pub fn change(call: &Call, files: &[FileOp], value: Option<&Value>) -> Option<Change> {
    let text = |key: &str| call.arguments.get(key)?.as_str();
    let path = files.first().map(|file| file.path.as_str()).or(text("file_path"))?.to_owned();
    if let Some(diff) = value.and_then(|value| value["diff"].as_str()) {
        return Some(Change { path, diff: diff.to_owned() });
    }
    let (old, new) = match call.name.as_str() {
        "edit" => (text("old_string")?, text("new_string")?),
        "write" => ("", text("content")?),
        _ => return None,
    };
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let diff = TextDiff::configure().timeout(Duration::from_millis(50)).diff_slices(&old, &new);
    let lines = diff.iter_all_changes().map(|line| format!("{}{}\n", line.tag(), line.value()));
    Some(Change { path, diff: lines.collect() })
}

/// The exception of a failed cell whose log does not name it, from the end of its traceback.
pub fn raised(call: &Call, result: &Message) -> Option<Displayed> {
    let text = Some(result.text()).filter(|_| result.is_error && call.code().is_some())?;
    let traceback = &text[text.rfind("Traceback (most recent call last)")?..];
    let last = traceback
        .lines()
        .skip(1)
        .find(|line| line.starts_with(char::is_alphabetic) && !line.starts_with("Cell "))?;
    let (name, message) = last.split_once(": ").unwrap_or((last, ""));
    Some(Displayed::new(&call.id).with_raised(Raised::new(name, message, traceback)))
}
