//! What a person needs to know of a call.

use dashr_sdk::message::ToolCall;
use dashr_sdk::text::headline;
use dashr_sdk::tools::{FileOp, NestedCall};
use serde_json::Value;
use similar::TextDiff;

/// The tool whose calls are cells.
const CELL_TOOL: &str = "ipython";
/// The arguments that say most about a call, best first.
const SUBJECTS: [&str; 8] =
    ["command", "pattern", "file_path", "url", "query", "label", "prompt", "name"];

/// A call of a tool.
#[derive(Clone, Debug)]
pub struct Call {
    /// The id of the model's call that this is, or that it was made within.
    pub id: String,
    pub name: String,
    /// An object, or the model's text if that was no JSON.
    pub arguments: Value,
}

/// A finished call that a cell or another tool made.
#[derive(Clone, Debug)]
pub struct Nested {
    pub call: Call,
    /// Why it failed, or the status of a command that did not succeed.
    pub failure: Option<String>,
    /// What it did to a file, as a unified diff.
    pub diff: Option<String>,
    pub files: Vec<FileOp>,
}

/// The text that a call puts in a file.
pub struct Change<'a> {
    pub path: &'a str,
    /// What it takes the place of, unless the whole file is written.
    pub old: Option<&'a str>,
    pub new: &'a str,
}

impl Call {
    pub(super) fn direct(call: &ToolCall) -> Self {
        let arguments = serde_json::from_str(&call.arguments)
            .unwrap_or_else(|_| Value::String(call.arguments.clone()));
        Self { id: call.id.clone(), name: call.name.clone(), arguments }
    }

    /// Its source, if it is a cell.
    pub fn code(&self) -> Option<&str> {
        (self.name == CELL_TOOL).then(|| self.text("cell").or_else(|| self.text("code")))?
    }

    /// One line that says what it does.
    pub fn title(&self) -> String {
        if self.code().is_some() {
            let description = self.text("description").filter(|it| !it.trim().is_empty());
            return headline(description.unwrap_or("Cell"), 200);
        }
        format!("{} {}", self.name, self.subject()).trim_end().to_owned()
    }

    /// Its main argument, on one line.
    pub fn subject(&self) -> String {
        let named = SUBJECTS.iter().find_map(|key| self.text(key));
        let first = || self.arguments.as_object()?.values().find_map(Value::as_str);
        // The log keeps only the head of long arguments, which is JSON and says little.
        let is_shortened = self.arguments.get("sha256").is_some();
        headline(named.or_else(first).filter(|_| !is_shortened).unwrap_or_default(), 200)
    }

    /// What it asks to have written.
    pub fn change(&self) -> Option<Change<'_>> {
        let (old, new) = match self.name.as_str() {
            "edit" => (Some(self.text("old_string")?), self.text("new_string")?),
            "write" => (None, self.text("content")?),
            _ => return None,
        };
        Some(Change { path: self.text("file_path")?, old, new })
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.arguments.get(key)?.as_str()
    }
}

impl Nested {
    pub(super) fn new(record: NestedCall) -> Self {
        let call = Call { id: record.call_id, name: record.name, arguments: record.arguments };
        let value = record.value.unwrap_or_default();
        let exit = value["exitCode"].as_i64().filter(|code| *code != 0);
        let failure = record.error.map(|error| error.message);
        let failure = failure.or_else(|| exit.map(|code| format!("exit {code}")));
        let diff = value["diff"].as_str().map(str::to_owned);
        let diff = diff.or_else(|| Some(call.change().filter(|_| failure.is_none())?.diff()));
        Self { call, failure, diff, files: record.files }
    }

    /// Its main argument, or else the file that it touched.
    pub fn subject(&self) -> String {
        match (self.call.subject(), self.files.first()) {
            (subject, Some(file)) if subject.is_empty() => file.path.to_string(),
            (subject, _) => subject,
        }
    }

    /// One line that says what it did.
    pub fn title(&self) -> String {
        let title = format!("{} {}", self.call.name, self.subject());
        match &self.failure {
            Some(failure) => format!("{} ({})", title.trim_end(), headline(failure, 200)),
            None => title.trim_end().to_owned(),
        }
    }
}

impl Change<'_> {
    /// Its lines, each marked as in a unified diff. Where in the file they are is not known.
    pub fn diff(&self) -> String {
        let (old, new): (Vec<_>, Vec<_>) =
            (self.old.unwrap_or_default().lines().collect(), self.new.lines().collect());
        let diff = TextDiff::configure()
            .timeout(std::time::Duration::from_millis(50))
            .diff_slices(&old, &new);
        diff.iter_all_changes().map(|line| format!("{}{}\n", line.tag(), line.value())).collect()
    }
}
