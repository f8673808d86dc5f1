//! What a person needs to know of a call.

use dashr_sdk::commands::UserCall;
use dashr_sdk::message::ToolCall;
use dashr_sdk::text::headline;
use dashr_sdk::tools::{Caption, FileOp, NestedCall};
use serde_json::Value;

use crate::uncaptioned;

/// A call of a tool.
#[derive(Clone, Debug)]
pub struct Call {
    /// The id of the model's call that this is, or that it was made within.
    pub id: String,
    pub name: String,
    /// An object, or the model's text if that was no JSON.
    pub arguments: Value,
    pub caption: Caption,
    /// Whether the person made it, and not the model.
    pub is_users: bool,
    /// Whether its log gave the caption, and so also has the diffs of its files.
    is_captioned: bool,
}

/// A finished call that a cell or another tool made.
#[derive(Clone, Debug)]
pub struct Nested {
    pub call: Call,
    /// Why it failed, or the status of a command that did not succeed.
    pub failure: Option<String>,
    pub value: Option<Value>,
    pub changes: Vec<Change>,
    pub files: Vec<FileOp>,
}

/// What was done to one file.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: String,
    /// A unified diff, which may be cut short or lack its headings.
    pub diff: String,
}

impl Call {
    pub(crate) fn direct(call: &ToolCall, caption: Option<Caption>) -> Self {
        let arguments = serde_json::from_str(&call.arguments)
            .unwrap_or_else(|_| Value::String(call.arguments.clone()));
        Self::new(call.id.clone(), call.name.clone(), arguments, caption)
    }

    pub(crate) fn of_user(UserCall { call_id, arguments, caption, .. }: UserCall) -> Self {
        Self { is_users: true, ..Self::new(call_id, "user".into(), arguments, Some(caption)) }
    }

    fn new(id: String, name: String, arguments: Value, caption: Option<Caption>) -> Self {
        let is_captioned = caption.is_some();
        let caption = caption.unwrap_or_else(|| uncaptioned::caption(&name, &arguments));
        Self { id, name, arguments, caption, is_users: false, is_captioned }
    }

    /// Its program, if it is a cell.
    pub fn code(&self) -> Option<&str> {
        self.arguments.get(self.caption.code.as_ref()?)?.as_str()
    }

    /// One line that says what it does.
    pub fn title(&self) -> String {
        match (self.code(), self.caption.subject.as_str()) {
            _ if self.is_users => "Run by the user".into(),
            (Some(_), "") => "Cell".into(),
            (Some(_), subject) => subject.into(),
            (None, subject) => format!("{} {subject}", self.name).trim_end().to_owned(),
        }
    }

    /// What it did to files, if it succeeded.
    pub(crate) fn changes(&self, files: &[FileOp], value: Option<&Value>) -> Vec<Change> {
        if !self.is_captioned {
            return uncaptioned::change(self, files, value).into_iter().collect();
        }
        let change =
            |it: &FileOp| Some(Change { path: it.path.to_string(), diff: it.diff.clone()? });
        files.iter().filter_map(change).collect()
    }
}

impl Nested {
    pub(crate) fn new(record: NestedCall) -> Self {
        let NestedCall { call_id, name, arguments, caption, value, error, files, .. } = record;
        let call = Call::new(call_id, name, arguments, caption);
        let exit = value.as_ref().and_then(|it| it["exitCode"].as_i64()).filter(|code| *code != 0);
        let changes =
            if error.is_none() { call.changes(&files, value.as_ref()) } else { Vec::new() };
        let failure = error.map(|error| error.message).or(exit.map(|code| format!("exit {code}")));
        Self { call, failure, value, changes, files }
    }

    /// Its main argument, or else the file that it touched.
    pub fn subject(&self) -> String {
        match (&self.call.caption.subject, self.files.first()) {
            (subject, Some(file)) if subject.is_empty() => file.path.to_string(),
            (subject, _) => subject.clone(),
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

/// A diff without the two lines that name the file.
pub fn hunks(diff: &str) -> &str {
    &diff[diff.find("\n@@").filter(|_| diff.starts_with("--- ")).map_or(0, |at| at + 1)..]
}

impl Change {
    /// The lines around the change as they were, unless the file is new, and as they are.
    pub fn sides(&self) -> (Option<String>, String) {
        let side = |mark| {
            let lines = hunks(&self.diff).split_inclusive('\n');
            lines.filter_map(|line| line.strip_prefix([' ', mark])).collect::<String>()
        };
        ((!self.diff.starts_with("--- /dev/null")).then(|| side('-')), side('+'))
    }
}
