//! Something that an agent is about to do, under the names that rules and hooks use.

use camino::Utf8Component;
use dashr_conventions::tools::usual_name;
use dashr_conventions::{Places, user_home};
use dashr_sdk::Event;
use dashr_sdk::agents::Agent;
use dashr_sdk::guard::Attempt;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::Call;
use serde_json::Map;

/// Our names of arguments, and the usual ones. Only these differ.
const RENAMED: [(&str, &str, &str); 4] = [
    ("Grep", "include", "glob"),
    ("Agent", "label", "description"),
    ("Agent", "spec", "subagent_type"),
    ("Skill", "name", "skill"),
];
const ON_ONE_FILE: [&str; 3] = ["Read", "Write", "Edit"];

pub struct Action {
    pub agent: Agent,
    /// Such as `Bash`.
    pub tool: String,
    pub input: Value,
    pub cwd: Utf8PathBuf,
    /// Whether a cell does it with no tool.
    pub is_cells: bool,
    pub cancel: Cancel,
}

/// The person is about to be asked whether an action may go ahead. A listener that answers has
/// allowed it already.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asking(pub String);

impl Event for Asking {
    const NAME: &'static str = "permissions/asking";
    type Reply = Option<bool>;
}

impl Action {
    pub fn of_call(call: &Call, places: &Places) -> Self {
        let tool = usual_name(&call.name).to_owned();
        let cwd = places.workspace.join(call.cwd.as_deref().unwrap_or("".into()));
        let mut input = call.arguments.as_object().cloned().unwrap_or_default();
        input.retain(|_, value| !value.is_null());
        for (_, ours, usual) in RENAMED.iter().filter(|it| it.0 == tool) {
            rename(&mut input, ours, usual);
        }
        if let Some(Value::String(path)) = input.get_mut("file_path")
            && ON_ONE_FILE.contains(&&*tool)
        {
            *path = absolute(&cwd, path).into();
        }
        scale_timeout(&tool, &mut input, 1000.0);
        let (agent, cancel) = (call.agent.clone(), call.cancel.clone());
        Self { agent, tool, input: input.into(), cwd, is_cells: false, cancel }
    }

    pub fn of_attempt(Attempt { agent, cwd, command, file, cancel, .. }: Attempt) -> Self {
        let (tool, input) = match file {
            Some(file) => ("Write", json!({ "file_path": absolute(&cwd, file.as_str()) })),
            None => ("Bash", json!({ "command": command })),
        };
        Self { agent, tool: tool.into(), input, cwd, is_cells: true, cancel }
    }

    /// The arguments of a call of ours that has this input.
    pub fn arguments_for(&self, mut input: Map<String, Value>) -> Value {
        for (_, ours, usual) in RENAMED.iter().filter(|it| it.0 == self.tool) {
            rename(&mut input, usual, ours);
        }
        scale_timeout(&self.tool, &mut input, 0.001);
        input.into()
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.input[key].as_str()
    }

    /// What tells it from the other actions that are under way.
    pub fn key(&self) -> String {
        json!([self.agent.id, self.tool, self.input]).to_string()
    }
}

/// A path as the file tools take it, with no `.` or `..` left.
pub fn absolute(cwd: &Utf8Path, path: &str) -> Utf8PathBuf {
    let in_home = Utf8Path::new(path).strip_prefix("~").ok();
    let whole = in_home.and_then(|rest| Some(user_home()?.join(rest))).unwrap_or(cwd.join(path));
    whole.components().fold(Utf8PathBuf::new(), |mut plain, part| {
        match part {
            // After a link, `..` leads to the parent of the link's target.
            Utf8Component::ParentDir => {
                plain = if plain.is_symlink() { real(&plain) } else { plain };
                plain.pop();
            }
            part => plain.push(part),
        }
        plain
    })
}

/// An absolute path with its links resolved, as far as it exists.
pub fn real(path: &Utf8Path) -> Utf8PathBuf {
    let resolved = path.ancestors().find_map(|start| {
        let rest = path.strip_prefix(start).ok()?.components();
        Some(start.canonicalize_utf8().ok()?.components().chain(rest).collect())
    });
    resolved.unwrap_or_else(|| path.to_owned())
}

fn rename(input: &mut Map<String, Value>, from: &str, to: &str) {
    if let Some(value) = input.shift_remove(from) {
        input.insert(to.into(), value);
    }
}

/// The usual `timeout` of a command is in milliseconds.
fn scale_timeout(tool: &str, input: &mut Map<String, Value>, factor: f64) {
    if let Some(timeout) = input.get_mut("timeout").filter(|_| tool == "Bash") {
        *timeout = json!(timeout.as_f64().map(|it| it * factor));
    }
}
