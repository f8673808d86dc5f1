//! DASHR's tools under the names that rules, hooks and agent files use.

use dashr_sdk::Event;
use dashr_sdk::prelude::*;

const NAMES: [(&str, &str); 14] = [
    ("bash", "Bash"),
    ("read", "Read"),
    ("read_image", "Read"),
    ("write", "Write"),
    ("edit", "Edit"),
    ("glob", "Glob"),
    ("grep", "Grep"),
    ("web_fetch", "WebFetch"),
    ("web_search", "WebSearch"),
    ("subagent", "Agent"),
    ("subagent_fork", "Agent"),
    ("skill", "Skill"),
    ("todo_write", "TodoWrite"),
    ("exit_plan_mode", "ExitPlanMode"),
];

/// A command allows these rules until the root agent's turn ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Allowing {
    pub rules: Vec<String>,
}

impl Event for Allowing {
    const NAME: &'static str = "permissions/allowing";
    type Reply = ();
}

/// Claude Code's name for one of our tools, or else its own.
pub fn usual_name(tool: &str) -> &str {
    NAMES.iter().find(|(ours, _)| *ours == tool).map_or(tool, |(_, usual)| usual)
}

/// Whether a name that a person wrote, which may hold `*`, stands for the tool of this usual name.
pub fn names(written: &str, tool: &str) -> bool {
    let plain = |name: &str| usual_name(name).to_lowercase().replace(['-', ':', '.'], "_");
    let (written, tool) = (plain(written), plain(tool));
    match written.as_str() {
        "task" => tool == "agent",
        "multiedit" => tool == "edit",
        server if server.starts_with("mcp__") && tool.starts_with(&format!("{server}__")) => true,
        written => fits(written, &tool),
    }
}

/// Whether a text fits a pattern in which `*` stands for any text.
pub fn fits(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    let after = |text: &'_ str, piece: &str| text.find(piece).map(|at| at + piece.len());
    inner.is_some_and(|inner| {
        middle.split('*').try_fold(0, |at, piece| Some(at + after(&inner[at..], piece)?)).is_some()
    })
}
